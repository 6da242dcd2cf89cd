"""Choosing λ. Nothing here reads a metric of the test set."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orchestrator.comparison.design import LAMBDA, Design, Group, values_of
from orchestrator.comparison.evidence import Evidence
from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.verdicts import Comparison, Comparisons, Verdict
from orchestrator.summary import Summary
from orchestrator.workspace.records import Cell

DEV_F1 = Metric.named("dev.macro_f1")
DEV_LOSS = Metric.named("dev.rationale_loss.maw")


@dataclass(frozen=True)
class Choice:
    group: Group
    chosen: Cell
    criterion: Metric
    on_f1: list[Comparison]  # each λ against the smallest
    is_final: bool  # whether every trial has been scored

    def verdict(self, cell: Cell) -> Verdict | None:
        return next((each.verdict for each in self.on_f1 if each.candidate is cell), None)

    def record(self) -> dict[str, Any]:
        return {
            "cell": self.group.others,
            "chosen": self.group.own(self.chosen),
            "criterion": self.criterion.name,
            "final": self.is_final,
        }


def choose_lambda(summary: Summary, evidence: Evidence) -> Iterator[Choice]:
    """In each cell of the other axes: the lowest held-out Ω whose dev F1 is not clearly worse."""
    run = summary.run
    if LAMBDA not in run.axes or len(values := values_of(run, LAMBDA)) < 2:
        return
    design = Design.of(run, LAMBDA, "0" if 0 in values else None)
    on_dev = Comparisons.of(summary, evidence, design, [DEV_F1])
    for group in design.groups:
        on_f1 = [each for each in on_dev if each.group is group]
        ruled_out = [each.candidate for each in on_f1 if each.verdict == Verdict.WORSE]
        cells = sorted(group.cells, key=lambda cell: cell.values[LAMBDA])  # ties go to the smaller
        for criterion, sign in ((DEV_LOSS, 1), (DEV_F1, -1)):
            spreads = [(summary.spread(c, criterion.name), c) for c in cells if c not in ruled_out]
            if scored := [(sign * spread.mean, cell) for spread, cell in spreads if spread]:
                chosen = min(scored, key=lambda each: each[0])[1]
                final = all(len(summary.values(c, DEV_F1.name)) == len(c.keys) for c in cells)
                yield Choice(group, chosen, criterion, on_f1, final)
                break
