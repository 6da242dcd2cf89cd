"""The style that all figures share. Matplotlib is imported on first use."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours and two of Tol's, each with a marker so that figures also read in grey.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255", "#999933"]  # fmt: skip # noqa: E501
_MARKERS = "os^DvP*<>"
HUES = len(_COLOURS)
BLUE, GREY = _COLOURS[0], "#888888"


def new_figure(
    title: str | None, panels: int = 1, width: float = 6, height: float = 4
) -> tuple["Figure", list["Axes"]]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), dpi=150, layout="constrained")
    if title:
        figure.suptitle(title, x=0.01, ha="left", fontsize="medium")
    row = list(figure.subplots(ncols=panels, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
    return figure, row


def series_style(number: int) -> dict[str, Any]:
    """Return a series's colour and marker. A colour that repeats gets another marker."""
    lap, place = divmod(number, len(_COLOURS))
    return {"color": _COLOURS[place], "marker": _MARKERS[(place + lap) % len(_MARKERS)]}
