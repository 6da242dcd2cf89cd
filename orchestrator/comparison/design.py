"""Which settings are compared with which: an axis's values, within each cell of the other axes."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from orchestrator.workspace.records import Cell, SweepRun
from workloads.datasets.files.settings import OwnFiles
from workloads.errors import InputError, brief

LAMBDA = "prior.lambda"
ORACLE = "prior.oracle"
_Setting = tuple[tuple[str, Any], ...]
_NAMING_THE_DATA = ("data.name", *OwnFiles.dotted_keys("data"))


class Group(NamedTuple):
    """The settings that agree on the other axes."""

    others: dict[str, Any]
    baseline: Cell | None  # a sweep's `exclude` may have left it out
    cells: list[Cell]

    @property
    def candidates(self) -> list[Cell]:
        return [cell for cell in self.cells if cell is not self.baseline]

    def own(self, cell: Cell) -> dict[str, Any]:
        """What tells a setting from the others of the group."""
        return {key: value for key, value in cell.values.items() if key not in self.others}


@dataclass(frozen=True)
class Design:
    by: str
    varied: tuple[str, ...]
    """With `by`, the keys that change along: a search's others, or a λ of its own."""
    baseline: Any
    groups: list[Group]

    @classmethod
    def of(cls, run: SweepRun, by: str, baseline: str | None = None) -> Self:
        """The baseline is the axis's first value, unless one is given."""
        if by not in run.axes:
            axes = ", ".join(run.axes) or "none: it has one setting"
            raise InputError(f"{brief(by)} is not an axis of {run.title}. Its axes: {axes}")
        searched = [a for a in run.axes if run.searches and a not in run.searches[0].cell]
        varied = tuple(searched) if by in searched else (by,)
        values = values_of(run, by)
        meant = values if baseline is None else [v for v in values if _is_typed_as(v, baseline)]
        if baseline is not None and not meant:
            known = ", ".join(map(shown, values))
            raise InputError(f"{by} never is {brief(baseline)} in {run.title}. Its values: {known}")
        first = next(iter(meant), None)

        if tied := not run.searches and _has_a_lambda_for_each(run, by):
            varied = (by, LAMBDA)
        cells: defaultdict[tuple[bool, _Setting], list[Cell]] = defaultdict(list)
        for cell in run.cells:
            cells[tied and cell.values[LAMBDA] > 0, _but(cell, *varied)].append(cell)
        groups = []
        for (_, others), members in cells.items():
            found = next((cell for cell in members if cell.values[by] == first), None)
            if by in searched and baseline is None:
                found = members[0]  # each search has points of its own
            groups.append(Group(dict(others), found, members))
        return cls(by, varied, first, groups)


def _has_a_lambda_for_each(run: SweepRun, axis: str) -> bool:
    """Whether the axis's values have one λ above 0 each, and not the same."""
    priors = [cell for cell in run.cells if axis != LAMBDA and cell.values.get(LAMBDA)]
    one_each = len({_but(cell, LAMBDA) for cell in priors}) == len(priors)
    groups = {_but(cell, axis) for cell in priors}, {_but(cell, axis, LAMBDA) for cell in priors}
    return one_each and len(groups[0]) > len(groups[1])


def _but(cell: Cell, *axes: str) -> _Setting:
    return tuple(each for each in cell.values.items() if each[0] not in axes)


def against_least_lambda(run: SweepRun) -> Design:
    """A search that has no λ = 0 has points of its own in each cell, and its first serves."""
    least = min(values_of(run, LAMBDA))
    return Design.of(run, LAMBDA, None if least and run.searches else shown(least))


def gold_against_controls(run: SweepRun) -> Iterator[Design]:
    """People's rationales against each kind that holds no knowledge, if the sweep has both."""
    oracles = values_of(run, ORACLE) if ORACLE in run.axes and not run.searches else []
    for control in ("shuffled", "uniform"):
        if {"gold", control} <= set(oracles):
            design = Design.of(run, ORACLE, control)
            groups = [
                group._replace(
                    cells=[c for c in group.cells if c.values[ORACLE] in (control, "gold")]
                )
                for group in design.groups
            ]
            yield replace(design, groups=groups)


def main_axis(run: SweepRun) -> str | None:
    """λ; or else the last axis of the model or its training; or else one of scarce data."""
    axes = [a for a in run.axes if a not in _NAMING_THE_DATA and len(values_of(run, a)) > 1]
    ranked = sorted(axes, key=lambda axis: (axis == LAMBDA, not axis.startswith("data.")))
    return next(reversed(ranked), None)


def values_of(run: SweepRun, axis: str) -> list[Any]:
    return list(dict.fromkeys(cell.values[axis] for cell in run.cells))


def is_numeric(run: SweepRun, axis: str) -> bool:
    values = *(trial.config.get(axis) for trial in run.trials), *values_of(run, axis)
    return all(type(value) in (int, float) for value in values)


def _is_typed_as(value: Any, text: str) -> bool:
    if isinstance(value, bool | None):
        return text.lower() == shown(value)
    with suppress(ValueError):
        if float(text) == value:
            return True
    return text == shown(value)


def shown(value: Any) -> str:
    """As a sweep file has it."""
    if isinstance(value, bool | None):
        return json.dumps(value)
    return f"{value:.6g}" if isinstance(value, float) else str(value)
