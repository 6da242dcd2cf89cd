"""Measure whether a method ranks a rationale's tokens first, with ERASER's metrics."""

from typing import ClassVar

import numpy as np

from workloads.analyses import figures
from workloads.analyses.base import Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Values, by_method
from workloads.analyses.rationale_loss import AgainstRationales
from workloads.errors import InputError
from workloads.models.base import Classifier
from workloads.registry import Better, MetricKind
from workloads.text.annotators import (
    PEOPLE,
    Marks,
    average_precision,
    each_against_the_others,
    iou_f1,
    token_f1,
)
from workloads.text.batching import Rows, Tokens
from workloads.text.rationales import Targets


class Plausibility(AgainstRationales):
    """Does a method rank the tokens that people marked first?

    Average precision is of the scores against the marked tokens. Token-F1 and IOU-F1 are of the top
    k tokens, where k is the mean number of marked ones and ties fall at random. Two spans match if
    their intersection over union is 0.5 or more. It needs test rows with rationales.

    Where several people marked a text, each is also scored against the others, as the method
    `people`. That is a reference and not a ceiling: a person gives no ranking, and is scored
    against one person fewer, so a trained method can pass it.
    """

    name = "plausibility"
    metrics: ClassVar = {
        "plausibility.average_precision": MetricKind(
            "Average precision", Better.HIGHER, "rationales"
        ),
        "plausibility.token_f1": MetricKind("Token-F1", Better.HIGHER, "rationales"),
        "plausibility.iou_f1": MetricKind("IOU-F1", Better.HIGHER, "rationales"),
    }

    def check(self, model: Classifier) -> None:
        if PEOPLE in self.methods:
            raise InputError(f"plausibility.methods: {PEOPLE} means the annotators; rename yours")
        super().check(model)

    def measure(self, context: Context, rows: Rows) -> Measured:
        targets = Targets.of(rows).by_row
        golds = {row: t.oracle[rows.in_passage[rows.span(row)]] > 0 for row, t in targets.items()}
        k = round(np.mean([gold.sum() for gold in golds.values()])) if golds else 0
        # Break ties at random: by position, the uniform control would be one long span.
        tie_breaks = self.tie_breaks(context, rows)

        scored = {}  # [metrics, examples], by method
        for method in self.chosen:
            attributions = rows.of_passages(context.attributions(method, rows))
            values = scored[method.name] = np.full((len(self.metrics), len(rows)), np.nan)
            for row, gold in golds.items():
                if (scores := attributions[row]).any():
                    ascending = np.lexsort((tie_breaks[row], scores))
                    top = np.isin(np.arange(len(gold)), ascending[-k:])
                    values[:, row] = _scores(rows.located(row), gold, scores, top)
        if not np.isnan(of_people := _of_people(rows)).all():
            scored[PEOPLE] = of_people

        panels = {
            kind.title: by_method(family, scored, [each[number] for each in scored.values()])
            for number, (family, kind) in enumerate(self.metrics.items())
        }
        title = f"Agreement with the rationales, mean ± SE of {len(rows):,} examples; k = {k}"
        figure = figures.bars(title, panels)
        measures = [measure for each in panels.values() for measure in each]
        return Measured(measures, measures, {"plausibility": figure})


def _of_people(rows: Rows) -> Values:
    """Score each annotator as a method, on the model's tokens. Return the means, [3, rows]."""
    values = np.full((3, len(rows)), np.nan)
    for row, example in enumerate(rows.examples):
        tokens = rows.located(row)
        pairs = each_against_the_others(example, tokens.starts, tokens.ends)
        if scores := [_scores(tokens, gold, own, own) for gold, own in pairs]:
            values[:, row] = np.mean(scores, 0)
    return values


def _scores(tokens: Tokens, gold: Marks, scores: Values | Marks, top: Marks) -> list[float]:
    between_parts = np.flatnonzero(np.diff(tokens.parts)) + 1  # no span runs on into the topic
    spans = (np.insert(each, between_parts, False) for each in (gold, top))
    return [average_precision(gold, scores), token_f1(gold, top), iou_f1(*spans)]
