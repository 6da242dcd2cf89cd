"""Measure how often the verdicts are wrong, and how soon they come, on simulated studies.

`python -m tests.orchestrator.comparison.simulation [errors|power|forecasts|auto|choice]...`
"""

import sys
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special

from orchestrator.comparison import statistics
from orchestrator.comparison.bootstrap import Clusters, Resampled
from orchestrator.comparison.significance import Difference, Rule, Verdict, seeds_to_add

MOST_SEEDS = 20
DIFFERENT = Verdict.BETTER, Verdict.WORSE


@cache
def _normal(draws):
    return special.ndtri((np.arange(draws) + 0.5) / draws)


@dataclass(frozen=True)
class Scores:
    """Two systems as scores alone, in units of the baseline's SD over seeds."""

    gap: float = 0
    spread: float = 1  # the candidate's SD
    correlation: float = 0  # between the two trials of a seed
    failures: float = 0  # the share of trials that fail to learn, and score 10 SD lower
    only_the_candidate_fails: bool = False  # its other trials make up for that, on average
    of_examples: float = 0  # the SD that the draw of 400 test examples adds to the difference

    def study(self, rng, seeds=MOST_SEEDS):
        shared = rng.normal(size=seeds) * np.sqrt(self.correlation)
        old, new = shared + rng.normal(size=(2, seeds)) * np.sqrt(1 - self.correlation)
        new = new * self.spread + self.gap + rng.normal() * self.of_examples
        losses = 10 * ((rng.random((2, seeds)) < self.failures) - self.failures)
        old, new = old - losses[0] * (not self.only_the_candidate_fails), new - losses[1]
        shifts = self.of_examples * _normal(1000 if self.of_examples else 100)
        sides = (old, 0 * shifts), (new, shifts)
        return [[Resampled(value, own, 400, 400) for value in values] for values, own in sides]


@dataclass(frozen=True)
class World:
    """Two systems' results on each example. The fields are the SDs of what varies."""

    of_seed: float  # a trial as a whole
    of_text: float  # a system on a text, whatever the seed
    of_chance: float  # a trial on an example
    metric: str = "f1"
    texts: int = 200
    rows_of_a_text: int = 3

    def study(self, rng, seeds=MOST_SEEDS):
        texts = np.repeat(np.arange(self.texts), self.rows_of_a_text)
        gold, ease = rng.integers(3, size=len(texts)), rng.normal(0.5, 1, self.texts)[texts]
        decoy, clusters = (gold + rng.integers(1, 3, len(texts))) % 3, Clusters.of(texts)

        def system():
            own = ease + rng.normal(0, self.of_text, self.texts)[texts]
            for _ in range(seeds):
                skill = own + rng.normal(0, self.of_seed) + rng.normal(0, self.of_chance, len(own))
                if self.metric == "f1":
                    found = statistics.f1(gold, np.where(skill > 0, gold, decoy), 3)
                else:
                    found = getattr(statistics, self.metric)(np.exp(skill / 2))
                yield Resampled.of(found.value, found, clusters, 2000)

        return list(system()), list(system())


def at(study, seeds):
    return Difference.of(*(side[:seeds] for side in study))


def first_of(study, rule, verdicts):
    """Add one seed at a time. Return the first of the `verdicts` to be given, and its seeds."""
    for seeds in range(3, len(study[0]) + 1):
        if (verdict := at(study, seeds).judged(rule)[0]) in verdicts:
            return verdict, seeds
    return None, seeds


def error_rates(world, repeats, rule=None, wrong=DIFFERENT, seeds=MOST_SEEDS):
    """Return how often a wrong verdict is given: at a fixed 3 seeds, a fixed 5, and at any look."""
    rng, rule, counts = np.random.default_rng(0), rule or Rule(), np.zeros(3)
    for _ in range(repeats):
        study = world.study(rng, seeds)
        fixed = (at(study, n).judged(rule._replace(one_look=True))[0] in wrong for n in (3, 5))
        counts += *fixed, first_of(study, rule, wrong)[0] is not None
    return counts / repeats


def automatically(study, rule):
    """Add seeds as `seeds: auto` does. Return the verdict and the number of seeds."""
    seeds = 3
    while not (verdict := at(study, seeds).judged(rule)[0]).is_decided and seeds < MOST_SEEDS:
        if not (more := seeds_to_add(seeds, at(study, seeds).needs(rule))):
            break
        seeds = min(seeds + more, MOST_SEEDS)
    return verdict, seeds


