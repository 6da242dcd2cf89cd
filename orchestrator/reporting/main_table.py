"""The table for the paper: a row for each setting, and a column for each metric that matters."""

from orchestrator.comparison.design import Group, common_values
from orchestrator.comparison.metrics import Metric, first_of_each_kind, values_by_seed
from orchestrator.comparison.significance import Verdict
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.table import Column, Entry, Row, Table
from orchestrator.reporting.verdicts import (
    MARKS,
    format_for,
    general_notes,
    marks_of,
    notes_on_marks,
)
from orchestrator.workspace.records import Cell

_MOST_UNASKED = 3  # metrics; as many as fit a terminal
_OTHER_MARKS = {
    Verdict.EQUIVALENT: ("=", "Equivalent, within the question's margin."),
    Verdict.NO_WORSE: ("§", "No worse, within the question's margin."),
    Verdict.TOO_FEW: ("?", "Too few seeds for a verdict."),
}


def main_table(answer: Answer) -> Table | None:
    """Tabulate the metrics that were asked for, or the question's, or the first of each kind."""
    comparisons = answer.comparisons
    summary, groups = comparisons.summary, comparisons.design.groups
    labels = answer.labels
    if not (metrics := _metrics(answer)):
        return None
    tests = {(id(e.candidate), metric): e for metric in metrics for e in comparisons.tables[metric]}
    marks = MARKS | {verdict: mark for verdict, (mark, _) in _OTHER_MARKS.items()}
    formats = {metric: format_for(summary, [metric]) for metric in metrics}
    common = common_values([group.others for group in groups])

    def axes_of(group: Group, cell: Cell) -> dict[str, object]:
        return {k: v for k, v in (group.others | cell.values).items() if k not in common}

    def row(group: Group, cell: Cell) -> Row:
        figures = []
        for metric, fmt in formats.items():
            test = tests.get((id(cell), metric))
            mark = marks_of(summary, cell, marks.get(test.verdict, "") if test else "")
            is_better = bool(test and test.verdict == Verdict.BETTER)
            figures.append(fmt.spread(values_by_seed(summary, cell, metric), mark, is_better))
        setting = labels.entries(axes_of(group, cell))
        if any(each.chosen is cell for each in answer.choices):
            setting[-1] = Entry(f"{setting[-1].text} (chosen)", setting[-1].fields)
        seeds = Entry.seeds(max(len(each.trials) for each in figures), cell.seeds)
        return [*setting, seeds, *figures]

    columns = [*labels.columns(axes_of(groups[0], groups[0].cells[0])), Column("seeds", "Seeds")]
    columns += [Column(m.name, f"{m.title}{m.arrow}{fmt.unit}") for m, fmt in formats.items()]
    verdicts = {test.verdict for test in tests.values()}
    notes = notes_on_marks(list(tests.values()), labels)
    notes |= dict(each for verdict, each in _OTHER_MARKS.items() if verdict in verdicts)
    notes |= general_notes(summary, comparisons.design.cells, metrics)
    table = Table(
        "main results",
        f"Results{labels.on_the_data}{labels.in_brackets(common)}: mean ± SD over seeds.",
        columns,
        [[row(group, cell) for cell in group.cells] for group in groups],
        len(groups[0].others) - len(common),
        notes,
    )
    unclear = "A candidate with no verdict's mark has no clear difference from its baseline."
    return table.noting([unclear]) if Verdict.UNCLEAR in verdicts else table


def _metrics(answer: Answer) -> list[Metric]:
    tested, question = list(answer.comparisons.tables), answer.comparisons.summary.run.question
    if answer.has_own_metrics:
        return tested
    asked = [each for each in tested if question and each.name in question.metrics]
    return asked or first_of_each_kind(tested)[:_MOST_UNASKED]
