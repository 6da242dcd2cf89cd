"""Resample a trial's test examples, with the same draws for every trial (Sellam et al. 2022)."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from orchestrator.comparison.statistics import Statistic, Values
from workloads.text.examples import Indices

DRAWS = 10_000

_MOST_CLUSTERS = 2048  # more texts are merged at random into this many, keeping the variance
_DRAWS_AT_ONCE = 500


class Clusters(NamedTuple):
    """The units of a cluster bootstrap: examples that share a text are resampled together."""

    of_example: Indices  # each example's cluster
    number: int

    @classmethod
    def of(cls, texts: Indices) -> Self:
        """Build the clusters from each example's text id."""
        distinct, indices = np.unique(texts, return_inverse=True)
        if len(distinct) <= _MOST_CLUSTERS:
            return cls(indices, len(distinct))
        merged = np.random.default_rng(0).permutation(len(distinct)) % _MOST_CLUSTERS
        return cls(merged[indices], _MOST_CLUSTERS)


class Resampled(NamedTuple):
    """One trial's metric, with its bootstrap distribution over examples."""

    value: float
    shifts: Values  # [draws]: the metric of each draw, minus that of the whole sample
    clusters: int
    examples: int = 0

    @classmethod
    def of(cls, value: float, statistic: Statistic, clusters: Clusters, draws: int = DRAWS) -> Self:
        """Resample a statistic. Trials with equally many clusters get the same draws."""
        examples = np.arange(len(clusters.of_example))
        shape = clusters.number, len(examples)
        members = sparse.csr_array((np.ones(len(examples)), (clusters.of_example, examples)), shape)
        # A sparse product avoids BLAS, whose threads are slow while a sweep occupies the cores.
        sums = (members @ statistic.terms).T.tocsr().astype(np.float32)
        with np.errstate(invalid="ignore", divide="ignore"):
            drawn = [
                statistic.of_sums((sums @ counts).T.astype(np.float64))
                for counts in _counts(clusters.number, draws)
            ]
        shifts = np.nan_to_num(np.concatenate(drawn) - statistic.value)
        return cls(value, shifts, clusters.number, len(examples))

    @classmethod
    def mean(cls, folds: Sequence[Self]) -> Self:
        """Average the folds of a cross-validation. Their test sets are drawn independently."""
        # Folds of one size have the same draws, so each is rolled to pair it with other draws.
        shifts = [np.roll(each.shifts, n) for n, each in enumerate(folds)]
        return cls(
            value=fmean(each.value for each in folds),
            shifts=np.mean(shifts, axis=0),
            clusters=sum(each.clusters for each in folds),
            examples=sum(each.examples for each in folds),
        )


@lru_cache(maxsize=6)
def _counts(clusters: int, draws: int) -> list[NDArray[np.float32]]:
    """Count how often each draw takes each cluster, in cache-sized [clusters, draws] chunks."""
    rng, chunks = np.random.default_rng([0, clusters]), []
    for start in range(0, draws, _DRAWS_AT_ONCE):
        size = min(_DRAWS_AT_ONCE, draws - start)
        indices = rng.integers(clusters, size=(size, clusters)) * size + np.arange(size)[:, None]
        counts = np.bincount(indices.ravel(), minlength=indices.size)
        chunks.append(counts.reshape(clusters, size).astype(np.float32))
    return chunks
