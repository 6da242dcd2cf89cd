"""Choose λ on the dev set. Nothing here reads a test metric."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from orchestrator.comparison.design import LAMBDA, Design, Group, values_of
from orchestrator.comparison.metrics import DEV_F1, Metric, usable_values
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.significance import Verdict
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Comparison, against_baseline
from orchestrator.workspace.records import Cell


@dataclass(frozen=True)
class Choice:
    group: Group
    chosen: Cell
    criterion: Metric
    on_f1: list[Comparison]  # the dev F1 of each λ against that of the smallest
    is_final: bool  # whether every trial has been scored
    was_searched: bool  # if so, its group has only the best points of a range

    @property
    def on_rationales(self) -> bool:
        return self.criterion.name != DEV_F1

    @property
    def f1_was_tested(self) -> bool:
        return _any_tested(self.on_f1)

    @property
    def edge(self) -> str | None:
        """`largest` or `smallest`, if a better λ may lie beyond the one that was chosen."""
        tried, chosen = list(map(_lambda_of, self.group.cells)), _lambda_of(self.chosen)
        if self.was_searched or not chosen:
            return None
        return {max(tried): "largest", min(tried): "smallest"}.get(chosen)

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
            "edge": self.edge,
        }


def held_out_loss(config: dict[str, Any]) -> str:
    """Return the name of Ω on dev, for the method that a trial's prior trains."""
    return f"dev.rationale_loss.{config.get('prior.attribution')}"


def choose_lambda(summary: Summary, reader: TableReader) -> Iterator[Choice]:
    """In each group, choose the λ of lowest held-out Ω whose dev F1 is not clearly worse.

    Ω is that of the method which the prior trains. Without held-out rationales, dev F1 decides.
    A setting is eligible only if most of its trials have learnt.
    """
    run = summary.run
    if LAMBDA not in run.axes or len(values_of(run, LAMBDA)) < 2:
        return
    if any(entry.config.get("data.shortcut") for entry in run.trials):
        return  # dev has planted rows too, and so would favour the model that uses them
    for group in Design.against_least_lambda(run).groups:
        if len(group.cells) > 1 and (choice := _choose_in(group, summary, reader)):
            yield choice


def _choose_in(group: Group, summary: Summary, reader: TableReader) -> Choice | None:
    run = summary.run
    strongest = max(group.cells, key=_lambda_of)
    loss = Metric.of(run, held_out_loss(summary.trials(strongest)[0].config))
    dev_f1 = Metric.of(run, DEV_F1)

    on_f1 = [test for _, test in against_baseline(summary, reader, group, dev_f1, null=0) if test]
    cells = group.cells
    # As soon as any λ can be tested, those with too few seeds for a test are left out.
    if group.baseline and _any_tested(on_f1):
        passed = (each for each in on_f1 if each.verdict in (Verdict.BETTER, Verdict.UNCLEAR))
        cells = [group.baseline, *(each.candidate for each in passed)]
    # They are sorted so that a tie goes to the smaller λ.
    eligible = [cell for cell in sorted(cells, key=_lambda_of) if _mostly_learnt(summary, cell)]

    is_final = all(len(summary.values(cell, DEV_F1)) == cell.seeds for cell in group.cells)
    for criterion, best in ((loss, min), (dev_f1, max)):
        samples = ((cell, usable_values(summary, cell, criterion)) for cell in eligible)
        if means := [(cell, fmean(values.values())) for cell, values in samples if values]:
            chosen, _ = best(means, key=lambda each: each[1])
            return Choice(group, chosen, criterion, on_f1, is_final, bool(run.searches))
    return None


def _lambda_of(cell: Cell) -> float:
    return cell.values[LAMBDA]


def _any_tested(comparisons: list[Comparison]) -> bool:
    return any(each.verdict != Verdict.TOO_FEW for each in comparisons)


def _mostly_learnt(summary: Summary, cell: Cell) -> bool:
    scored = len(summary.values(cell, DEV_F1)) * cell.folds
    return len(summary.not_learnt(cell.keys)) < scored / 2
