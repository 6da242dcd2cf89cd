"""Starting a private Ray that never leaves loopback, or joining a cluster."""

import logging
import os
import secrets
import shutil
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.engine.scratch import scratch_folder
from orchestrator.jobs import Job, Schedule
from orchestrator.resources import Node, Seats, this_machine
from workloads.errors import InputError

_IDLE_WORKER_MS = 600_000  # an analysis's worker is kept, because importing torch takes seconds

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's own would exit with 0
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # sweeps resume from the workspace, not from Tune's state
}
_WORKERS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages: each step allocates the embeddings' gradient anew
    # Every packed batch has a new shape, and kernels cached for old ones fragment the heap.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
}


@dataclass(frozen=True)
class Cluster:
    scratch: Path

    def nodes(self) -> list[Node]:
        import ray

        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return [Node(int(r.get("CPU", 0)), int(r.get("GPU", 0)), r.get("memory", 0)) for r in alive]

    def analyse(self, jobs: Sequence[Job], seats: Seats, on_start: Callable[[Job], None]) -> None:
        """Run the missing analyses of trained trials. The outcomes are in the workspace."""
        from orchestrator.engine.analyses import run_backlog

        run_backlog(jobs, seats.count, on_start)

    def train(self, schedule: Schedule, seats: Seats, on_start: Callable[[Job], None]) -> None:
        """Train each job of the schedule, and analyse it as soon as that is done."""
        from orchestrator.engine.trials import run_trials

        run_trials(schedule, seats, on_start, self.scratch / "tune")


@contextmanager
def connect(address: str | None, logs: Path) -> Iterator[Cluster]:
    """Join the cluster at `address`; with none, start a private Ray whose logs end up in `logs`."""
    private = address in (None, "local")
    with scratch_folder() as scratch, _environment(_ALWAYS | (_private() if private else {})):
        import ray

        try:
            with _keeping_signal_handlers():
                _start(scratch) if private else _join(str(address))
            yield Cluster(scratch)
        finally:
            ray.shutdown()
            with suppress(OSError):
                (logs / "ray").mkdir()
                shutil.copytree(scratch / "session_latest/logs", logs / "ray", dirs_exist_ok=True)


def _private() -> dict[str, str]:
    return {
        # Despite its name, this is what keeps Ray on loopback, on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def _start(scratch: Path) -> None:
    import ray
    from ray._private.ray_constants import ENABLE_RAY_CLUSTER

    if ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported before xstance could confine it to loopback")
    machine, home = this_machine(), str(Path.home())
    # Unless its home holds this file, Ray's head asks cloud metadata addresses where it runs.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    with _environment({"HOME": str(scratch)}):
        ray.init(
            address="local",
            num_cpus=machine.cores,
            num_gpus=machine.gpus,
            include_dashboard=False,
            object_store_memory=100 * 2**20,  # results travel through the workspace
            _temp_dir=str(scratch),
            _system_config={"idle_worker_killing_time_threshold_ms": _IDLE_WORKER_MS},
            **_driver_options(HOME=home),
        )


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address=address, **_driver_options())
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot join the Ray cluster at {address}: {reason}") from error


def _driver_options(**variables: str) -> dict[str, Any]:
    return {
        "log_to_driver": False,
        "logging_level": logging.WARNING,
        "runtime_env": {"env_vars": _WORKERS | variables},
    }


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def _keeping_signal_handlers() -> Iterator[None]:
    """Ray replaces the SIGTERM handler with one that exits on the spot."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
