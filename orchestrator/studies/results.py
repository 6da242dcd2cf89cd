"""What a study's ratings come to. An item's raters are averaged first, so all items weigh alike."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import StatisticsError, correlation, fmean, stdev
from typing import Any, NamedTuple, Self

from scipy import stats

from orchestrator.workspace.studies import Item, RatedStudy, Study
from workloads.humans.agreement import krippendorff_alpha
from workloads.humans.questions import FORMS, NEITHER_IS_BETTER, YES, Kind

Answered = Sequence[tuple[Item, list[int]]]
_FEWEST_PAIRS = 3


class Difference(NamedTuple):
    """The second trial's score less the first's, over the examples that both were rated on."""

    mean: float
    interval: tuple[float, float] | None = None
    p: float | None = None


class Correlation(NamedTuple):
    r: float | None
    items: int


@dataclass(frozen=True)
class Outcome:
    """Of one question."""

    means: list[float | None]  # for each trial
    difference: Difference | None
    alpha: float | None
    correlations: dict[str, Correlation]  # with √Ω, by attribution method
    items: int  # that somebody answered

    @classmethod
    def of(cls, study: Study, answered: Answered) -> Self:
        scores: list[dict[str, float]] = [{} for _ in study.keys]
        for item, answers in answered:
            for shown_at, trial in enumerate(item.trials):
                scores[trial][item.example] = fmean(
                    _score(study.kind, a, shown_at) for a in answers
                )
        methods = dict.fromkeys(method for item, _ in answered for method in item.omega)
        # A preference is for a model, whichever side it was shown on.
        units = [
            [2 * NEITHER_IS_BETTER - answer for answer in own] if item.trials == (1, 0) else own
            for item, own in answered
        ]
        return cls(
            means=[fmean(own.values()) if own else None for own in scores],
            difference=_difference(*scores)
            if len(scores) == 2 and study.kind != "errors"
            else None,
            alpha=krippendorff_alpha(units, ordinal=study.kind != "errors"),
            correlations={name: _correlation(answered, name) for name in methods},
            items=len(answered),
        )


@dataclass(frozen=True)
class Results:
    study: Study
    raters: list[str]
    outcomes: dict[str, Outcome]  # by question

    @classmethod
    def of(cls, rated: RatedStudy) -> Self:
        def answered(question: str) -> Iterator[tuple[Item, list[int]]]:
            for number, item in enumerate(rated.study.items, start=1):
                given = (each.answers.get(number, {}).get(question) for each in rated.ratings)
                if answers := [answer for answer in given if answer]:
                    yield item, answers

        names = [question.name for question in FORMS[rated.study.kind].questions]
        outcomes = {name: Outcome.of(rated.study, list(answered(name))) for name in names}
        return cls(rated.study, [each.rater for each in rated.ratings], outcomes)

    def metrics(self) -> dict[str, float]:
        found: dict[str, float | None] = {"raters": len(self.raters)}
        for name, outcome in self.outcomes.items():
            found |= {f"{name}.trial_{n}": mean for n, mean in enumerate(outcome.means, start=1)}
            found |= {f"{name}.alpha": outcome.alpha, f"{name}.items": outcome.items}
            found |= {f"{name}.r.{method}": r for method, (r, _) in outcome.correlations.items()}
            if outcome.difference:
                mean, interval, p = outcome.difference
                parts = (f"{name}.difference{end}" for end in ("", ".low", ".high", ".p"))
                found |= dict(zip(parts, (mean, *(interval or (None, None)), p), strict=True))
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
            "metrics": self.metrics(),
        }


def _score(kind: Kind, answer: int, shown_at: int) -> float:
    """From 0 to 2 for quality; a share otherwise, in which `neither` is half a win."""
    if kind == "preference":
        return 0.5 + (answer - NEITHER_IS_BETTER) * (shown_at - 0.5)
    return (answer - 1) / 2 if kind == "quality" else float(answer == YES)


def _difference(first: Mapping[str, float], second: Mapping[str, float]) -> Difference | None:
    """By a paired t-test, which gives no interval if every example differs alike."""
    gaps = [second[example] - score for example, score in first.items() if example in second]
    if len(gaps) < _FEWEST_PAIRS or stdev(gaps) < 1e-12:
        return Difference(fmean(gaps)) if gaps else None
    test = stats.ttest_1samp(gaps, 0)
    low, high = test.confidence_interval()
    return Difference(fmean(gaps), (float(low), float(high)), float(test.pvalue))


def _correlation(answered: Answered, method: str) -> Correlation:
    pairs = [(math.sqrt(i.omega[method]), fmean(each)) for i, each in answered if method in i.omega]
    try:
        r = correlation(*zip(*pairs, strict=True)) if len(pairs) >= _FEWEST_PAIRS else None
    except StatisticsError:  # every rating is the same
        r = None
    return Correlation(r, len(pairs))
