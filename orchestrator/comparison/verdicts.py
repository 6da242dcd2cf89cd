"""Test each setting against its baseline on each metric, and give a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain
from statistics import fmean
from typing import Any, Self

from orchestrator.comparison.bootstrap import ALPHA, FEWEST_SEEDS, Difference, holm
from orchestrator.comparison.design import Design, Group
from orchestrator.comparison.metrics import Metric, usable_values
from orchestrator.comparison.samples import TableReader, TrialMetric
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
    not_learnt: int = 0  # how many of the two settings' trials have not learnt
    none_learnt: bool = False  # if so, neither setting's predictions count as better

    @property
    def difference(self) -> float | None:
        return fmean(self.by_seed.values()) if self.by_seed else None

    @property
    def verdict(self) -> Verdict:
        if self.p is None or self.difference is None:
            return Verdict.TOO_FEW
        if self.p >= ALPHA or self.none_learnt:
            return Verdict.UNCLEAR
        rose, should_rise = self.difference > self.null, self.metric.kind.better == Better.HIGHER
        return Verdict.BETTER if rose == should_rise else Verdict.WORSE


@dataclass(frozen=True)
class Comparisons:
    summary: Summary
    design: Design
    tables: dict[Metric, list[Comparison]]  # each p is corrected within its table
    incomparable: list[tuple[Metric, Cell]]  # measured on other examples than their baseline

    @classmethod
    def of(
        cls, summary: Summary, reader: TableReader, design: Design, metrics: Sequence[Metric]
    ) -> Self:
        tables: dict[Metric, list[Comparison]] = {metric: [] for metric in metrics}
        incomparable = []
        for group in design.groups:  # outermost, so that each trial's files are read once
            for metric in metrics:
                for cell, found in against_baseline(summary, reader, group, metric):
                    if found:
                        tables[metric].append(found)
                    else:
                        incomparable.append((metric, cell))
        kept = {metric: corrected(table) for metric, table in tables.items() if table}
        return cls(summary, design, kept, incomparable)

    def __iter__(self) -> Iterator[Comparison]:
        return (each for table in self.tables.values() for each in table)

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
    summary: Summary, reader: TableReader, group: Group, metric: Metric, null: float = 0
) -> Iterator[tuple[Cell, Comparison | None]]:
    """Yield each candidate's uncorrected test, or None if it was measured on other examples."""

    def by_seed(cell: Cell) -> dict[int, TrialMetric]:
        states = (summary.states[key] for key in usable_values(summary, cell, metric))
        return {state.config["seed"]: reader.resample(state, metric) for state in states}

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
            found = replace(found, not_learnt=len(not_learnt), none_learnt=void)
        if len(pairs) >= FEWEST_SEEDS:
            test = Difference.of([a.draws for a, _ in pairs], [b.draws for _, b in pairs])
            found = replace(found, interval=test.interval, p=test.p(null))
        yield cell, found


def corrected(table: Sequence[Comparison]) -> list[Comparison]:
    ps = iter(holm([each.p for each in table if each.p is not None]))
    return [each if each.p is None else replace(each, p=next(ps)) for each in table]


def _will_never_have(summary: Summary, cell: Cell, metric: Metric) -> bool:
    """Return whether complete trials lack the metric, such as zero-shot F1 without such topics."""
    states = summary.trials(cell)
    return any(s.complete for s in states) and not any(metric.name in s.metrics for s in states)
