"""Start a Ray of the command's own, which never leaves loopback."""

import os
import secrets
import shutil
import site
from pathlib import Path

import torch

from orchestrator.engine import ray_private
from orchestrator.engine.environment import environment, init_options
from orchestrator.planning.slots import this_machine
from workloads.hardware.gpus import ray_knows_amd

_WORKER_SETUP_HOOK = "orchestrator.process.collect_garbage_rarely"


def variables(scratch: Path) -> dict[str, str]:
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


def start(scratch: Path) -> None:
    """Start Ray with `scratch` as its home. Its workers get the real home back."""
    import ray

    ray_private.require_loopback()
    machine, home = this_machine(), str(Path.home())
    (scratch / ray_private.NO_CLOUD_LOOKUP_FILE).write_text("{}")
    # Python finds what `pip install --user` installed by HOME, unless PYTHONUSERBASE says where.
    with environment({"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase()}):
        ray.init(
            address="local",
            num_cpus=machine.cores,
            num_gpus=machine.gpus,
            include_dashboard=False,
            object_store_memory=100 * 2**20,  # results travel through the workspace
            **ray_private.LOCAL_INIT_OPTIONS,
            **init_options({"HOME": home}, worker_process_setup_hook=_WORKER_SETUP_HOOK),
        )


def keep_logs(scratch: Path, target: Path) -> None:
    """Copy Ray's logs without their permissions, which let everyone write."""
    logs = scratch / "ray/session_latest/logs"
    target.mkdir()
    for file in filter(Path.is_file, logs.rglob("*")):
        copy = target / file.relative_to(logs)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
