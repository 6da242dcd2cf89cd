"""Decide which settings to compare: one axis's values, with the other axes held fixed."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from orchestrator.workspace.records import Cell, SweepRun
from workloads.datasets.files.settings import OwnFiles
from workloads.errors import InputError, brief

LAMBDA = "prior.lambda"
ORACLE = "prior.oracle"
_DATA_SET_KEYS = ("data.name", *OwnFiles.dotted_keys("data"))

Filters = Mapping[str, Sequence[Any]]
"""The values that are wanted of some axes."""
_Setting = tuple[tuple[str, Any], ...]


class Group(NamedTuple):
    """The settings that are compared with each other, because they agree on the other axes."""

    others: dict[str, Any]  # the values of the other axes
    baseline: Cell | None  # a sweep's `exclude` may have left it out
    cells: list[Cell]
    omitted: int = 0  # candidates that are not shown, and that the correction still counts

    @property
    def candidates(self) -> list[Cell]:
        return [cell for cell in self.cells if cell is not self.baseline]

    def own(self, cell: Cell) -> dict[str, Any]:
        """Return the values that distinguish a setting from the rest of the group."""
        return {key: value for key, value in cell.values.items() if key not in self.others}


@dataclass(frozen=True)
class Design:
    """Which settings of a sweep are tested against which."""

    by: str  # the axis whose values are compared
    varied: tuple[str, ...]  # `by` and what changes with it: a search's other keys, or a tuned λ
    baseline: Any
    groups: list[Group]

    @classmethod
    def of(cls, run: SweepRun, by: str, baseline: str | None = None) -> Self:
        """Group the settings to compare along `by`. The default baseline is its first value."""
        _require_axis(run, by)
        searched = tuple(a for a in run.axes if run.searches and a not in run.searches[0].cell)
        has_tuned_lambda = not run.searches and _has_a_lambda_for_each(run, by)
        varied: tuple[str, ...] = (by,)
        if by in searched:
            varied = searched
        elif searched and run.question and run.question.by == by:
            # Each value had a search of its own, so it is represented by its best point.
            varied, run = (by, *searched), _with_best_points_alone(run)
        elif has_tuned_lambda:
            varied = (by, LAMBDA)
        if baseline is None:
            baseline_value = next(iter(values_of(run, by)), None)
        else:
            baseline_value = _value_named(run, by, baseline)

        cells: defaultdict[tuple[bool, _Setting], list[Cell]] = defaultdict(list)
        for cell in run.cells:
            # Tuned priors are compared with each other, and not with the cells that have none.
            is_tuned = has_tuned_lambda and cell.values[LAMBDA] > 0
            cells[is_tuned, _values_except(cell, *varied)].append(cell)
        groups = []
        for (_, others), members in cells.items():
            found = next((cell for cell in members if cell.values[by] == baseline_value), None)
            if by in searched and baseline is None:
                found = members[0]  # each search draws different points
            groups.append(Group(dict(others), found, members))
        return cls(by, varied, baseline_value, groups)

    @classmethod
    def by_default(cls, run: SweepRun, by: str) -> Self:
        return cls.against_least_lambda(run) if by == LAMBDA else cls.of(run, by)

    @classmethod
    def against_least_lambda(cls, run: SweepRun) -> Self:
        """Compare with the smallest λ or, in a search without λ = 0, each group's first point."""
        least = min(values_of(run, LAMBDA))
        return cls.of(run, LAMBDA, None if least and run.searches else format_value(least))

    @classmethod
    def gold_against_controls(cls, run: SweepRun) -> Iterator[Self]:
        """Yield a design for human rationales against each control oracle that the sweep has."""
        oracles = values_of(run, ORACLE) if ORACLE in run.axes and not run.searches else []
        for control in ("shuffled", "uniform"):
            if {"gold", control} <= set(oracles):
                design = cls.of(run, ORACLE, control)
                groups = []
                for group in design.groups:
                    cells = [c for c in group.cells if c.values[ORACLE] in (control, "gold")]
                    groups.append(group._replace(cells=cells))
                yield replace(design, groups=groups)

    @property
    def cells(self) -> list[Cell]:
        return [cell for group in self.groups for cell in group.cells]

    def only(self, wanted: Filters) -> Self:
        """Keep the candidates that pass, with their baselines. No verdict changes."""
        groups = []
        for group in self.groups:
            cells = [c for c in group.cells if c is group.baseline or passes(c.values, wanted)]
            if any(passes(cell.values, wanted) for cell in cells):
                dropped = {c.keys[0] for c in group.cells} - {c.keys[0] for c in cells}
                groups.append(group._replace(cells=cells, omitted=len(dropped)))
        return replace(self, groups=groups)


