"""Measure whether a method ranks a rationale's tokens first, with ERASER's metrics."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from workloads.analyses import figures
from workloads.analyses.base import Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure
from workloads.analyses.rationale_loss import AgainstRationales
from workloads.registry import Better, MetricKind
from workloads.text.batching import Part, Rows
from workloads.text.rationales import Targets

Marks = NDArray[np.bool_]

_HIT = 0.5  # the overlap, as intersection over union, at which two spans match


class Plausibility(AgainstRationales):
    name = "plausibility"
    metrics: ClassVar = {
        "plausibility.average_precision": MetricKind(
            "Average precision", Better.HIGHER, "rationales"
        ),
        "plausibility.token_f1": MetricKind("Token-F1", Better.HIGHER, "rationales"),
        "plausibility.iou_f1": MetricKind("IOU-F1", Better.HIGHER, "rationales"),
    }

    def measure(self, context: Context, rows: Rows) -> Measured:
        targets = Targets.of(rows).by_row
        golds = {row: t.oracle[rows[row].parts == Part.TEXT] > 0 for row, t in targets.items()}
        k = round(np.mean([gold.sum() for gold in golds.values()])) if golds else 0
        # Break ties at random: by position, the uniform control would be one long span.
        tie_breaks = self.tie_breaks(context, rows)

        panels: dict[str, list[Measure]] = {name: [] for name in self.metrics}
        for method in self.chosen:
            attributions = rows.of_text(context.attributions(method, rows))
            values = np.full((len(panels), len(rows)), np.nan)
            for row, gold in golds.items():
                scores, tie_break = attributions[row], tie_breaks[row]
                if not scores.any():
                    continue
                top = np.isin(np.arange(len(gold)), np.lexsort((tie_break, scores))[-k:])
                values[:, row] = (
                    average_precision(gold, scores),
                    token_f1(gold, top),
                    iou_f1(gold, top),
                )
            for name, each in zip(panels, values, strict=True):
                panels[name].append(Measure(name, method.name, each))

        title = f"Agreement with the rationales, mean ± SE of {len(rows):,} examples; k = {k}"
        figure = figures.bars(title, {self.metrics[k].title: v for k, v in panels.items()})
        measures = [measure for each in panels.values() for measure in each]
        return Measured(measures, measures, {"plausibility": figure})


def average_precision(gold: Marks, scores: NDArray[np.float32]) -> float:
    """Average, over the gold tokens, the precision among tokens that score at least as high."""
    everything, hits = np.sort(scores), np.sort(scores[gold])
    as_high = [len(ranked) - np.searchsorted(ranked, hits) for ranked in (hits, everything)]
    return float(np.mean(as_high[0] / as_high[1]))


def token_f1(gold: Marks, chosen: Marks) -> float:
    return float(2 * (gold & chosen).sum() / (gold.sum() + chosen.sum()))


def iou_f1(gold: Marks, chosen: Marks) -> float:
    """Return the F1 over runs of marked tokens."""
    truths, guesses = _runs(gold)[:, None], _runs(chosen)[None]
    later, earlier = np.maximum(truths, guesses), np.minimum(truths, guesses)
    matches = earlier[..., 1] - later[..., 0] >= _HIT * (later[..., 1] - earlier[..., 0])
    precision, recall = matches.any(0).mean(), matches.any(1).mean()
    return float(2 * precision * recall / (precision + recall)) if matches.any() else 0.0


def _runs(marks: Marks) -> NDArray[np.int64]:
    """Return the start and end of each run of marks, [runs, 2]."""
    return np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2)
