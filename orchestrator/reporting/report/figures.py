"""Draw and save a report's figures. Each is one untitled panel, as wide as a paper's column."""

import math
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from orchestrator.comparison.choice import Choice
from orchestrator.comparison.design import (
    Design,
    Filters,
    Group,
    common_values,
    distinct_cells,
    is_numeric,
)
from orchestrator.comparison.metrics import CHANCE, DEV_F1, Metric, first_of_each_kind, main_metrics
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.significance import Verdict
from orchestrator.comparison.summary import Spread, Summary
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.colours import styles_of
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.verdicts import format_for, majority_baselines
from orchestrator.reporting.wording import NOT_LEARNT, SOME_NOT_LEARNT
from orchestrator.workspace.records import Cell
from workloads.plotting import GREY, new_figure, series_style
from workloads.text.annotators import PEOPLE

_MOST_OF_A_KIND = 16
_MOST_SERIES = 12
_MOST_CATEGORIES = 30
_MOST_MARKERS = 12  # on one curve
_LONGEST_Y_LABEL = 32
_LEGEND_WIDTH, _HANDLE_WIDTH = 56, 5  # characters
_TICK_GAP = 0.06  # inches

Style = dict[str, Any]
Samples = Mapping[float, Sequence[float]]  # each seed's value, by x
_ERROR_BARS: Style = {"capsize": 2.5, "elinewidth": 1, "markersize": 6, "linewidth": 1.2}
_REFERENCES = {CHANCE: ("chance", GREY, "--"), PEOPLE: ("people", "black", ":")}
_SEED_DOTS: Style = {"alpha": 0.4, "markersize": 4}


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes


class _Point(NamedTuple):
    """One setting in a plot of a metric."""

    seeds: list[float]
    style: Style
    not_learnt: bool


