"""The multi-bootstrap of Sellam et al. (2022), widened for few seeds."""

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

_MOST_BLOCKS = 2048  # more texts are dealt into so many blocks, which keeps the variance
_DRAWS_AT_ONCE = 500


class Blocks(NamedTuple):
    """The examples that are drawn together."""

    of_example: Indices
    number: int

    @classmethod
    def of(cls, texts: Indices) -> Self:
        """From a number for each example that only those of one text share."""
        distinct, places = np.unique(texts, return_inverse=True)
        if len(distinct) <= _MOST_BLOCKS:
            return cls(places, len(distinct))
        dealt = np.random.default_rng(0).permutation(len(distinct)) % _MOST_BLOCKS
        return cls(dealt[places], _MOST_BLOCKS)


class Resampled(NamedTuple):
    """One trial's metric."""

    value: float
    shifts: Values  # how far each draw of the examples moves it
    blocks: int

    @classmethod
    def of(cls, value: float, statistic: Statistic, blocks: Blocks, draws: int = DRAWS) -> Self:
        """Any two trials with as many blocks get the same draws."""
        examples = np.arange(len(blocks.of_example))
        shape = blocks.number, len(examples)
        members = sparse.csr_array((np.ones(len(examples)), (blocks.of_example, examples)), shape)
        # A sparse product needs no BLAS, whose threads crawl while a sweep has the cores.
        sums = (members @ statistic.terms).T.tocsr().astype(np.float32)
        with np.errstate(invalid="ignore", divide="ignore"):
            drawn = [
                statistic.of_sums((sums @ counts).T.astype(np.float64))
                for counts in _counts(blocks.number, draws)
            ]
        return cls(value, np.nan_to_num(np.concatenate(drawn) - statistic.value), blocks.number)


@dataclass(frozen=True)
class Difference:
    """Of a candidate's mean over seeds from a baseline's.

    Three seeds can be drawn in only ten ways, so the multi-bootstrap alone is far too sure of
    itself. A second set of draws keeps its examples and takes the seeds' part from Student's t.
    The interval covers those of both sets, and p is the larger of theirs.
    """

    value: float
    draws: Values  # [2, draws]
    by_seed: Values

    @classmethod
    def of(cls, baseline: Sequence[Resampled], candidate: Sequence[Resampled]) -> Self:
        """The two have the same seeds, in the same order."""
        pairs = list(zip(baseline, candidate, strict=True))
        by_seed = np.array([new.value - old.value for old, new in pairs])
        shifts = np.column_stack([new.shifts - old.shifts for old, new in pairs])
        (draws, seeds), value = shifts.shape, float(by_seed.mean())

        chosen = np.random.default_rng([1, seeds]).integers(seeds, size=(draws, seeds))
        plain = np.take_along_axis(by_seed + shifts, chosen, axis=1).mean(1)
        of_seeds = by_seed.std(ddof=1) / np.sqrt(seeds) * _student(seeds - 1, draws)
        of_examples = shifts.mean(1) * _widening(baseline[0].blocks, draws)
        return cls(value, np.stack([plain, value + of_seeds + of_examples]), by_seed)

    @property
    def interval(self) -> tuple[float, float]:
        lows, highs = np.quantile(self.draws, [ALPHA / 2, 1 - ALPHA / 2], axis=1)
        return float(lows.min()), float(highs.max())

    def p(self, null: float = 0) -> float:
        """Two-sided, for the true difference being `null`."""
        tails = np.minimum((self.draws <= null).sum(1), (self.draws >= null).sum(1))
        counted = min(1.0, float(2 * (tails.max() + 1) / (self.draws.shape[1] + 1)))
        return counted if tails.any() else min(counted, self._beyond_the_draws(null))

    def _beyond_the_draws(self, null: float) -> float:
        """Counting gives no p under 2 / draws, which Holm's correction of a long table needs."""
        gap, seeds = abs(self.value - null), len(self.by_seed)
        with np.errstate(divide="ignore"):
            t, z = gap / self.by_seed.std(ddof=1) * np.sqrt(seeds), gap / self.draws[0].std()
        return float(2 * max(special.stdtr(seeds - 1, -t), special.ndtr(-z)))


def holm(ps: Sequence[float]) -> list[float]:
    order = np.argsort(ps, kind="stable")
    corrected = np.empty(len(ps))
    corrected[order] = np.maximum.accumulate(np.take(ps, order) * np.arange(len(ps), 0, -1))
    return corrected.clip(max=1).tolist()


@lru_cache(maxsize=6)
def _counts(blocks: int, draws: int) -> list[NDArray[np.float32]]:
    """How often each draw takes each block: [blocks, some draws], in pieces that fit a cache."""
    rng, pieces = np.random.default_rng([0, blocks]), []
    for start in range(0, draws, _DRAWS_AT_ONCE):
        some = min(_DRAWS_AT_ONCE, draws - start)
        places = rng.integers(blocks, size=(some, blocks)) * some + np.arange(some)[:, None]
        counts = np.bincount(places.ravel(), minlength=places.size)
        pieces.append(counts.reshape(blocks, some).astype(np.float32))
    return pieces


@lru_cache
def _student(freedom: int, draws: int) -> Values:
    """Evenly spaced quantiles, which are steadier than random draws."""
    return special.stdtrit(freedom, (np.arange(draws) + 0.5) / draws)


@lru_cache
def _widening(blocks: int, draws: int) -> Values:
    """Factors that turn a bootstrap's normal into Student's t. They are near 1 for many blocks."""
    return np.sqrt(blocks / np.random.default_rng([2, blocks]).chisquare(max(blocks - 1, 1), draws))
