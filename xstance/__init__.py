"""The public Python API of xstance. Code that uses it will keep working in later releases."""

from typing import TYPE_CHECKING, Any

from orchestrator import __version__
from workloads.errors import InputError
from workloads.plugins import attribution, dataset, metric, penalty
from xstance.display import show
from xstance.models import attributions, check, explain, load
from xstance.reading import compare, examples, results
from xstance.running import SweepError, sweep

if TYPE_CHECKING:
    from workloads.plugins.view import View

__all__ = [
    "InputError",
    "SweepError",
    "View",
    "__version__",
    "attribution",
    "attributions",
    "check",
    "compare",
    "dataset",
    "examples",
    "explain",
    "load",
    "metric",
    "penalty",
    "results",
    "show",
    "sweep",
]


def __getattr__(name: str) -> Any:
    """Load `View`, and with it torch, only for code that annotates with it."""
    if name != "View":
        raise AttributeError(f"module 'xstance' has no attribute {name!r}")
    from workloads.plugins.view import View

    return View
