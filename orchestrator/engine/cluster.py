"""Connect to the Ray that a command runs on: its own, which never leaves loopback, or a cluster."""

import logging
import os
import re
import secrets
import shutil
import signal
import site
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from orchestrator.credentials import redacted
from orchestrator.engine import joining, ray_private
from orchestrator.engine.scratch import scratch_folder
from orchestrator.planning.slots import Node, Slots, this_machine
from orchestrator.provenance import COMMIT_VARIABLE, commit, copy_code
from orchestrator.storage import Location
from orchestrator.worker.tasks import Schedule, TrialTask
from workloads.errors import InputError
from workloads.hardware.gpus import ray_knows_amd

_DRIVER = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's handler would exit with 0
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
_WORKER_SETUP_HOOK = "orchestrator.process.collect_garbage_rarely"
_NOT_A_NODE = "this machine is not one of its nodes; run there, or use xstance submit"


@dataclass(frozen=True)
class Cluster:
    """A connected Ray. Its methods import their modules late, because those import Ray."""

    scratch: Path

    def nodes(self, examine: Literal["none", "workers", "all"]) -> list[Node]:
        """Return the nodes, with any that an autoscaler would add."""
        from orchestrator.engine import nodes

        return nodes.available(examine)

    def check_nodes(self, workspace: Location, in_slots: Sequence[Node]) -> None:
        from orchestrator.engine import nodes

        nodes.check(workspace, in_slots)

    def analyse(
        self, tasks: Sequence[TrialTask], slots: Slots, on_start: Callable[[TrialTask], None]
    ) -> None:
        """Run the missing analyses of trained trials. The outcomes are in the workspace."""
        from orchestrator.engine.analyses import run_backlog

        run_backlog(tasks, slots.count, on_start)

    def train(
        self, schedule: Schedule, slots: Slots, on_start: Callable[[TrialTask], None]
    ) -> None:
        """Train each task of the schedule, and analyse it as soon as it is trained."""
        from orchestrator.engine.trials import run_trials

        run_trials(schedule, slots, on_start, self.scratch / "tune")


@contextmanager
def connect(address: str | None, logs: Path) -> Iterator[Cluster]:
    """Join the cluster at `address`. With none, start a local Ray and keep its logs in `logs`."""
    joins = joining.is_cluster(address)
    with (
        scratch_folder() as scratch,
        _environment(_DRIVER | (joining.token_mode() if joins else _local_variables(scratch))),
    ):
        import ray

        try:
            handler = signal.getsignal(signal.SIGTERM)
            try:
                if joins:
                    _join(str(address), scratch)
                else:
                    _start(scratch)
            finally:  # Ray has replaced it with one that exits at once
                signal.signal(signal.SIGTERM, handler)
            yield Cluster(scratch)
        finally:
            ray.shutdown()
            if not joins:
                with suppress(OSError):
                    _keep_logs(scratch, logs / "ray")


def _local_variables(scratch: Path) -> dict[str, str]:
    """Return the environment variables to set before Ray is imported."""
    ours = ray_private.LOOPBACK_ONLY | {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        # Ray opens the folder that it makes here to every user, but ours around it stays closed.
        "RAY_TMPDIR": str(scratch),
    }
    # Ray refuses ROCR_VISIBLE_DEVICES, which SLURM sets, unless HIP's own variable is set too.
    only_rocr = "ROCR_VISIBLE_DEVICES" in os.environ and "HIP_VISIBLE_DEVICES" not in os.environ
    if only_rocr and ray_knows_amd():
        every = ",".join(map(str, range(torch.cuda.device_count())))
        ours["HIP_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", every)
    return ours


def _start(scratch: Path) -> None:
    """Start Ray with `scratch` as its home. Its workers get the real home back."""
    import ray

    ray_private.require_loopback()
    machine, home = this_machine(), str(Path.home())
    (scratch / ray_private.NO_CLOUD_LOOKUP_FILE).write_text("{}")
    # Python finds what `pip install --user` installed by HOME, unless PYTHONUSERBASE says where.
    with _environment({"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase()}):
        ray.init(
            address="local",
            num_cpus=machine.cores,
            num_gpus=machine.gpus,
            include_dashboard=False,
            object_store_memory=100 * 2**20,  # results travel through the workspace
            **ray_private.LOCAL_INIT_OPTIONS,
            **_init_options({"HOME": home}, worker_process_setup_hook=_WORKER_SETUP_HOOK),
        )


def _keep_logs(scratch: Path, target: Path) -> None:
    """Copy Ray's logs without their permissions, which let everyone write."""
    logs = scratch / "ray/session_latest/logs"
    target.mkdir()
    for file in filter(Path.is_file, logs.rglob("*")):
        copy = target / file.relative_to(logs)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _join(address: str, scratch: Path) -> None:
    """Connect, and send the nodes this code so that no result comes from another release."""
    import ray

    if address != "auto" and not ray_private.is_on_a_node():
        raise InputError(f"cannot join the Ray cluster at {address}: {_NOT_A_NODE}")
    try:
        ray.init(address=address, **_init_options({}, py_modules=copy_code(scratch / "code")))
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {_explain(error)}") from error


def _explain(error: Exception) -> str:
    text = redacted(str(error)).strip()
    if len(versions := re.findall(r"Ray: (\S+)\s+Python: (\S+)", text)) == 2:
        theirs, ours = (f"Ray {ray} and Python {python}" for ray, python in versions)
        return f"it runs {theirs}, and this is {ours}; install the same here, or use xstance submit"
    if re.search("token|authenticat", text, re.I):
        return f"it refuses this token, or wants one; {joining.TOKEN_ADVICE}"
    if re.search("no node info", text, re.I):
        return _NOT_A_NODE
    return text.partition("\n")[0]


def _init_options(variables: Mapping[str, str], **runtime_env: Any) -> dict[str, Any]:
    """Return options for `ray.init`, less any that the enclosing job sets: Ray refuses repeats."""
    of_job = ray_private.job_environment() or {}
    ours = {**_WORKERS, COMMIT_VARIABLE: commit(), **variables}
    runtime_env = {name: value for name, value in runtime_env.items() if name not in of_job}
    runtime_env["env_vars"] = {k: v for k, v in ours.items() if k not in of_job.get("env_vars", {})}
    return {"log_to_driver": False, "logging_level": logging.WARNING, "runtime_env": runtime_env}


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set the variables until the block ends. Changes to other variables are kept."""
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
