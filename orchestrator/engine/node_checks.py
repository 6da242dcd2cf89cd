"""Checks that a node runs on itself. An old Python with no libraries can still import this."""

from __future__ import annotations

import os
import platform
import socket
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workloads.hardware.gpus import GpuReport

_OLDEST_PYTHON = (3, 11)
_LIBRARIES = (
    *("huggingface_hub", "joblib", "matplotlib", "optuna", "platformdirs", "psutil", "pyarrow"),
    *("pydantic", "regex", "rich", "safetensors", "sklearn", "textblob", "torch", "transformers"),
    *("chardet", "openpyxl", "typer", "yaml"),
)


def put_this_python_first() -> None:
    """Make `python` in a job's command mean the one that runs Ray. This is a job's setup hook."""
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120


def python_problem() -> str | None:
    """Return why this Python cannot run xstance, or None if it can."""
    python = f"{sys.executable} on {socket.gethostname()}"
    if sys.version_info < _OLDEST_PYTHON:
        oldest = ".".join(map(str, _OLDEST_PYTHON))
        return (
            f"{python} is Python {platform.python_version()}; "
            f"start the cluster's Ray with Python {oldest} or newer"
        )
    if missing := [name for name in _LIBRARIES if not find_spec(name)]:
        return f"{python} lacks {', '.join(missing)}; install xstance there, which brings them"
    return None


def examine_node(gpus: int) -> GpuReport | str:
    """Examine the GPUs that Ray says this node has, or return why its Python cannot."""
    if problem := python_problem():
        return problem
    from workloads.hardware.gpus import check_gpus

    return check_gpus(gpus)


def workspace_problem(workspace: str, probe: str) -> str | None:
    """Return why this node cannot use the workspace, in whose `probe` the driver holds a lock."""
    if problem := python_problem():
        return problem
    from orchestrator.storage import OnDisk, locate

    root, node = locate(workspace), f"the node {socket.gethostname()}"
    folder, on_disk = root / probe, isinstance(root, OnDisk)
    try:
        if not (folder / "lock").exists():
            advice = (
                "mount it there at the same path, or use an s3:// workspace"
                if on_disk
                else "give it the same AWS_ENDPOINT_URL as the driver"
            )
            return f"{node} cannot see the workspace {workspace}; {advice}"
        if not (folder / "lock").is_locked():
            advice = "mount it with flock turned on" if on_disk else "set its clock right"
            return f"{node} does not see the locks in the workspace {workspace}; {advice}"
        (folder / f"from-{os.getpid()}").write_bytes(b"")
    except OSError as error:
        return f"{node} cannot use the workspace {workspace}: {error.strerror}"
    return None
