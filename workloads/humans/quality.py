"""Agreement between people: CrowdTruth's worker quality, and Krippendorff's alpha."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from workloads.text.examples import Indices

Floats = NDArray[np.float64]

_TOLERANCE = 0.001
_MOST_ROUNDS = 1000
_TINY = 1e-8


class Quality(NamedTuple):
    of_workers: Floats
    of_units: Floats


def crowd_truth(marks: csr_array, workers: Indices, units: Indices) -> Quality:
    """Score workers and units by CrowdTruth 2.0 (Dumitrache et al. 2018), as an open-ended task.

    `marks` has a row for each judgement, none of them empty. Workers and units count from 0. Each
    unit's words have their own columns, so one sparse product sums over the workers of every unit,
    and the cost grows with the judgements rather than with their pairs.
    """
    squares = marks.power(2).sum(axis=1)
    directions = csr_array(marks.multiply(squares[:, None] ** -0.5))
    unit_of_column = np.zeros(marks.shape[1], np.int64)
    unit_of_column[marks.indices] = np.repeat(units, np.diff(marks.indptr))

    def improved(quality: Quality) -> Quality:
        own, unit = quality.of_workers[workers], quality.of_units[units]
        others = np.bincount(units, own)[units] - own
        with_each = directions @ (own @ directions) - own  # Σ quality × cosine, over the others
        total = own @ marks
        with_total = marks @ total
        total_squares = np.bincount(unit_of_column, total**2, len(quality.of_units))[units]
        others_squares = total_squares - 2 * own * with_total + own**2 * squares
        lengths = np.sqrt(squares * others_squares.clip(min=0))
        with_their_sum = np.where(
            own * lengths < _TINY, 0, _ratio(with_total - own * squares, lengths)
        )
        pairwise = _ratio(
            np.bincount(workers, unit * with_each), np.bincount(workers, unit * others)
        )
        overall = _ratio(np.bincount(workers, unit * with_their_sum), np.bincount(workers, unit))
        of_units = _ratio(np.bincount(units, own * with_each), np.bincount(units, own * others))
        return Quality(pairwise * overall, of_units)

    quality = Quality(np.ones(workers.max() + 1), np.ones(units.max() + 1))
    for _ in range(_MOST_ROUNDS):
        before, quality = quality, improved(quality)
        if np.abs(np.hstack(quality) - np.hstack(before)).max() < _TOLERANCE:
            break
    return quality


def _ratio(above: NDArray[np.number], below: NDArray[np.number]) -> Floats:
    """Divide, and clip rounding errors: every ratio here is a cosine or a mean of cosines."""
    return np.divide(above, below.clip(min=_TINY), dtype=np.float64).clip(0, 1)


def krippendorff_alpha(units: Iterable[Sequence[int]], *, ordinal: bool) -> float | None:
    """Return alpha for each unit's ratings; None if no unit has two, or if all those are equal."""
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
