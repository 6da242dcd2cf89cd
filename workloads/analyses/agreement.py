"""Measure how closely attention agrees with other attribution methods on each text."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from workloads.analyses import figures
from workloads.analyses.base import AttributionAnalysis, Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure, Values
from workloads.attributions import MethodNames
from workloads.attributions.attention import MeanAttention
from workloads.registry import Better, MetricKind
from workloads.text.batching import Rows

_ROUNDING = 1e-6  # scores that differ by less than this share are taken to be constant


class Agreement(AttributionAnalysis):
    """Does attention agree with other attribution methods?

    For each example, it takes the Pearson correlation and the Jensen-Shannon divergence, in nats,
    between attention and a method's scores, each summing to 1 over the text. The divergence rewards
    flat attention, so read it beside the correlation.
    """

    name = "agreement"
    metrics: ClassVar = {
        "agreement.pearson": MetricKind("Pearson correlation", Better.HIGHER),
        "agreement.js": MetricKind("JS divergence", Better.LOWER),
    }

    methods: MethodNames = Field(["gradient", "ig", "lime"])

    def passes_per_example(self) -> int:
        return MeanAttention().passes + super().passes_per_example()

    def measure(self, context: Context, rows: Rows) -> Measured:
        attention = rows.of_passages(context.attributions(MeanAttention(), rows))
        correlations, divergences = [], []
        for method in self.chosen:
            scores = rows.of_passages(context.attributions(method, rows))
            pairs = list(zip(attention, scores, strict=True))
            r = np.array([pearson(*pair) for pair in pairs])
            js = np.array([jensen_shannon(*pair) for pair in pairs])
            correlations.append(Measure("agreement.pearson", method.name, r))
            divergences.append(Measure("agreement.js", method.name, js))
        title = f"Agreement of attention with other methods, {len(rows):,} test examples"
        panels = {"Pearson correlation": correlations, "Jensen-Shannon divergence": divergences}
        figure = figures.boxes(title, panels, [(-1, 1), (0, np.log(2))])
        measures = correlations + divergences
        return Measured(measures, measures, {"agreement": figure})


def pearson(first: Values, second: Values) -> float:
    """Return the correlation, or NaN if either is constant, as a single token's scores are."""
    if any(not len(each) or np.ptp(each) <= _ROUNDING * each.max() for each in (first, second)):
        return np.nan
    return float(np.corrcoef(first, second)[0, 1])


def jensen_shannon(first: Values, second: Values) -> float:
    """Return the divergence in nats after normalising each, or NaN if either is all 0."""
    if not (first.any() and second.any()):
        return np.nan
    # SciPy's takes a root, which rounding makes NaN where the two are nearly the same.
    p, q = first / first.sum(), second / second.sum()
    return max(0.0, _entropy((p + q) / 2) - (_entropy(p) + _entropy(q)) / 2)


def _entropy(distribution: Values) -> float:
    positive = distribution[distribution > 0]
    return float(-positive @ np.log(positive))
