"""Which code made a result."""

import os
import platform
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

from orchestrator import __version__

COMMIT_VARIABLE = "XSTANCE_COMMIT"  # for code that was sent to a cluster without its checkout
_LIBRARIES = ("torch", "transformers", "tokenizers", "numpy", "scikit-learn", "ray")


@cache
def software() -> dict[str, str]:
    return {
        "code.version": __version__,
        **({"code.commit": commit()} if commit() else {}),
        "library.python": platform.python_version(),
        **{f"library.{name}": version(name) for name in _LIBRARIES},
    }


@cache
def commit() -> str:
    """The checkout's, if the package comes from one."""
    root = Path(__file__).parents[1]
    if not (root / ".git").exists():
        return os.environ.get(COMMIT_VARIABLE, "")
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""
