"""Measure whether a method ranks a planted shortcut first, in a model that has learnt it."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from workloads.analyses import figures
from workloads.analyses.base import AttributionAnalysis, Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure, by_method
from workloads.attributions import MethodNames
from workloads.models.base import ModelSettings
from workloads.registry import Better, MetricKind
from workloads.text.batching import Rows
from workloads.text.examples import Dataset, Split


class Shortcut(AttributionAnalysis):
    """Does a method find a planted word that decides the label?

    It plants `data.shortcut` in a copy of each test row, and leaves out rows that the model cuts
    before the planted words. `shortcut.accuracy` is how often the model then gives the planted
    label; lower is better, since the model then resists the shortcut.

    On the rows where it does, each method ranks the tokens by their signed scores, with ties at
    random. Precision is the share of the k planted tokens that are among the top k, and rank is the
    place of the last of them, which is k at best.
    """

    name = "shortcut"
    metrics: ClassVar = {
        "shortcut.accuracy": MetricKind("Use of the shortcut", Better.LOWER),
        "shortcut.precision": MetricKind("Shortcut precision", Better.HIGHER),
        "shortcut.rank": MetricKind("Shortcut rank", Better.LOWER),
    }
    without_methods = ("shortcut.accuracy",)
    has_slices = False  # its rows have other labels than the test set's

    methods: MethodNames = Field(["maw", "gi", "saliency", "gradient"])
    examples: PositiveInt | None = 500
    least_accuracy: float = Field(0.95, ge=0, le=1)
    """Below this accuracy the model has not learnt the shortcut, so no explanation is known to be
    right, and precision and rank are undefined."""

    def why_not_applicable(self, model: ModelSettings, dataset: Dataset) -> str | None:
        return None if dataset.planted else "this test set has no copy with a data.shortcut in it"

    def population(self, dataset: Dataset) -> Split:
        assert dataset.planted
        return dataset.planted

    def measure(self, context: Context, rows: Rows) -> Measured:
        planted = dict(_planted_tokens(rows))
        follows = np.full(len(rows), np.nan)
        follows[list(planted)] = (context.predicted(rows) == rows.labels)[list(planted)]
        accuracy = np.nansum(follows) / max(len(planted), 1)
        # The right answer is known only where the model uses the shortcut.
        has_learnt = accuracy >= self.least_accuracy
        known = {row: marked for row, marked in planted.items() if has_learnt and follows[row]}
        tie_breaks = self.tie_breaks(context, rows)

        names = [method.name for method in self.chosen]
        precision, rank = np.full((2, len(names), len(rows)), np.nan)
        for number, method in enumerate(self.chosen if known else ()):
            scores = rows.of_passages(context.attributions(method, rows, signed=True))
            for row, marked in known.items():
                descending = np.lexsort((tie_breaks[row], -scores[row]))
                places = np.flatnonzero(marked[descending])  # of the planted tokens, from 0
                precision[number, row] = np.mean(places < len(places))
                rank[number, row] = places[-1] + 1
        precisions = by_method("shortcut.precision", names, precision)
        ranks = by_method("shortcut.rank", names, rank)
        panels = {"Precision (higher is better)": precisions, "Rank (lower is better)": ranks}
        title = f"Finding the shortcut, which decides {accuracy:.1%} of {len(rows):,} examples"
        measures = [Measure("shortcut.accuracy", None, follows), *precisions, *ranks]
        return Measured(measures, measures, {"shortcut": figures.bars(title, panels)})


def _planted_tokens(rows: Rows) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """Mark them among each text's tokens, unless the model's limit has cut a planted word off."""
    for row, example in enumerate(rows.examples):
        tokens = rows.located(row)
        marks = [(tokens.starts < e.end) & (e.start < tokens.ends) for e in example.rationale or ()]
        if marks and all(each.any() for each in marks):
            yield row, np.any(marks, axis=0)
