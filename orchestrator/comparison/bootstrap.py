"""The multi-bootstrap of Sellam et al. (2022), with intervals widened for few seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from orchestrator.comparison.statistics import Statistic, Values
from workloads.text.examples import Indices

DRAWS = 10_000
ALPHA = 0.05
FEWEST_SEEDS = 3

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
        return cls(value, np.nan_to_num(np.concatenate(drawn) - statistic.value), clusters.number)


@dataclass(frozen=True)
class Difference:
    """A candidate's mean over seeds minus a baseline's, with its bootstrap distribution.

    Three seeds can be resampled in only ten ways, so the plain multi-bootstrap is overconfident.
    A second set of draws resamples the examples in the same way, but takes the variation between
    seeds from Student's t. The interval covers both sets' intervals, and p is the larger p.
    """

    value: float
    draws: Values  # [2, draws]: the plain multi-bootstrap, and the widened one
    by_seed: Values

    @classmethod
    def of(cls, baseline: Sequence[Resampled], candidate: Sequence[Resampled]) -> Self:
        """Compare two settings' trials, which must have the same seeds in the same order."""
        pairs = list(zip(baseline, candidate, strict=True))
        by_seed = np.array([new.value - old.value for old, new in pairs])
        shifts = np.column_stack([new.shifts - old.shifts for old, new in pairs])
        (draws, seeds), value = shifts.shape, float(by_seed.mean())

        chosen = np.random.default_rng([1, seeds]).integers(seeds, size=(draws, seeds))
        plain = np.take_along_axis(by_seed + shifts, chosen, axis=1).mean(1)
        seed_noise = by_seed.std(ddof=1) / np.sqrt(seeds) * _t_quantiles(seeds - 1, draws)
        example_noise = shifts.mean(1) * _widening(baseline[0].clusters, draws)
        return cls(value, np.stack([plain, value + seed_noise + example_noise]), by_seed)

    @property
    def interval(self) -> tuple[float, float]:
        lows, highs = np.quantile(self.draws, [ALPHA / 2, 1 - ALPHA / 2], axis=1)
        return float(lows.min()), float(highs.max())

    def p(self, null: float = 0) -> float:
        """Return the two-sided p-value for the hypothesis that the true difference is `null`."""
        tails = np.minimum((self.draws <= null).sum(1), (self.draws >= null).sum(1))
        counted = min(1.0, float(2 * (tails.max() + 1) / (self.draws.shape[1] + 1)))
        if tails.any():
            return counted
        # Estimate a p below 2 / draws, which counting cannot give but Holm's correction needs.
        gap, seeds = abs(self.value - null), len(self.by_seed)
        with np.errstate(divide="ignore"):
            t, z = gap / self.by_seed.std(ddof=1) * np.sqrt(seeds), gap / self.draws[0].std()
        return min(counted, float(2 * max(special.stdtr(seeds - 1, -t), special.ndtr(-z))))


def holm(ps: Sequence[float]) -> list[float]:
    """Return the p-values with Holm's correction for multiple comparisons."""
    order = np.argsort(ps, kind="stable")
    corrected = np.empty(len(ps))
    corrected[order] = np.maximum.accumulate(np.take(ps, order) * np.arange(len(ps), 0, -1))
    return corrected.clip(max=1).tolist()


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


@lru_cache
def _t_quantiles(degrees_of_freedom: int, draws: int) -> Values:
    """Return evenly spaced quantiles of Student's t, which are less noisy than random draws."""
    return special.stdtrit(degrees_of_freedom, (np.arange(draws) + 0.5) / draws)


@lru_cache
def _widening(clusters: int, draws: int) -> Values:
    """Return factors that turn normal draws into Student's t. They are near 1 for many clusters."""
    rng = np.random.default_rng([2, clusters])
    return np.sqrt(clusters / rng.chisquare(max(clusters - 1, 1), draws))