class Figures:
    def __init__(
        self, summary: Summary, reader: TableReader, answer: Answer | None, only: Filters
    ) -> None:
        self._cells = distinct_cells(summary.run, only)
        self._summary, self._reader, self._answer = summary, reader, answer
        self._labels, self._styles = Labels(summary.run), styles_of(summary.run)

    def of_choices(self) -> Iterable[Picture]:
        choices = self._answer.choices if self._answer else []
        return _limited(self._trade_off(each) for each in choices if each.on_rationales)

    def of_results(self) -> Iterator[Picture]:
        groups = [Group({}, None, self._cells)]
        if self._answer:
            design = self._answer.comparisons.design
            groups = design.groups
            on_f1_alone = any(not each.on_rationales for each in self._answer.choices)
            main = main_metrics(self._summary)
            # Plot every method's rationale loss, since a prior favours the method that it trains.
            drawn = {*first_of_each_kind(main), *(m for m in main if m.family == "rationale_loss")}
            metrics = [Metric.of(self._summary.run, DEV_F1)] if on_f1_alone else []
            metrics += [metric for metric in main if metric in drawn]
            yield from _limited(self._by_setting(metric, design) for metric in metrics)
        yield from _limited(map(self._plausibility, self._by_test_set()))
        yield from _limited(map(self._training, groups))
        yield from _limited(map(self._masking, self._cells))

    def _by_setting(self, metric: Metric, design: Design) -> Picture | None:
        summary, labels = self._summary, self._labels
        fmt = format_for(summary, [metric])
        scale = 10**fmt.exponent
        numeric = len(design.varied) == 1 and is_numeric(summary.run, design.by)
        series = self._series(metric, design, scale, numeric=numeric)
        ticks = list(dict.fromkeys(x for points in series.values() for x in points))
        if not 0 < len(series) <= _MOST_SERIES or (len(ticks) > _MOST_CATEGORIES and not numeric):
            return None

        axes = _new_axes(labels.axis(design.by) if numeric else "", f"{metric.title}{fmt.unit}")
        places = _set_ticks(axes, sorted(ticks) if numeric else ticks, numeric)
        gap = min(np.diff(list(places.values())), default=1)
        groups = [labels.setting(group.others) for group in design.groups]
        for (name, points), shift in zip(series.items(), _shifts(len(series), gap), strict=True):
            # A group keeps its colour in a figure that lacks the others.
            line = series_style(groups.index(name)) if numeric else None
            _plot_points(axes, {places[x] + shift: p for x, p in points.items()}, name, line)

        not_learnt = any(p.not_learnt for points in series.values() for p in points.values())
        baselines = majority_baselines(summary, design.cells, metric)
        # Unless a trial has not learnt, the baseline is far below and would squash the plot.
        for value in baselines if not_learnt else ():
            label = "majority" if value == baselines[0] else None
            axes.axhline(value / scale, color=GREY, linestyle="--", label=label)
        _slant_crowded_ticks(axes)
        caption = f"{metric.title}; {metric.kind.better} is better. Mean ± SD; dots are seeds."
        if baselines:
            caption += f" Majority baseline: {' or '.join(f'{each:.3f}' for each in baselines)}."
        if not_learnt:
            caption += f" {NOT_LEARNT} {SOME_NOT_LEARNT}."
        return _picture(metric.name, caption, axes)

    def _series(
        self, metric: Metric, design: Design, scale: float, *, numeric: bool
    ) -> dict[str, dict[Any, _Point]]:
        """Return each series' points by tick.

        The compared axis is along x if it is numeric or has one group. Otherwise the groups are.
        """
        summary, labels = self._summary, self._labels
        along_axis = numeric or len(design.groups) == 1
        series: defaultdict[str, dict[Any, _Point]] = defaultdict(dict)
        for group in design.groups:
            for cell in group.cells:
                if not (values := summary.values(cell, metric.name)):
                    continue
                own, others = labels.setting(group.own(cell)), labels.setting(group.others)
                value = cell.values[design.by] if numeric else own
                name, tick = (others, value) if along_axis else (own, others)
                series[name][tick] = _Point(
                    seeds=[each / scale for each in values.values()],
                    style=self._styles[cell.keys],
                    not_learnt=bool(summary.not_learnt(cell.keys)),
                )
        return series

    def _by_test_set(self) -> Iterable[list[Cell]]:
        cells = defaultdict(list)
        for cell in self._cells:
            if data := self._summary.trials(cell)[0].trial.entry.data:
                cells[data.digests["test"]].append(cell)
        return cells.values()

    def _plausibility(self, cells: list[Cell]) -> Picture | None:
        """Plot each method under each setting, between chance and what people reach."""
        summary, labels, family = self._summary, self._labels, "plausibility.average_precision"
        names = chain(*summary.headlines().values())
        metrics = [Metric.of(summary.run, name) for name in names if name.startswith(family)]
        cells = [c for c in cells if summary.values(c, f"{family}.{CHANCE}")][:_MOST_SERIES]
        if not cells:
            return None
        shared = common_values([cell.values for cell in cells])
        axes = _new_axes("", "Average precision")
        methods = [metric for metric in metrics if not metric.is_control]
        places = _set_ticks(axes, [metric.method_label for metric in methods], numeric=False)
        for cell, shift in zip(cells, _shifts(len(cells)), strict=True):
            seeds = {places[m.method_label] + shift: summary.values(cell, m.name) for m in methods}
            xs, means, sds = _spreads({x: [*values.values()] for x, values in seeds.items()})
            name = labels.as_baseline({k: v for k, v in cell.values.items() if k not in shared})
            style = _ERROR_BARS | self._styles[cell.keys]
            axes.errorbar(xs, means, sds, label=name, linestyle="", **style)
        where = labels.in_brackets(shared)
        caption = f"Agreement with the rationales{where}. Mean ± SD over seeds."
        caption += " Chance is random scores"
        for method, (name, colour, line) in _REFERENCES.items():
            # Models that have other tokens, or that cut the texts, have other levels.
            spreads = filter(None, (summary.spread(cell, f"{family}.{method}") for cell in cells))
            levels = {round(each.mean, 3) for each in spreads}
            for number, level in enumerate(levels):
                label = None if number else name
                axes.axhline(level, color=colour, linestyle=line, linewidth=1, label=label)
            if levels and method == PEOPLE:
                caption += ", and people is each annotator against the others"
        return _picture(f"plausibility {where}", f"{caption}.", axes)

    def _trade_off(self, choice: Choice) -> Picture:
        group, summary = choice.group, self._summary
        fmt = format_for(summary, [choice.criterion], group)
        axes = _new_axes(f"Held-out rationale loss Ω{fmt.unit}", "Dev macro-F1")
        for cell in group.cells:
            loss, f1 = (summary.spread(cell, name) for name in (choice.criterion.name, DEV_F1))
            if not (loss and f1):
                continue
            x, dx = loss.mean / 10**fmt.exponent, (loss.sd or 0) / 10**fmt.exponent
            label = self._labels.setting(group.own(cell))
            if cell is choice.chosen:
                label += " (chosen)"
            if summary.not_learnt(cell.keys):
                label += " (not learnt)"
            if choice.verdict(cell) == Verdict.WORSE:
                label += " (F1 worse)"
            style = _ERROR_BARS | self._styles[cell.keys]
            axes.errorbar(x, f1.mean, f1.sd, dx, label=label, **style)
            if cell is choice.chosen:
                axes.plot(x, f1.mean, "o", color="black", fillstyle="none", markersize=15)
        axes.margins(0.1)
        where = self._labels.within(group)
        caption = f"The trade-off{where}: up and to the left is better. Mean ± SD over seeds."
        return _picture(f"trade-off {where}", caption, axes)

    def _training(self, group: Group) -> Picture | None:
        curves = {}
        for cell in group.cells[:_MOST_SERIES]:
            samples = defaultdict(list)
            for epoch in (each for state in self._summary.trials(cell) for each in state.history):
                samples[epoch["number"]].append(epoch["metrics"][DEV_F1])
            if len(samples) > 1:
                curves[self._labels.setting(group.own(cell))] = samples, self._styles[cell.keys]
        if not curves:
            return None
        axes = _new_axes("Epoch", "Dev macro-F1")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        for name, (samples, style) in curves.items():
            _plot_band(axes, samples, name, style)
        where = self._labels.within(group)
        return _picture(f"training {where}", f"Training{where}. Mean ± SD over seeds.", axes)

    def _masking(self, cell: Cell) -> Picture | None:
        curves: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
        for state in self._summary.trials(cell):
            table = self._reader.table(state, "faithfulness", "faithfulness_curves")
            for point in table.to_pylist() if table else ():
                curves[point["method"]][point["masked_percent"]].append(point["macro_f1"])
        if not curves:
            return None
        axes = _new_axes("Top-ranked tokens masked (%)", "Macro-F1")
        for number, (method, samples) in enumerate(curves.items()):
            area = self._summary.spread(cell, f"auc_tp.{method}")
            entry = self._summary.run.catalog.method(method)
            control = {"color": GREY, "linestyle": "--"} if entry.is_control else {}
            label = f"{entry.abbreviation}: {area.mean:.3f}" if area else method
            _plot_band(axes, samples, label, series_style(number) | control)
        axes.set_ylim(bottom=0)
        where = self._labels.in_brackets(cell.values)
        caption = (
            f"Threshold-performance curves{where}, each with its AUC-TP; lower is more faithful. "
            "Mean ± SD over seeds."
        )
        if self._summary.not_learnt(cell.keys):
            caption += f" {SOME_NOT_LEARNT}."
        return _picture(f"threshold-performance {where}", caption, axes)


