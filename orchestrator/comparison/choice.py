"""Choosing λ. Nothing here reads a metric of the test set."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orchestrator.comparison.design import LAMBDA, Group, against_least_lambda, values_of
from orchestrator.comparison.evidence import Evidence
from orchestrator.comparison.metrics import DEV_F1, Metric
from orchestrator.comparison.summary import Spread, Summary
from orchestrator.comparison.verdicts import Comparison, Verdict, against_baseline, corrected
from orchestrator.workspace.records import Cell


@dataclass(frozen=True)
class Choice:
    group: Group
    chosen: Cell
    criterion: Metric
    on_f1: list[Comparison]  # each λ against the smallest
    is_final: bool  # whether every trial has been scored

    @property
    def on_rationales(self) -> bool:
        return self.criterion.name != DEV_F1

    def test_of(self, cell: Cell) -> Comparison | None:
        return next((each for each in self.on_f1 if each.candidate is cell), None)

    def verdict(self, cell: Cell) -> Verdict | None:
        return test.verdict if (test := self.test_of(cell)) else None

    def record(self) -> dict[str, Any]:
        return {
            "cell": self.group.others,
            "chosen": self.group.own(self.chosen),
            "criterion": self.criterion.name,
            "final": self.is_final,
        }


def choose_lambda(summary: Summary, evidence: Evidence) -> Iterator[Choice]:
    """In each cell of the other axes: the lowest held-out Ω whose dev F1 is not clearly worse."""
    run, dev_f1 = summary.run, Metric.of(summary.run, DEV_F1)
    if LAMBDA not in run.axes or len(values_of(run, LAMBDA)) < 2:
        return
    for group in (each for each in against_least_lambda(run).groups if len(each.cells) > 1):
        tests = against_baseline(summary, evidence, group, dev_f1)
        on_f1 = corrected([found for _, found in tests if found])
        learnt = (cell for cell in _eligible(group, on_f1) if _mostly_learnt(summary, cell))
        cells = sorted(learnt, key=lambda cell: cell.values[LAMBDA])
        final = all(len(summary.values(c, DEV_F1)) == len(c.keys) for c in group.cells)
        for criterion, sign in ((_held_out_loss(summary, group), 1), (dev_f1, -1)):
            spreads = [(_spread(summary, cell, criterion), cell) for cell in cells]
            if scored := [(sign * spread.mean, cell) for spread, cell in spreads if spread]:
                chosen = min(scored, key=lambda each: each[0])[1]  # ties go to the smaller λ
                yield Choice(group, chosen, criterion, on_f1, final)
                break


def _mostly_learnt(summary: Summary, cell: Cell) -> bool:
    return 2 * len(summary.not_learnt(cell.keys)) < len(summary.values(cell, DEV_F1))


def _spread(summary: Summary, cell: Cell, metric: Metric) -> Spread | None:
    left_out = summary.not_learnt(cell.keys) if metric.is_of_explanations else ()
    values = summary.values(cell, metric.name)
    return Spread.of([value for key, value in values.items() if key not in left_out])


def _held_out_loss(summary: Summary, group: Group) -> Metric:
    """Of the method that the group's prior trains on."""
    strongest = max(group.cells, key=lambda cell: cell.values[LAMBDA])
    method = summary.trials(strongest)[0].config["prior.attribution"]
    return Metric.of(summary.run, f"dev.rationale_loss.{method}")


def _eligible(group: Group, on_f1: list[Comparison]) -> list[Cell]:
    """Once any value can be tested, one that has too few seeds has to wait."""
    if not group.baseline or all(each.verdict == Verdict.TOO_FEW for each in on_f1):
        return group.cells
    passed = (each for each in on_f1 if each.verdict in (Verdict.BETTER, Verdict.UNCLEAR))
    return [group.baseline, *(each.candidate for each in passed)]
