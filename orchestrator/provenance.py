"""Which code made a result."""

import platform
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

_LIBRARIES = ("torch", "transformers", "tokenizers", "numpy", "scikit-learn", "ray")


@cache
def software() -> dict[str, str]:
    return {
        "code.version": version("xstance"),
        **({"code.commit": commit} if (commit := _commit()) else {}),
        "library.python": platform.python_version(),
        **{f"library.{name}": version(name) for name in _LIBRARIES},
    }


def _commit() -> str | None:
    """The checkout's commit, if the package runs from one."""
    root = Path(__file__).parents[1]
    if not (root / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    except OSError:
        return None
