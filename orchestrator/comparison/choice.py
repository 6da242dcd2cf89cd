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
    def edge(self) -> str | None:
        """`largest` or `smallest`, if a better λ may lie beyond the one that was chosen."""
        tried, chosen = (
            [cell.values[LAMBDA] for cell in self.group.cells],
            self.chosen.values[LAMBDA],
        )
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
    run, dev_f1 = summary.run, Metric.of(summary.run, DEV_F1)
    if LAMBDA not in run.axes or len(values_of(run, LAMBDA)) < 2:
        return
    if any(entry.config.get("data.shortcut") for entry in run.trials):
        return  # dev has planted rows too, and so would favour the model that uses them
    for group in (each for each in Design.against_least_lambda(run).groups if len(each.cells) > 1):
        tests = against_baseline(summary, reader, group, dev_f1, null=0)
        on_f1 = [found for _, found in tests if found]
        cells = group.cells
        # As soon as any λ can be tested, those with too few seeds for a test are left out.
        if group.baseline and any(each.verdict != Verdict.TOO_FEW for each in on_f1):
            passed = (each for each in on_f1 if each.verdict in (Verdict.BETTER, Verdict.UNCLEAR))
            cells = [group.baseline, *(each.candidate for each in passed)]
        cells = [
            cell
            for cell in sorted(cells, key=lambda cell: cell.values[LAMBDA])
            if 2 * len(summary.not_learnt(cell.keys))
            < len(summary.values(cell, DEV_F1)) * cell.folds
        ]
        final = all(len(summary.values(c, DEV_F1)) == c.seeds for c in group.cells)
        strongest = max(group.cells, key=lambda cell: cell.values[LAMBDA])
        loss = Metric.of(run, held_out_loss(summary.trials(strongest)[0].config))
        for criterion, sign in ((loss, 1), (dev_f1, -1)):
            samples = [(usable_values(summary, cell, criterion).values(), cell) for cell in cells]
            if scored := [(sign * fmean(values), cell) for values, cell in samples if values]:
                chosen = min(scored, key=lambda each: each[0])[1]  # ties go to the smaller λ
                yield Choice(group, chosen, criterion, on_f1, final, bool(run.searches))
                break
