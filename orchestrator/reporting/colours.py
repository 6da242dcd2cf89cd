"""Give each setting of a sweep its colour and marker, the same in the report and in MLflow."""

from typing import Any

from orchestrator.comparison.design import Design, Group, is_numeric, main_axis
from orchestrator.workspace.records import SweepRun
from workloads.plotting import HUES, series_style

_DARKEST = 0.55  # the share of black in the last group's colours


def styles_of(run: SweepRun) -> dict[tuple[str, ...], dict[str, Any]]:
    """Return each cell's style, by its keys.

    A value of the compared axis has one hue and marker, which is darker in each later group.
    If the axis is numeric, each cell has a hue of its own instead, provided that there are enough.
    """
    axis, cells = main_axis(run), run.distinct_cells
    if axis and is_numeric(run, axis) and len(cells) <= HUES:
        return {cell.keys: series_style(number) for number, cell in enumerate(cells)}
    groups = Design.of(run, axis).groups if axis and not run.searches else []
    groups = groups or [Group({}, None, list(run.cells))]
    numbers: dict[str, int] = {}
    styles: dict[tuple[str, ...], dict[str, Any]] = {}
    for place, group in enumerate(groups):
        for cell in group.cells:
            style = series_style(numbers.setdefault(repr(group.own(cell)), len(numbers)))
            black = _DARKEST * place / max(len(groups) - 1, 1)
            styles.setdefault(cell.keys, style | {"color": _darkened(style["color"], black)})
    return styles


def _darkened(colour: str, black: float) -> str:
    """Mix a share of black into a colour such as `#0072B2`."""
    channels = (round(each * (1 - black)) for each in bytes.fromhex(colour[1:]))
    return f"#{bytes(channels).hex().upper()}"
