"""The code as it is sent to a cluster, from a checkout or from an installed package."""

import shutil
from importlib.resources import files
from pathlib import Path

_PACKAGES = ("orchestrator", "workloads", "search_spaces")
_SHIPPED = (
    "orchestrator/**/*.py",
    "orchestrator/reporting/explanations.html",
    "orchestrator/reporting/published/*.yaml",
    "orchestrator/reporting/report/page.*",
    "workloads/**/*.py",
    "workloads/datasets/sample/*.jsonl",
)


def copy_code(target: Path) -> list[str]:
    """Give the packages' new folders. Whatever else lies in the old ones, such as keys, stays."""
    root = Path(str(files("orchestrator"))).parent
    for pattern in (*_SHIPPED, "search_spaces/__init__.py"):
        for source in root.glob(pattern):
            copy = target / source.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
    return [str(target / name) for name in _PACKAGES]
