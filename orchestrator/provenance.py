"""Record which code made a result, and copy that code for a cluster or an export."""

import os
import platform
import shutil
import subprocess
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from orchestrator import __version__

COMMIT_VARIABLE = "XSTANCE_COMMIT"  # for code that was sent to a cluster without its checkout
_LIBRARIES = ("torch", "transformers", "tokenizers", "numpy", "scikit-learn", "ray")
_PACKAGES = ("orchestrator", "workloads", "search_spaces", "xstance")
_SHIPPED = (
    "orchestrator/**/*.py",
    "orchestrator/reporting/explanations.html",
    "orchestrator/reporting/published/*.yaml",
    "orchestrator/reporting/report/page.*",
    "orchestrator/reporting/report/references.yaml",
    "workloads/**/*.py",
    "xstance/*.py",
    "workloads/datasets/named/sample/*.jsonl",
)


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
    """Return the commit of the checkout that this code comes from, or an empty string."""
    root = Path(__file__).parents[1]
    if not (root / ".git").exists():
        return os.environ.get(COMMIT_VARIABLE, "")
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""


def copy_code(target: Path) -> list[str]:
    """Copy the source and no stray files, such as keys. Return the packages' new folders."""
    root = Path(str(files("orchestrator"))).parent
    for pattern in (*_SHIPPED, "search_spaces/__init__.py"):
        for source in root.glob(pattern):
            copy = target / source.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
    return [str(target / name) for name in _PACKAGES]