EQUAL = {
    "Seeds alone": (Scores(), 20_000),
    "Seeds that bind a pair (r = 0.8)": (Scores(correlation=0.8), 20_000),
    "Unequal spreads, 4 to 1": (Scores(spread=4), 100_000),
    "Two humps: one trial in five fails to learn": (Scores(failures=0.2), 20_000),
    "Two humps: one in two": (Scores(failures=0.5), 20_000),
    "Examples add 0.5 SD": (Scores(of_examples=0.5), 10_000),
    "Examples add 2 SD": (Scores(of_examples=2), 10_000),
    "Macro-F1, mostly texts": (World(0, 1, 0.1), 1000),
    "Macro-F1: seeds, texts and chance": (World(0.1, 0.4, 0.5), 1000),
    "A skewed mean of 43 rows, mostly texts": (World(0, 1, 0.1, "mean", 43, 1), 4000),
    "A median: seeds, texts and chance": (World(0.1, 0.4, 0.5, "median"), 500),
}
_FRAGILE = Scores(failures=0.2, only_the_candidate_fails=True)
OTHERS = {
    "`equivalent`, with the true gap at a margin of 3 SD": (
        *(Scores(gap=3), Rule(margin=3), [Verdict.EQUIVALENT]),
    ),
    "`equivalent`, where examples add 0.5 SD": (
        *(Scores(gap=3, of_examples=0.5), Rule(margin=3), [Verdict.EQUIVALENT]),
    ),
    "`no worse`, with the true loss at the margin": (
        *(Scores(gap=-3), Rule(margin=3, is_a_guard=True), [Verdict.NO_WORSE]),
    ),
    "A guard's `worse`, in the same studies": (
        *(Scores(gap=-3), Rule(margin=3, is_a_guard=True), [Verdict.WORSE]),
    ),
    "Two humps in the candidate alone, and equal means": (_FRAGILE, Rule(), DIFFERENT),
    "`no worse` for such a candidate, with its mean at the margin": (
        *(replace(_FRAGILE, gap=-3), Rule(margin=3, is_a_guard=True), [Verdict.NO_WORSE]),
    ),
}


def _row(name, rates):
    print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)


def errors():
    for name, (world, repeats) in EQUAL.items():
        _row(f"{name} | {repeats:,}", error_rates(world, repeats))
    for name, (world, rule, wrong) in OTHERS.items():
        _row(f"{name} | 10,000", error_rates(world, 10_000, rule, wrong))


def power():
    rng = np.random.default_rng(0)
    for gap in (4, 2, 1):
        studies = (Scores(gap).study(rng) for _ in range(10_000))
        verdicts, seeds = zip(*(first_of(e, Rule(), DIFFERENT) for e in studies), strict=True)
        found, seeds = np.array(verdicts) == Verdict.BETTER, np.array(seeds)
        _row(f"{gap} SD, {seeds.mean():.1f} seeds", [(found & (seeds == 3)).mean(), found.mean()])


def auto():
    rng, rule = np.random.default_rng(0), Rule(margin=1.5)
    used, same = [], []
    for gap in np.tile([0, 2, -2, 3, 4, 8], 500):
        study = Scores(gap, of_examples=0.2).study(rng)
        verdict, seeds = automatically(study, rule)
        used.append(seeds / MOST_SEEDS)
        same.append(verdict == at(study, MOST_SEEDS).judged(rule._replace(one_look=True))[0])
    _row("Trials used; verdicts the same", [np.mean(used), np.mean(same)])
    _row(
        "The same, where there is a gap",
        [np.mean(np.reshape(each, (-1, 6))[:, 1:]) for each in (used, same)],
    )


def forecasts():
    rng, rule = np.random.default_rng(0), Rule()
    ratios, in_time, outcomes = [], [], Counter()
    for gap in np.tile([1, 1.5, 2, 3], 500):
        study = Scores(gap, of_examples=0.2).study(rng, 100)
        if not (now := at(study, 5)).judged(rule)[0].is_decided:
            more, examples = now.needs(rule)
            if more and not examples:
                taken = next(
                    (n for n in range(6, 101) if at(study, n).judged(rule)[0].is_decided), 101
                )
                ratios.append(taken / (5 + more))
                in_time.append(taken <= 5 + more)
    print("Seeds taken over seeds forecast, quartiles:", np.percentile(ratios, [25, 50, 75]))
    _row("Settled within the forecast", [np.mean(in_time)])
    for gap in np.tile([2, 3, 4], 700):
        study = Scores(gap, of_examples=3).study(rng, 100)
        if not (now := at(study, 5)).judged(rule)[0].is_decided:
            more, examples = now.needs(rule)
            if not more and examples:
                outcomes["limited"] += 1
                outcomes["wrongly"] += at(study, 100).judged(rule)[0].is_decided
                larger = Scores(gap, of_examples=3 * np.sqrt(400 / examples)).study(rng)
                outcomes["enough"] += first_of(larger, rule, DIFFERENT)[0] is not None
    shares = [outcomes[name] / outcomes["limited"] for name in ("wrongly", "enough")]
    _row("Settled by 100 seeds after all; settled by the examples forecast", shares)


def choice():
    """Test only the value that dev chooses, of four, where a lucky seed is lucky on dev too."""
    rng, counts = np.random.default_rng(0), np.zeros(2)
    for _ in range(repeats := 3000):
        baseline, *candidates = (Scores().study(rng)[0] for _ in range(5))
        on_dev = [[each.value + rng.normal(0, 0.5) for each in side] for side in candidates]
        chosen = [
            (n, candidates[np.argmax(np.sum(on_dev, 1, where=np.arange(MOST_SEEDS) < n))])
            for n in range(3, 21)
        ]
        tests = [at([baseline, side], n) for n, side in chosen]
        rules = Rule(), Rule(candidates=4)
        counts += [any(test.judged(rule)[0] in DIFFERENT for test in tests) for rule in rules]
    _row("The chosen value: uncorrected; corrected for four", counts / repeats)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["errors", "power", "forecasts", "auto", "choice"]:
        globals()[part]()
