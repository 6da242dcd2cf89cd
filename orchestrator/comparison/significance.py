"""The test behind every verdict: an interval over seeds and examples that survives repeated looks.

Seeds and examples are independent sources of noise, so each gets a margin of its own, and the two
are added in quadrature (Zou and Donner 2008). More seeds shrink the first margin, and every look at
a new seed is a new chance of a fluke, so the error rate is spread over the numbers of seeds. The
examples are the same at every look, so their margin hardly has to grow.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from orchestrator.comparison.bootstrap import Resampled
from orchestrator.comparison.statistics import Values
from orchestrator.workspace.records import FEWEST_SEEDS

ALPHA = 0.05
MOST_SEEDS_FORECAST = 1000

# These four are set by tests/orchestrator/comparison/simulation.py.
TWO_TESTS_DIVISOR = 1.6  # of the error rate, for taking the better of the paired test and Welch's
FIRST_LOOK_SHARE = 0.5  # of the error rate, for the seeds' margin at the first look
DECAY = 1.2  # a later look's share is DECAY / seeds ** DECAY
EXAMPLES_SHARE = 0.6  # for the examples' margin, at every look

_DRAWS_IN_A_TAIL = 25  # beyond these, a quantile is extended as the normal's
_LEAST_P = 1e-16


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "equivalent"
    NO_WORSE = "no worse"
    UNCLEAR = "no clear difference"
    TOO_FEW = "too few seeds"

    @property
    def is_decided(self) -> bool:
        return self not in (Verdict.UNCLEAR, Verdict.TOO_FEW)


class Rule(NamedTuple):
    """How a difference becomes a verdict."""

    higher_is_better: bool = True
    candidates: int = 1  # that share the error rate, by Bonferroni's correction
    one_look: bool = False  # whether the number of seeds was fixed beforehand
    margin: float | None = None  # the largest difference that does not matter
    is_a_guard: bool = False  # whether the question is only if the candidate is worse
    null: float = 0
    counts_mistakes: bool = False  # if so, a rare one may be missing from the examples altogether


class Needs(NamedTuple):
    """What would settle a comparison, if its difference and its noise stay as they are."""

    seeds: int | None  # more than it has; None if no number would do
    examples: int | None  # in all; None if those that it has are enough


@dataclass(frozen=True)
class Difference:
    """A candidate's mean over seeds minus a baseline's, and its noise."""

    value: float
    seeds: int
    variances: tuple[float, float, float]  # over seeds: the baseline's, candidate's and pairs'
    shifts: Values  # how far each draw of the examples moves the value, in rising order
    lasting: float = 1  # the share of their variance that more seeds would not average out
    examples: int = 0

    @classmethod
    def of(cls, baseline: Sequence[Resampled], candidate: Sequence[Resampled]) -> Self:
        """Compare two settings' trials, which must have the same seeds in the same order."""
        pairs = list(zip(baseline, candidate, strict=True))
        values = np.array([(old.value, new.value, new.value - old.value) for old, new in pairs])
        by_seed = np.column_stack([new.shifts - old.shifts for old, new in pairs])
        shifts, (draws, seeds) = by_seed.mean(1), by_seed.shape
        old, new, paired = values.var(0, ddof=1).tolist() if seeds > 1 else (0.0, 0.0, 0.0)
        # The part of the shifts' variance that differs by seed, and so shrinks with more of them.
        of_seeds = (by_seed.var(0).mean() - shifts.var()) / max(seeds - 1, 1)
        return cls(
            value=float(values[:, 2].mean()),
            seeds=seeds,
            variances=(old, new, paired),
            shifts=np.sort(shifts * _widening(baseline[0].clusters, draws)),
            lasting=max(0.0, 1 - of_seeds / shifts.var()) if shifts.any() else 1,
            examples=baseline[0].examples,
        )

    def interval(self, rule: Rule, alpha: float = ALPHA) -> tuple[float, float]:
        """Return bounds that miss the truth `alpha` of the time, over all looks and candidates."""
        alpha /= rule.candidates
        of_seeds = self._margin_of_seeds(alpha * (1 if rule.one_look else _share_at(self.seeds)))
        below, above = self._margins_of_examples(alpha * (1 if rule.one_look else EXAMPLES_SHARE))
        return self.value - math.hypot(of_seeds, below), self.value + math.hypot(of_seeds, above)

    def p(self, rule: Rule) -> float:
        """Return the least error rate at which the interval leaves out the null."""

        def excludes(log_alpha: float) -> bool:
            low, high = self.interval(rule, math.exp(log_alpha))
            return not low <= rule.null <= high

        # The first step tries ALPHA itself, so that p is on the same side of it as the verdict.
        low, middle, high = math.log(_LEAST_P), math.log(ALPHA), 0.0
        for _ in range(30):
            low, high = (low, middle) if excludes(middle) else (middle, high)
            middle = (low + high) / 2
        return 1.0 if high == 0 else math.exp(middle)

    def judged(self, rule: Rule) -> tuple[Verdict, tuple[float, float]]:
        """Return the verdict, and the interval that it rests on.

        Staying inside a margin is a one-sided claim, so that takes the narrower, 90% interval.
        """
        low, high = whole = self.interval(rule)
        verdict = Verdict.UNCLEAR
        if not low <= rule.null <= high:
            is_better = (low > rule.null) == rule.higher_is_better
            verdict = Verdict.BETTER if is_better else Verdict.WORSE
        if rule.margin is None or (verdict.is_decided and not rule.is_a_guard):
            return verdict, whole
        low, high = narrow = self.interval(rule, 2 * ALPHA)
        if rule.counts_mistakes and self.examples:
            unseen = -math.log(ALPHA / rule.candidates) / self.examples  # the rule of three
            low, high = narrow = min(low, self.value - unseen), max(high, self.value + unseen)
        if not rule.is_a_guard:
            within = -rule.margin < low and high < rule.margin
            return (Verdict.EQUIVALENT, narrow) if within else (verdict, whole)
        worst, best = (low, high) if rule.higher_is_better else (-high, -low)
        if worst > -rule.margin:
            return Verdict.NO_WORSE, narrow
        return Verdict.WORSE if best < -rule.margin else Verdict.UNCLEAR, narrow

    def needs(self, rule: Rule, *, has_seeds: bool = True) -> Needs:
        """Forecast what would settle a comparison that is undecided."""
        if not has_seeds or self._is_limited_by_examples(rule):
            return Needs(None, self._examples_needed(rule))
        rule = rule._replace(one_look=False)  # adding seeds is another look
        forecasts = [self._with_seeds(total) for total in _seeds_to_try(self.seeds)]
        for forecast in forecasts:
            if forecast._is_decided(rule):
                return Needs(forecast.seeds - self.seeds, None)
        # At this gap the examples are too few, but the gap itself is not known well yet.
        for forecast in forecasts:
            if forecast._is_limited_by_examples(rule):
                return Needs(forecast.seeds - self.seeds, self._examples_needed(rule))
        return Needs(MOST_SEEDS_FORECAST, None)

    def _is_decided(self, rule: Rule) -> bool:
        return self.judged(rule)[0].is_decided

    def _is_limited_by_examples(self, rule: Rule) -> bool:
        """Return whether no gap that more seeds could plausibly leave would be decided."""
        doubt, final = self._margin_of_seeds(2 * ALPHA), self._with_endless_seeds
        low, high = self.value - doubt, self.value + doubt
        gaps = low, high, min(max(rule.null, low), high)
        return not any(replace(final, value=gap)._is_decided(rule) for gap in gaps)

    def _examples_needed(self, rule: Rule) -> int | None:
        """Return how many examples would settle it, to two significant digits.

        That is twice as many as endless seeds would need, which leaves half the variance to seeds.
        """
        if not self.examples:
            return None
        final = self._with_endless_seeds
        for times in (1.1**step for step in range(1, 100)):
            shifts = final.shifts * math.sqrt(2 / times)
            examples = math.ceil(self.examples * times / 2)
            if replace(final, shifts=shifts, examples=examples)._is_decided(rule):
                return int(float(f"{self.examples * times:.2g}"))
        return None

    @cached_property
    def _with_endless_seeds(self) -> Self:
        return replace(self, variances=(0, 0, 0), shifts=self.shifts * math.sqrt(self.lasting))

    def _with_seeds(self, seeds: int) -> Self:
        left = self.lasting + (1 - self.lasting) * self.seeds / seeds
        shifts = self.shifts * math.sqrt(left)
        return replace(self, seeds=seeds, shifts=shifts, lasting=self.lasting / left)

    def _margin_of_seeds(self, alpha: float) -> float:
        """Take the paired t interval or Welch's, since a shared seed may or may not bind a pair."""
        old, new, paired = self.variances
        if not (paired and old + new):
            return 0
        tail = alpha / TWO_TESTS_DIVISOR / 2

        def margin(variance: float, df: float) -> float:
            return -special.stdtrit(df, tail) * math.sqrt(variance / self.seeds)

        df = self.seeds - 1
        welch_df = df / ((old / (old + new)) ** 2 + (new / (old + new)) ** 2)
        return min(margin(paired, df), margin(old + new, welch_df))

    def _margins_of_examples(self, alpha: float) -> tuple[float, float]:
        """Return how far the bootstrap's percentile interval reaches below and above the value."""
        draws = len(self.shifts)
        tail = max(alpha / 2, _DRAWS_IN_A_TAIL / draws)
        stretch = special.ndtri(alpha / 2) / special.ndtri(tail) if tail > alpha / 2 else 1
        place = int(tail * (draws - 1))
        return max(0, -self.shifts[place] * stretch), max(0, self.shifts[-1 - place] * stretch)


def seeds_to_add(seeds: int, needs: Needs) -> int:
    """Return the next step of `seeds: auto`: half the forecast, which is rough, and at most 50%."""
    return max(1, min(needs.seeds, seeds) // 2) if needs.seeds else 0


def _share_at(seeds: int) -> float:
    return FIRST_LOOK_SHARE if seeds <= FEWEST_SEEDS else DECAY / seeds**DECAY


def _seeds_to_try(seeds: int) -> list[int]:
    totals = np.geomspace(seeds + 1, max(MOST_SEEDS_FORECAST, seeds + 1), 50)
    return np.unique(totals.round().astype(int)).tolist()


@lru_cache
def _widening(clusters: int, draws: int) -> Values:
    """Return factors that turn normal draws into Student's t. They are near 1 for many clusters."""
    rng = np.random.default_rng([2, clusters])
    return np.sqrt(clusters / rng.chisquare(max(clusters - 1, 1), draws))
