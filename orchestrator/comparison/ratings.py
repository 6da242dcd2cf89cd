"""The statistics of a rating study. Each item's raters are averaged, so items weigh equally."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import StatisticsError, correlation, fmean, stdev
from typing import Any, NamedTuple, Self

from scipy import stats

from orchestrator.workspace.studies import Item, RatedStudy, Study
from workloads.humans.quality import krippendorff_alpha
from workloads.humans.questions import FORMS, NEITHER_IS_BETTER, YES

Answered = Sequence[tuple[Item, dict[str, int]]]  # each answered item, with its answers by rater
_FEWEST_PAIRS = 3


class Difference(NamedTuple):
    """The second trial's mean score minus the first's, over the examples rated under both."""

    mean: float
    interval: tuple[float, float] | None = None
    p: float | None = None


@dataclass(frozen=True)
class Outcome:
    """The statistics of one question."""

    means: list[float | None]  # for each trial
    difference: Difference | None
    alpha: float | None
    correlations: dict[str, tuple[float | None, int]]  # r with √Ω and its items, by method
    items: int  # how many have an answer
    pairs: int | None  # how many examples the means are over, if two trials are compared

    @classmethod
    def of(cls, study: Study, answered: Answered) -> Self:
        paired = len(study.keys) == 2 and study.kind != "errors"
        scores = _scores(study, answered, paired=paired)
        methods = dict.fromkeys(method for item, _ in answered for method in item.omega)
        # Flip the answers where the models were swapped, so that a preference names a model.
        units = [
            [2 * NEITHER_IS_BETTER - a if item.trials == (1, 0) else a for a in own.values()]
            for item, own in answered
        ]
        return cls(
            means=[fmean(own.values()) if own else None for own in scores],
            difference=_difference(*scores) if paired else None,
            alpha=krippendorff_alpha(units, ordinal=study.kind != "errors"),
            correlations={name: _correlation(answered, name) for name in methods},
            items=len(answered),
            pairs=len(scores[0]) if paired else None,
        )


@dataclass(frozen=True)
class Results:
    study: Study
    raters: list[str]
    outcomes: dict[str, Outcome]  # by question
    counted_as_one: list[list[str]]  # groups of raters whose answers are identical

    @classmethod
    def of(cls, rated: RatedStudy) -> Self:
        def answered(question: str) -> Iterator[tuple[Item, dict[str, int]]]:
            for number, item in enumerate(rated.study.items, start=1):
                given = {e.person: e.answers.get(number, {}).get(question) for e in rated.ratings}
                if answers := {rater: answer for rater, answer in given.items() if answer}:
                    yield item, answers

        names = [question.name for question in FORMS[rated.study.kind].questions]
        outcomes = {name: Outcome.of(rated.study, list(answered(name))) for name in names}
        copies = [[each.rater for each in own] for own in rated.raters if len(own) > 1]
        return cls(rated.study, [each.rater for each in rated.ratings], outcomes, copies)

    def metrics(self) -> dict[str, float]:
        found: dict[str, float | None] = {"raters": len(self.raters)}
        for name, outcome in self.outcomes.items():
            found |= {f"{name}.trial_{n}": mean for n, mean in enumerate(outcome.means, start=1)}
            found |= {f"{name}.alpha": outcome.alpha, f"{name}.items": outcome.items}
            found[f"{name}.pairs"] = outcome.pairs
            found |= {f"{name}.r.{method}": r for method, (r, _) in outcome.correlations.items()}
            if difference := outcome.difference:
                low, high = difference.interval or (None, None)
                found[f"{name}.difference"] = difference.mean
                found[f"{name}.difference.low"] = low
                found[f"{name}.difference.high"] = high
                found[f"{name}.difference.p"] = difference.p
        return {f"ratings.{name}": value for name, value in found.items() if value is not None}

    def document(self) -> dict[str, Any]:
        study = self.study
        return {
            "study": study.id,
            "kind": study.kind,
            "method": study.method,
            "trials": list(study.keys),
            "items": len(study.items),
            "raters": self.raters,
            "counted_as_one": self.counted_as_one,
            "metrics": self.metrics(),
        }


def _scores(study: Study, answered: Answered, *, paired: bool) -> list[dict[str, float]]:
    """Return each trial's mean score by example.

    Paired trials count an answer only if its rater rated that example under both. Otherwise an
    easy example, or a lenient rater, would favour the trial that happened to be rated.
    """
    given: list[dict[tuple[str, str], float]] = [{} for _ in study.keys]
    for item, answers in answered:
        for shown_at, trial in enumerate(item.trials):
            for rater, answer in answers.items():
                given[trial][item.example, rater] = _score(study, answer, shown_at)
    scores = []
    for own in given:
        by_example = defaultdict(list)
        for (example, rater), score in own.items():
            if not paired or all((example, rater) in each for each in given):
                by_example[example].append(score)
        scores.append({example: fmean(each) for example, each in by_example.items()})
    return scores


def _score(study: Study, answer: int, shown_at: int) -> float:
    """Return what an answer gives to the model that was shown first (0) or second (1)."""
    if study.kind == "preference":  # from 0 to 1, where `neither` is 0.5
        return 0.5 + (answer - NEITHER_IS_BETTER) * (shown_at - 0.5)
    if study.kind == "quality":  # from 0 to 2
        return (answer - 1) / 2
    return float(answer == YES)  # whether there is a fault


def _difference(first: Mapping[str, float], second: Mapping[str, float]) -> Difference | None:
    """Run a paired t-test. There is no interval or p if all the differences are equal."""
    gaps = [second[example] - score for example, score in first.items()]
    if len(gaps) < _FEWEST_PAIRS or stdev(gaps) < 1e-12:
        return Difference(fmean(gaps)) if gaps else None
    test = stats.ttest_1samp(gaps, 0)
    low, high = test.confidence_interval()
    return Difference(fmean(gaps), (float(low), float(high)), float(test.pvalue))


def _correlation(answered: Answered, method: str) -> tuple[float | None, int]:
    """Return Pearson's r between the items' √Ω and their mean ratings, and the number of items."""
    losses = [math.sqrt(item.omega[method]) for item, _ in answered if method in item.omega]
    ratings = [fmean(answers.values()) for item, answers in answered if method in item.omega]
    if len(losses) < _FEWEST_PAIRS:
        return None, len(losses)
    try:
        return correlation(losses, ratings), len(losses)
    except StatisticsError:  # every rating is the same
        return None, len(losses)