def filters_of(run: SweepRun, assignments: Iterable[str]) -> Filters:
    """Read `--only KEY=VALUE`. Several values of one key are alternatives."""
    wanted = defaultdict(list)
    for assignment in assignments:
        key, equals, text = map(str.strip, assignment.partition("="))
        if not equals:
            raise InputError(f"--only {brief(assignment)} should look like KEY=VALUE")
        _require_axis(run, key)
        wanted[key].append(_value_named(run, key, text))
    if wanted and not any(passes(cell.values, wanted) for cell in run.cells):
        raise InputError(f"no setting of {run.title} has all the values of --only")
    return wanted


def distinct_cells(run: SweepRun, wanted: Filters) -> list[Cell]:
    cells = tuple(cell for cell in run.cells if passes(cell.values, wanted))
    return run.model_copy(update={"cells": cells}).distinct_cells


def passes(values: Mapping[str, Any], wanted: Filters) -> bool:
    return all(values[key] in each for key, each in wanted.items())


def common_values(settings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the keys and values that all the settings share."""
    first = settings[0] if settings else {}
    return {k: v for k, v in first.items() if all(each.get(k) == v for each in settings)}


def _require_axis(run: SweepRun, key: str) -> None:
    if key not in run.axes:
        axes = ", ".join(run.axes) or "none: it has one setting"
        raise InputError(f"{brief(key)} is not an axis of {run.title}. Its axes: {axes}")


def _value_named(run: SweepRun, axis: str, text: str) -> Any:
    for value in (values := values_of(run, axis)):
        if _matches(value, text):
            return value
    known = ", ".join(map(format_value, values))
    raise InputError(f"{axis} never is {brief(text)} in {run.title}. Its values: {known}")


def _with_best_points_alone(run: SweepRun) -> SweepRun:
    best = [each.cell | each.confirmed[0] for each in run.searches if each.confirmed]
    return run.model_copy(update={"cells": tuple(c for c in run.cells if c.values in best)})


def _has_a_lambda_for_each(run: SweepRun, axis: str) -> bool:
    """Return whether each value of the axis has one positive λ, and these are not all equal."""
    priors = [cell for cell in run.cells if axis != LAMBDA and cell.values.get(LAMBDA)]
    one_each = len({_values_except(cell, LAMBDA) for cell in priors}) == len(priors)
    with_lambda = {_values_except(cell, axis) for cell in priors}
    without_lambda = {_values_except(cell, axis, LAMBDA) for cell in priors}
    return one_each and len(with_lambda) > len(without_lambda)


def _values_except(cell: Cell, *axes: str) -> _Setting:
    return tuple(each for each in cell.values.items() if each[0] not in axes)


def main_axis(run: SweepRun) -> str | None:
    """Return the default axis: the question's, else λ, else the last, with data axes last."""
    if run.question:
        return run.question.by
    axes = [a for a in run.axes if a not in _DATA_SET_KEYS and len(values_of(run, a)) > 1]
    ranked = sorted(axes, key=lambda axis: (axis == LAMBDA, not axis.startswith("data.")))
    return ranked[-1] if ranked else None


def values_of(run: SweepRun, axis: str) -> list[Any]:
    return list(dict.fromkeys(cell.values[axis] for cell in run.cells))


def is_numeric(run: SweepRun, axis: str) -> bool:
    values = *(trial.config.get(axis) for trial in run.trials), *values_of(run, axis)
    return all(type(value) in (int, float) for value in values)


def _matches(value: Any, text: str) -> bool:
    """Return whether `text`, as typed on the command line, names the value."""
    if isinstance(value, bool | None):
        return text.lower() == format_value(value)
    with suppress(ValueError):
        if float(text) == value:
            return True
    return text == format_value(value)


def format_value(value: Any) -> str:
    """Return the value as it is written in a sweep file."""
    if isinstance(value, bool | None):
        return json.dumps(value)
    return f"{value:.6g}" if isinstance(value, float) else str(value)
