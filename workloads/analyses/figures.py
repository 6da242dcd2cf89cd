"""The look that all figures share. Import it where it is used: matplotlib is slow to load."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workloads.attributions import METHODS

# Okabe and Ito's colours, each with a marker of its own so that figures also read in grey.
_STYLES = [("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D")]
_CONTROL = {"color": "#777777", "marker": "x", "linestyle": "--"}


def new_figure(title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, loc="left", fontsize="medium")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    return figure, axes


def method_label(method: str) -> str:
    return method if method == "random" else method.upper()


def method_style(method: str) -> dict[str, Any]:
    if method == "random":
        return _CONTROL
    colour, marker = _STYLES[list(METHODS).index(method) % len(_STYLES)]
    return {"color": colour, "marker": marker}