def saved(figure: Figure, format: str) -> bytes:
    """Return a file that publishers accept: no Type 3 font, no date, and `$` kept as text."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    file, metadata = BytesIO(), {"CreationDate": None} if format == "pdf" else {}
    with rc_context({"pdf.fonttype": 42}), missing_glyphs_ignored():
        figure.savefig(file, format=format, dpi=200, metadata=metadata)
    return file.getvalue()


@contextmanager
def missing_glyphs_ignored() -> Iterator[None]:
    """Silence the warning for each glyph that the font lacks, which is drawn as a box."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def _limited(pictures: Iterable[Picture | None]) -> Iterable[Picture]:
    return islice(filter(None, pictures), _MOST_OF_A_KIND)


def _new_axes(x: str, y: str) -> Axes:
    _, (axes,) = new_figure(None, width=4.2, height=3.3)
    axes.set(xlabel=x, ylabel=textwrap.fill(y, _LONGEST_Y_LABEL))
    axes.grid(axis="y", alpha=0.3)
    axes.ticklabel_format(useOffset=False)
    return axes


def _set_ticks(axes: Axes, ticks: list[Any], numeric: bool) -> dict[Any, float]:
    """Return each tick's x. Numbers are placed to scale, unless that would crowd their labels."""
    many = numeric and len(ticks) > 12
    to_scale = many or (numeric and len(ticks) > 1 and min(np.diff(ticks)) >= np.ptp(ticks) / 12)
    places = {tick: tick if to_scale else place for place, tick in enumerate(ticks)}
    if not many:
        names = [f"{tick:.6g}" if numeric else tick for tick in ticks]
        axes.set_xticks(list(places.values()), names, parse_math=False)
    if not numeric:
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    return places


