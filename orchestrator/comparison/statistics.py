"""Metrics written as functions of sums over examples, so one matrix product resamples them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from workloads.text.examples import Indices

Values = NDArray[np.float64]

# These are densest near 0.5, where a resampled median falls.
_MEDIAN_QUANTILES = 0.5 + 0.5 * np.linspace(-1, 1, 129) ** 3


class Statistic(NamedTuple):
    terms: sparse.csr_array  # [examples, k]
    of_sums: Callable[[Values], Values]  # from [draws, k] to [draws]; NaN where undefined

    @property
    def value(self) -> float:
        with np.errstate(invalid="ignore"):
            return float(self.of_sums(self.terms.sum(0)[None])[0])


def mean(values: Values) -> Statistic:
    """Return the mean of the values that are not NaN."""
    terms = np.column_stack([np.nan_to_num(values), ~np.isnan(values)])
    return Statistic(sparse.csr_array(terms), lambda sums: sums[:, 0] / sums[:, 1])


def median(values: Values) -> Statistic:
    """Return the median. Above 129 distinct values, it is rounded up to one of 129 quantiles."""
    defined = ~np.isnan(values)
    levels = np.unique(values[defined])
    if len(levels) > len(_MEDIAN_QUANTILES):
        levels = np.unique(np.quantile(values[defined], _MEDIAN_QUANTILES, method="higher"))

    def of_sums(counts: Values) -> Values:
        below = counts.cumsum(1)
        half = below[:, -1:] / 2
        middle = (levels[(below >= half).argmax(1)] + levels[(below > half).argmax(1)]) / 2
        return np.where(half[:, 0] > 0, middle, np.nan)

    return Statistic(_one_hot(np.searchsorted(levels, values), len(levels), defined), of_sums)


def f1(
    gold: Indices,
    predicted: Indices,
    classes: int,
    only: int | None = None,
    *,
    gold_classes: bool = False,
) -> Statistic:
    """Return the F1 of class `only`, or macro-F1 over the classes that occur.

    With `gold_classes`, a class that is only ever predicted does not count.
    """
    hits = _one_hot(gold, classes, gold == predicted)
    counted = np.isin(predicted, gold) if gold_classes else None
    occurrences = _one_hot(gold, classes) + _one_hot(predicted, classes, counted)

    def of_sums(sums: Values) -> Values:
        hits, occurrences = sums[:, :classes], sums[:, classes:]
        if only is not None:
            return 2 * hits[:, only] / occurrences[:, only]
        return (2 * hits / occurrences.clip(min=1)).sum(1) / np.count_nonzero(occurrences, axis=1)

    return Statistic(sparse.hstack([hits, occurrences], "csr"), of_sums)


def roc_auc(positive: NDArray[np.bool_], scores: Values) -> Statistic:
    """Return ROC AUC to first order, from each example's rank in the other class (DeLong)."""
    placements = np.empty(len(scores))
    for own in (positive, ~positive):
        others = np.sort(scores[~own])
        beaten = sum(np.searchsorted(others, scores[own], side) for side in ("left", "right"))
        placements[own] = beaten / (2 * len(others))
    of_positives = mean(np.where(positive, placements, np.nan))
    of_negatives = mean(np.where(positive, np.nan, 1 - placements))
    both, area = weighted_sum([of_positives, of_negatives], [1, 1]), of_positives.value
    return Statistic(both.terms, lambda sums: both.of_sums(sums) - area)


def area_under_curve(
    gold: Indices, predicted: Indices, classes: int, *, gold_classes: bool = False
) -> Statistic:
    """Return AUC-TP from `predicted`, which is [examples, evenly spaced shares masked]."""
    single_class = len(np.unique(gold)) == 1
    points = [
        mean((column == gold).astype(np.float64))
        if single_class
        else f1(gold, column, classes, gold_classes=gold_classes)
        for column in predicted.T
    ]
    weights = np.array([0.5, *[1] * (len(points) - 2), 0.5]) / (len(points) - 1)
    return weighted_sum(points, weights)


def weighted_sum(parts: Sequence[Statistic], weights: Sequence[float] | Values) -> Statistic:
    """Return a weighted sum of statistics that have equally many terms."""

    def of_sums(sums: Values) -> Values:
        each = zip(parts, np.hsplit(sums, len(parts)), strict=True)
        return np.dot(weights, [part.of_sums(own) for part, own in each])

    return Statistic(sparse.hstack([part.terms for part in parts], "csr"), of_sums)


def _one_hot(
    codes: Indices, width: int, where: NDArray[np.bool_] | None = None
) -> sparse.csr_array:
    rows = np.arange(len(codes)) if where is None else np.flatnonzero(where)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), width))
