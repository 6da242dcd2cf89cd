"""Users' own penalties, attribution methods, metrics and data sets, written as plain functions.

The decorators here only mark a function, and load no torch. `source` imports the user's files,
`dependencies` finds what each function's result depends on, and `components` registers them.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import unwrap
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from workloads.errors import InputError, brief

Kind = Literal["penalty", "attribution", "metric", "dataset"]
Function = TypeVar("Function", bound=Callable[..., Any])


class PluginError(InputError):
    """A mistake in a user's plug-in. The message begins with its file and line."""


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    name: str
    function: Callable[..., Any]
    better: str | None
    statement: tuple[str, int]  # the module and line of the top-level statement that declared it

    @property
    def file(self) -> Path:
        return Path(unwrap(self.function).__code__.co_filename)

    @property
    def place(self) -> str:
        return f"{self.file}, line {unwrap(self.function).__code__.co_firstlineno}"

    def error(self, problem: str) -> PluginError:
        return PluginError(f"{self.place}: the {self.kind} {self.name} {problem}")


DECLARED: list[Declaration] = []
"""Every function that has been decorated in this process, in order."""


def declaration_of(function: object) -> Declaration:
    for each in reversed(DECLARED):
        if each.function is function:
            return each
    raise PluginError(
        f"{brief(function)} is not a plug-in; decorate it with xstance.penalty, "
        "xstance.attribution, xstance.metric or xstance.dataset"
    )


def penalty(function: Function) -> Function:
    """Make `function(view)`, which returns a value for each example, a term of the loss.

    Its mean is multiplied by the setting `NAME.weight`, which is 0 unless the sweep sets it. The
    function's keyword arguments become settings too, and can be axes of the grid.
    """
    return _declare("penalty", None, function)


def attribution(function: Function) -> Function:
    """Make `function(view)`, which returns [examples, tokens], an attribution method.

    Its scores must be 0 or more. Any analysis and `xstance explain` can use it, and so can
    `prior.attribution` if it has a gradient.
    """
    return _declare("attribution", None, function)


def dataset(function: Function) -> Function:
    """Let `data.name` name `function()`, which returns a table, or a dict of them by split.

    The dict has `train`, `test` and optionally `dev`. The rows are read as a data file's are.
    """
    return _declare("dataset", None, function)


@overload
def metric(function: Function) -> Function: ...
@overload
def metric(*, better: Literal["higher", "lower"] | None) -> Callable[[Function], Function]: ...
def metric(function: Any = None, *, better: str | None = None) -> Any:
    """Make `function(view)`, which returns a value for each example, an analysis and a metric.

    NaN means that an example has no value. The metric gets slices and a histogram, and with
    `better` it gets verdicts unasked. The settings `NAME.examples` and `NAME.seed` draw a sample of
    the test set.
    """
    if better not in ("higher", "lower", None) or isinstance(function, str):
        raise PluginError('write @xstance.metric(better="higher"), or "lower"')
    return _declare("metric", better, function) if function else partial(_declare, "metric", better)


def _declare(kind: Kind, better: str | None, function: Function) -> Function:
    if not (callable(function) and hasattr(unwrap(function), "__code__")):
        raise PluginError(f"xstance.{kind} decorates a function, not {brief(function)}")
    DECLARED.append(Declaration(kind, function.__name__, function, better, running_statement()))
    return function


def running_statement() -> tuple[str, int]:
    """Return the module and line of the innermost top-level statement that is running."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals.get("__name__", ""), frame.f_lineno
