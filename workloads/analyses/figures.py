"""Bar, box and violin plots that analyses share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from workloads.analyses.measures import Measure, Values
from workloads.attributions import METHODS
from workloads.plotting import BLUE, GREY, new_figure, series_style
from workloads.text.annotators import PEOPLE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def method_label(method: str | None) -> str:
    return METHODS[method].label if method and method in METHODS else str(method)


def method_style(method: str | None) -> dict[str, Any]:
    controls = [name for name, each in METHODS.items() if each.is_control]
    if method in controls:
        return {"color": GREY, "marker": "+x"[controls.index(method) % 2], "linestyle": "--"}
    if method == PEOPLE:
        return {"color": "black", "marker": "*"}
    return series_style(list(METHODS).index(method) if method and method in METHODS else 0)


def bars(title: str, panels: Mapping[str, Sequence[Measure]]) -> "Figure":
    """Draw a panel for each caption, with each method's mean and standard error."""
    figure, row = new_figure(title, len(panels), width=2.5 + 3 * len(panels))
    for axes, (caption, measures) in zip(row, panels.items(), strict=True):
        for place, measure in enumerate(measures):
            if len(values := measure.values[measure.defined]):
                error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else None
                colour = method_style(measure.method)["color"]
                bar = axes.barh(place, values.mean(), 0.6, xerr=error, color=colour, ecolor="#444")
                axes.bar_label(bar, fmt="%.3g", padding=3, fontsize="small")
        _name_rows(axes, measures, caption, first=axes is row[0])
        axes.locator_params(axis="x", nbins=4)
        axes.margins(x=0.25)
    return figure


def boxes(
    title: str, panels: Mapping[str, Sequence[Measure]], limits: Sequence[tuple[float, float]]
) -> "Figure":
    """Draw a panel for each caption, with each method's quartiles over the examples."""
    figure, row = new_figure(title, len(panels), width=2.5 + 3.5 * len(panels))
    for axes, (caption, measures), (low, high) in zip(row, panels.items(), limits, strict=True):
        for place, measure in enumerate(measures):
            axes.boxplot(
                measure.values[measure.defined],
                positions=[place],
                orientation="horizontal",
                widths=0.5,
                patch_artist=True,
                boxprops={"facecolor": method_style(measure.method)["color"], "alpha": 0.6},
                medianprops={"color": "black", "linewidth": 2},
                flierprops={"marker": ".", "markersize": 3, "alpha": 0.3},
            )
        _name_rows(axes, measures, caption, first=axes is row[0])
        axes.locator_params(axis="x", nbins=5)
        axes.set_xlim(low - 0.02, high + 0.02)
    return figure


def violin(axes: "Axes", place: float, values: Values) -> None:
    if not len(values):
        return
    if np.ptp(values) > 1e-9:  # equal values have no density
        parts: Any = axes.violinplot(values, [place], orientation="horizontal", showextrema=False)
        parts["bodies"][0].set(facecolor=BLUE, alpha=0.5)
    axes.plot(np.median(values), place, "k|", markersize=14, markeredgewidth=2)


def _name_rows(axes: "Axes", measures: Sequence[Measure], caption: str, *, first: bool) -> None:
    labels = [method_label(measure.method) if first else "" for measure in measures]
    axes.set_yticks(range(len(measures)), labels)
    axes.set(xlabel=caption, ylim=(len(measures) - 0.4, -0.6))
    axes.grid(axis="x", alpha=0.3)
