"""Each setting against its baseline, on each metric, with a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain
from statistics import fmean
from typing import Any, Self

from orchestrator.comparison.bootstrap import ALPHA, FEWEST_SEEDS, Difference, holm
from orchestrator.comparison.design import Design, Group
from orchestrator.comparison.evidence import Evidence, Measured
from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.summary import Spread, Summary
from orchestrator.workspace.records import Cell
from workloads.registry import Better


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "no clear difference"
    TOO_FEW = "too few seeds"


@dataclass(frozen=True)
class Comparison:
    metric: Metric
    group: Group
    baseline: Cell
    candidate: Cell
    by_seed: dict[tuple[str, str], float]  # the difference, by the keys of each pair of trials
    interval: tuple[float, float] | None = None
    p: float | None = None
    null: float = 0  # the difference that p tests against
    not_learnt: int = 0  # of the two settings' trials
    is_void: bool = False  # whether none has learnt, so that one is no better than another

    @property
    def difference(self) -> float | None:
        return fmean(self.by_seed.values()) if self.by_seed else None

    @property
    def verdict(self) -> Verdict:
        if self.p is None or self.difference is None:
            return Verdict.TOO_FEW
        if self.p >= ALPHA or self.is_void:
            return Verdict.UNCLEAR
        rose, should_rise = self.difference > self.null, self.metric.kind.better == Better.HIGHER
        return Verdict.BETTER if rose == should_rise else Verdict.WORSE


@dataclass(frozen=True)
class Comparisons:
    summary: Summary
    design: Design
    tables: dict[Metric, list[Comparison]]  # each p is corrected within its table
    unlike: list[tuple[Metric, Cell]]  # measured on other examples than their baseline was

    @classmethod
    def of(
        cls, summary: Summary, evidence: Evidence, design: Design, metrics: Sequence[Metric]
    ) -> Self:
        tables: dict[Metric, list[Comparison]] = {metric: [] for metric in metrics}
        unlike = []
        for group in design.groups:  # outermost, so that each trial's files are read once
            for metric in metrics:
                for cell, found in against_baseline(summary, evidence, group, metric):
                    if found:
                        tables[metric].append(found)
                    else:
                        unlike.append((metric, cell))
        kept = {metric: corrected(table) for metric, table in tables.items() if table}
        return cls(summary, design, kept, unlike)

    def __iter__(self) -> Iterator[Comparison]:
        return (each for table in self.tables.values() for each in table)

    def about(self, candidate: Cell) -> list[Comparison]:
        return [each for each in self if each.candidate is candidate]

    def records(self) -> list[dict[str, Any]]:
        return [self._record(each) for each in self]

    def _record(self, each: Comparison) -> dict[str, Any]:
        sides = {"baseline": each.baseline, "candidate": each.candidate}
        record = {
            "metric": each.metric.name,
            "better": each.metric.kind.better,
            "cell": each.group.others,
            **{side: cell.values[self.design.by] for side, cell in sides.items()},
            "seeds": len(each.by_seed),
            "seeds_planned": len(each.candidate.keys),
            "difference": each.difference,
            "interval": each.interval,
            "p": each.p,
            "verdict": each.verdict,
            "not_learnt": each.not_learnt,
            "majority": self.summary.majority_of(each.baseline, each.metric.name),
        }
        for side, cell in sides.items():
            values = self.summary.values(cell, each.metric.name)
            mean, sd, _ = Spread.of(values.values()) or (None, None, 0)
            record |= {f"{side}_mean": mean, f"{side}_sd": sd, f"{side}_trials": list(values)}
            record[f"{side}_settings"] = each.group.own(cell)
        return record


def against_baseline(
    summary: Summary, evidence: Evidence, group: Group, metric: Metric, null: float = 0
) -> Iterator[tuple[Cell, Comparison | None]]:
    """With no correction. None for a setting that was measured on other examples."""

    def by_seed(cell: Cell) -> dict[int, Measured]:
        """The explanations of a model that has not learnt explain nothing."""
        left_out = summary.not_learnt(cell.keys) if metric.is_of_explanations else ()
        usable = (state for state in summary.trials(cell) if state.trial.key not in left_out)
        done = (state for state in usable if metric.name in state.metrics)
        return {state.config["seed"]: evidence.measured(state, metric) for state in done}

    if not group.baseline or _will_never_have(summary, group.baseline, metric):
        return
    old = by_seed(group.baseline)
    for cell in group.candidates:
        if cell.keys == group.baseline.keys or _will_never_have(summary, cell, metric):
            continue
        new = by_seed(cell)
        if len({each.examples for each in [*old.values(), *new.values()]}) > 1:
            yield cell, None
            continue
        pairs = [(old[seed], new[seed]) for seed in sorted(old.keys() & new.keys())]
        gaps = {(a.trial, b.trial): b.draws.value - a.draws.value for a, b in pairs}
        found = Comparison(metric, group, group.baseline, cell, gaps, null=null)
        if not_learnt := summary.not_learnt([*group.baseline.keys, *cell.keys]):
            void = metric.kind.about == "predictions" and set(not_learnt).issuperset(chain(*gaps))
            found = replace(found, not_learnt=len(not_learnt), is_void=void)
        if len(pairs) >= FEWEST_SEEDS:
            test = Difference.of([a.draws for a, _ in pairs], [b.draws for _, b in pairs])
            found = replace(found, interval=test.interval, p=test.p(null))
        yield cell, found


def corrected(table: Sequence[Comparison]) -> list[Comparison]:
    ps = iter(holm([each.p for each in table if each.p is not None]))
    return [each if each.p is None else replace(each, p=next(ps)) for each in table]


def _will_never_have(summary: Summary, cell: Cell, metric: Metric) -> bool:
    """As a data set without zero-shot topics has no F1 on them."""
    states = summary.trials(cell)
    return any(s.complete for s in states) and not any(metric.name in s.metrics for s in states)
