"""Test attribution methods against one another and against chance, within the same trials."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from statistics import fmean
from typing import Any, Self

from orchestrator.comparison.design import Filters, distinct_cells
from orchestrator.comparison.metrics import Metric, usable_values
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.significance import Verdict
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Outcome, rule_for, seeds_of, side_record
from orchestrator.workspace.records import Cell, SweepRun
from workloads.errors import InputError, unknown
from workloads.registry import Better

BY_METHOD = "method"


@dataclass(frozen=True, kw_only=True)
class MethodComparison(Outcome):
    """A test of one method, whose metric is `metric`, against another in the same trials."""

    baseline: Metric


@dataclass(frozen=True)
class Ranking:
    """The methods of one setting on one family of metrics, the best first."""

    cell: Cell
    family: str  # as --metric takes it
    metrics: list[Metric]
    tests: list[MethodComparison]

    @classmethod
    def of(
        cls,
        summary: Summary,
        reader: TableReader,
        cell: Cell,
        metrics: Sequence[Metric],
        baseline: str | None,
    ) -> Self | None:
        metrics = [each for each in metrics if summary.values(cell, each.name)]
        pairs = [pair for pair in combinations(metrics, 2) if not pair[0].is_control]
        if not pairs:
            return None
        # Every pair counts, so that choosing a baseline changes no verdict.
        rule = rule_for(metrics[0], len(pairs))
        if baseline:
            pairs = [(b, a) if a.method == baseline else (a, b) for a, b in pairs]
            pairs = [pair for pair in pairs if pair[1].method == baseline]
        # A given model that fails on this data is a good reason for an audit.
        trained = not summary.trials(cell)[0].trial.entry.given
        seeds = {m: seeds_of(summary, reader, cell, m, learnt_only=trained) for m in metrics}
        tests = [
            MethodComparison.of(summary, new, rule, [cell], seeds[old], seeds[new], baseline=old)
            for new, old in pairs
        ]

        def mean(metric: Metric) -> float:
            values = usable_values(summary, cell, metric) or summary.values(cell, metric.name)
            return fmean(values.values())

        ranked = sorted(metrics, key=mean, reverse=rule.higher_is_better)
        return cls(cell, _family_of(metrics[0]), ranked, tests)

    def test_of(self, first: Metric, second: Metric) -> MethodComparison | None:
        return next((e for e in self.tests if {e.metric, e.baseline} == {first, second}), None)

    def beats(self, first: Metric, second: Metric) -> bool:
        if not (test := self.test_of(first, second)):
            return False
        return test.verdict == (Verdict.BETTER if test.metric == first else Verdict.WORSE)

    def records(self, summary: Summary) -> Iterator[dict[str, Any]]:
        for each in self.tests:
            yield {
                "metric": self.family,
                "better": each.metric.kind.better,
                "cell": self.cell.values,
                "baseline": each.baseline.method,
                "candidate": each.metric.method,
                **each.record(),
                "seeds_planned": self.cell.seeds,
                "role": "explored",
                **side_record("baseline", summary.values(self.cell, each.baseline.name)),
                **side_record("candidate", summary.values(self.cell, each.metric.name)),
            }


def rank_methods(
    summary: Summary,
    reader: TableReader,
    families: Sequence[str] = (),
    baseline: str | None = None,
    better: Better | None = None,
    only: Filters | None = None,
) -> list[Ranking]:
    """Rank the methods of each setting, by default on every family of headline metrics."""
    names = list(chain(*summary.headlines().values()))
    if families:
        names += summary.recorded_metrics()
    by_family = _by_family(summary.run, dict.fromkeys(names), better)
    for family in families:
        if family not in by_family:
            whole = (name for name, own in by_family.items() if not own[0].slice)
            raise InputError(f"with --by method, {unknown('family of metrics', family, whole)}")
    chosen = [by_family[family] for family in families or by_family]
    if baseline and baseline not in (known := {str(m.method) for m in chain(*chosen)}):
        raise InputError(f"--baseline: {unknown('method', baseline, known)}")
    rankings = (
        Ranking.of(summary, reader, cell, metrics, baseline)
        for cell in distinct_cells(summary.run, only or {})
        for metrics in chosen
    )
    return [each for each in rankings if each and each.tests]


def _by_family(
    run: SweepRun, names: Iterable[str], better: Better | None
) -> dict[str, list[Metric]]:
    """Group the metrics on which methods can be ranked, with each family's controls last."""
    by_family = defaultdict(list)
    for metric in (Metric.of(run, name, better) for name in names):
        is_of_a_method = metric.method in run.catalog.methods and metric.kind.about != "predictions"
        if is_of_a_method and metric.kind.better:
            by_family[_family_of(metric)].append(metric)
    return {name: sorted(own, key=lambda m: m.is_control) for name, own in by_family.items()}


def _family_of(metric: Metric) -> str:
    """Return the metric's name without its method, as in `auc_tp` or `auc_tp.wrong`."""
    return metric.name.removesuffix(f".{metric.method}")