@missing_glyphs_ignored()
def _slant_crowded_ticks(axes: Axes) -> None:
    """Rotate overlapping tick labels, and grow the figure so that the panel keeps its height."""
    figure, names = axes.get_figure(root=True), axes.get_xticklabels()
    assert figure
    boxes = [name.get_window_extent().padded(_TICK_GAP * figure.dpi / 2) for name in names]
    if any(left.overlaps(right) for left, right in pairwise(boxes)):
        for name in names:
            name.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
        depth = max(name.get_window_extent().height for name in names) / figure.dpi
        figure.set_figheight(figure.get_figheight() + depth)


def _shifts(count: int, gap: float = 1) -> list[float]:
    """Return offsets that set `count` series side by side, around ticks that are `gap` apart."""
    step = gap * min(0.16, 0.7 / count)
    return [(number - (count - 1) / 2) * step for number in range(count)]


def _plot_points(axes: Axes, points: Mapping[float, _Point], name: str, line: Style | None) -> None:
    """Plot each mean, SD and seed: joined in the style `line`, or else each in its own style."""
    if line:
        xs, means, sds = _spreads({x: point.seeds for x, point in points.items()})
        axes.errorbar(xs, means, sds, label=name, **_ERROR_BARS | line)
    for number, (x, point) in enumerate(points.items()):
        style = line or point.style
        if not line:
            _, mean, sd = _spreads({x: point.seeds})
            label = None if number else name
            axes.errorbar(x, mean, sd, label=label, linestyle="", **_ERROR_BARS | style)
        axes.plot([x] * len(point.seeds), point.seeds, ".", color=style["color"], **_SEED_DOTS)
        if point.not_learnt:
            at = x, float(np.mean(point.seeds))
            axes.annotate(NOT_LEARNT, at, (6, 3), textcoords="offset points")


def _plot_band(axes: Axes, samples: Samples, label: str, style: Style) -> None:
    xs, means, sds = _spreads(samples)
    axes.fill_between(xs, means - sds, means + sds, color=style["color"], alpha=0.13, linewidth=0)
    every = math.ceil(len(xs) / _MOST_MARKERS)
    axes.plot(xs, means, label=label, markersize=4.5, markevery=every, **style)


def _spreads(samples: Samples) -> np.ndarray:
    """Return three rows: the xs in rising order, the means and the SDs."""
    spreads = ((x, Spread.of(values)) for x, values in sorted(samples.items()))
    return np.array([(x, each.mean, each.sd or 0) for x, each in spreads if each]).T


def _picture(name: str, caption: str, axes: Axes) -> Picture:
    """Put the legend below the panel, and save the figure in both formats."""
    figure = axes.get_figure(root=True)
    assert figure
    handles, labels = axes.get_legend_handles_labels()
    if labels:
        most_columns = max(1, _LEGEND_WIDTH // (max(map(len, labels)) + _HANDLE_WIDTH))
        rows = math.ceil(len(labels) / most_columns)
        columns = math.ceil(len(labels) / rows)
        look: dict[str, Any] = {"frameon": False, "fontsize": "small", "columnspacing": 1}
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, **look)
        figure.set_figheight(figure.get_figheight() + 0.18 * (rows - 1))
    png = saved(figure, "png")
    figure.set_layout_engine("none")  # reuse the layout of the PNG
    return Picture(name, caption, png, saved(figure, "pdf"))
