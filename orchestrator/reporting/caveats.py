"""Caveats to show beside scores: the majority baseline, leaks, and trials that did not learn."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from orchestrator.comparison.summary import Summary
from orchestrator.reporting.table import NumberFormat
from orchestrator.reporting.wording import counted
from orchestrator.workspace.records import Cell

if TYPE_CHECKING:  # `status` must not load the libraries that these import
    from orchestrator.comparison.metrics import Metric
    from orchestrator.reporting.labels import Labels

NOT_LEARNT = "‡"
SOME_NOT_LEARNT = "Includes trials that have not learnt, being no better than the majority baseline"


def on_learning(summary: Summary) -> Iterator[str]:
    if keys := summary.not_learnt(summary.run.keys_in_cells):
        names = sorted(summary.states[key].trial.entry.name for key in keys)
        yield (
            f"Not learnt, as no better on dev than the majority baseline or guessing: "
            f"{len(keys):,} of {counted(len(summary.run.keys_in_cells), 'trial')} "
            f"({'; '.join(names[:3])}{'; …' * (len(names) > 3)}). Such a trial is never chosen, "
            "and supports no verdict on explanations. Try more epochs, another learning rate or "
            "a smaller penalty."
        )


def marks_of(summary: Summary, cell: Cell, others: str = "") -> str:
    """Return a setting's footnote marks: `others`, and ‡ if any of its trials has not learnt."""
    return ",".join(filter(None, [others, NOT_LEARNT if summary.not_learnt(cell.keys) else ""]))


def general_notes(
    summary: Summary, labels: "Labels", cells: Sequence[Cell], metrics: Sequence["Metric"]
) -> dict[str, str]:
    """Return the footnotes, by mark, for a table of these settings and metrics."""
    baselines = []
    for metric in metrics:
        values = sorted(filter(None, {summary.majority_of(cell, metric.name) for cell in cells}))
        if values:
            baselines.append(f"{metric.title} {' or '.join(map(NumberFormat().number, values))}")
    general = [f"Majority baseline: {'; '.join(baselines)}."] * bool(baselines) + labels.leaks
    notes = {"": " ".join(general)} if general else {}
    if metrics and any(summary.not_learnt(cell.keys) for cell in cells):
        notes[NOT_LEARNT] = f"{SOME_NOT_LEARNT}."
    return notes
