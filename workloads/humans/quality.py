"""Agreement between people: CrowdTruth's worker quality, and Krippendorff's alpha."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from workloads.text.annotators import alpha_of_counts
from workloads.text.examples import Indices

Floats = NDArray[np.float64]

_TOLERANCE = 0.001
_MAX_ROUNDS = 1000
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
        # Arrays have an entry for each judgement, until `_ratio_by` sums them.
        own, unit = quality.of_workers[workers], quality.of_units[units]
        others = np.bincount(units, own)[units] - own  # Σ quality, over the unit's other workers
        with_each = directions @ (own @ directions) - own  # Σ quality × cosine, over them

        # The cosine with the others' weighted sum, which is the unit's total less one's own marks.
        total = own @ marks  # [columns]
        with_total = marks @ total
        total_squares = np.bincount(unit_of_column, total**2, len(quality.of_units))[units]
        others_squares = total_squares - 2 * own * with_total + own**2 * squares
        lengths = np.sqrt(squares * others_squares.clip(min=0))
        cosine = np.where(own * lengths < _TINY, 0, _ratio(with_total - own * squares, lengths))

        worker_worker = _ratio_by(workers, unit * with_each, unit * others)
        worker_unit = _ratio_by(workers, unit * cosine, unit)
        return Quality(worker_worker * worker_unit, _ratio_by(units, own * with_each, own * others))

    quality = Quality(np.ones(workers.max() + 1), np.ones(units.max() + 1))
    for _ in range(_MAX_ROUNDS):
        before, quality = quality, improved(quality)
        if np.abs(np.hstack(quality) - np.hstack(before)).max() < _TOLERANCE:
            break
    return quality


def _ratio_by(groups: Indices, above: Floats, below: Floats) -> Floats:
    return _ratio(np.bincount(groups, above), np.bincount(groups, below))


def _ratio(above: NDArray[np.number], below: NDArray[np.number]) -> Floats:
    """Divide, and clip rounding errors: every ratio here is a cosine or a mean of cosines."""
    return np.divide(above, below.clip(min=_TINY), dtype=np.float64).clip(0, 1)


def krippendorff_alpha(units: Iterable[Sequence[int]], *, ordinal: bool) -> float | None:
    """Return alpha for each unit's ratings; None if no unit has two, or if all those are equal."""
    rated = list(units)
    values = sorted({rating for ratings in rated for rating in ratings})
    counts = np.array([ratings.count(value) for ratings in rated for value in values], np.int64)
    return alpha_of_counts(counts.reshape(len(rated), len(values)), ordinal=ordinal)
