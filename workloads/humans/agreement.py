"""Krippendorff's α."""

from collections.abc import Iterable, Sequence

import numpy as np


def krippendorff_alpha(units: Iterable[Sequence[int]], *, ordinal: bool) -> float | None:
    """Of each unit's ratings. None if no unit has two, or if all of those are the same."""
    pairable = [ratings for ratings in units if len(ratings) > 1]
    values = sorted({rating for ratings in pairable for rating in ratings})
    if len(values) < 2:
        return None
    counts = np.array([[ratings.count(value) for value in values] for ratings in pairable])
    totals = counts.sum(axis=0)
    midranks = totals.cumsum() - totals / 2
    distances = np.subtract.outer(midranks, midranks) ** 2 if ordinal else 1 - np.eye(len(values))
    within = ((counts @ distances) * counts).sum(axis=1) / (counts.sum(axis=1) - 1)
    return float(1 - (totals.sum() - 1) * within.sum() / (totals @ distances @ totals))
