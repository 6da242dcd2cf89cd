"""A Ray of the command's own, which never leaves loopback."""

import os
import secrets
import shutil
import site
from pathlib import Path

import torch

from orchestrator.engine.environment import environment, init_options
from orchestrator.planning.resources import this_machine
from workloads.hardware.gpus import ray_knows_amd

_SYSTEM = {
    # An analysis's worker is kept, because importing torch takes seconds.
    "idle_worker_killing_time_threshold_ms": 600_000,
    # Workers that are started in advance lack our environment, and would never be used.
    "prestart_worker_first_driver": False,
    "enable_worker_prestart": False,
}
# Ray opens its folder to every user, so it gets one inside ours, which stays closed.
_RAYS_FOLDER = "r"
_FIRST_IN_A_WORKER = "orchestrator.process.collect_garbage_rarely"


def variables() -> dict[str, str]:
    """To be set before Ray is imported."""
    return _for_amd() | {
        # Despite its name, this is what keeps Ray on loopback, on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def _for_amd() -> dict[str, str]:
    """Ray refuses ROCR_VISIBLE_DEVICES, which SLURM sets, unless HIP's own variable is set too."""
    wanted = ray_knows_amd() and "ROCR_VISIBLE_DEVICES" in os.environ
    if not wanted or "HIP_VISIBLE_DEVICES" in os.environ:
        return {}
    every = ",".join(map(str, range(torch.cuda.device_count())))
    return {"HIP_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", every)}


def start(scratch: Path) -> None:
    import ray
    from ray._private.ray_constants import ENABLE_RAY_CLUSTER

    if ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported before xstance could confine it to loopback")
    machine, home = this_machine(), str(Path.home())
    # Unless its home holds this file, Ray's head asks cloud metadata addresses where it runs.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    # Python finds what `pip install --user` installed by HOME, unless PYTHONUSERBASE says where.
    with environment({"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase()}):
        ray.init(
            address="local",
            num_cpus=machine.cores,
            num_gpus=machine.gpus,
            include_dashboard=False,
            object_store_memory=100 * 2**20,  # results travel through the workspace
            _temp_dir=str(scratch / _RAYS_FOLDER),
            _system_config=_SYSTEM,
            **init_options({"HOME": home}, worker_process_setup_hook=_FIRST_IN_A_WORKER),
        )


def keep_logs(scratch: Path, target: Path) -> None:
    """Copy their content alone: Ray's folders are writable by everyone."""
    logs = scratch / _RAYS_FOLDER / "session_latest/logs"
    target.mkdir()
    for file in filter(Path.is_file, logs.rglob("*")):
        copy = target / file.relative_to(logs)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
