"""Tables of each analysis's headline metrics, as mean ± SD over each setting's seeds."""

from collections import defaultdict
from collections.abc import Iterator

from orchestrator.comparison.design import Filters, Group, passes
from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Comparison
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.table import Column, Entry, Row, Table
from orchestrator.reporting.verdicts import (
    MARKS,
    format_for,
    general_notes,
    marks_of,
    notes_on_marks,
)
from orchestrator.reporting.wording import listed
from orchestrator.workspace.records import Cell, task_name

_MOST_COLUMNS = 4  # as many as fit across a page


def tables(summary: Summary, answer: Answer | None, only: Filters) -> Iterator[Table]:
    """Yield a table for each analysis or, if it has many metrics, for each of its families."""
    if not summary.run.cells:
        return
    everything = Group({}, None, [c for c in summary.run.cells if passes(c.values, only)])
    groups = answer.comparisons.design.groups if answer else [everything]
    tested = answer.comparisons.tables if answer else {}
    for analysis, names in summary.headlines().items():
        by_table = defaultdict(list)
        for metric in (Metric.of(summary.run, name) for name in names):
            name = task_name(metric.family, metric.extra)
            by_table[analysis if len(names) <= _MOST_COLUMNS else name].append(metric)
        for name, own in by_table.items():
            for start in range(0, len(own), _MOST_COLUMNS):
                metrics = own[start : start + _MOST_COLUMNS]
                tests = [test for metric in metrics for test in tested.get(metric, ())]
                is_split = len(own) > _MOST_COLUMNS
                which = " ".join(each.qualifier for each in metrics) if is_split else ""
                yield _table(summary, f"{name} {which}", metrics, groups, tests)


def _table(
    summary: Summary, name: str, metrics: list[Metric], groups: list[Group], tests: list[Comparison]
) -> Table:
    labels = Labels(summary.run)
    formats = {m: format_for(summary, [e for e in metrics if e.kind == m.kind]) for m in metrics}
    marks = {(id(test.candidate), test.metric): MARKS.get(test.verdict, "") for test in tests}

    def row(group: Group, cell: Cell) -> Row:
        figures: list[Entry] = []
        for metric, fmt in formats.items():
            mark = marks_of(summary, cell, marks.get((id(cell), metric), ""))
            figures.append(fmt.spread(summary.values(cell, metric.name), mark))
        done = max(len(entry.trials) for entry in figures)
        setting = labels.entries(group.others | cell.values)
        return [*setting, Entry.seeds(done, cell.seeds), *figures]

    others, first = groups[0].others, groups[0].cells[0]
    columns = [*labels.columns(others | first.values), Column("seeds", "Seeds")]
    for metric, fmt in formats.items():
        heading = f"{metric.kind.title}{metric.arrow}{fmt.unit}"
        if metric.qualifier or sum(each.kind == metric.kind for each in metrics) > 1:
            columns.append(Column(metric.name, metric.qualifier or "plain", heading))
        else:
            columns.append(Column(metric.name, heading))
    caption = listed(list(dict.fromkeys(m.kind.title for m in metrics)))
    caption += f"{labels.on_the_data}: mean ± SD over seeds"
    caption += " of the median over examples." if any(m.kind.is_median for m in metrics) else "."
    rows = [[row(group, cell) for cell in group.cells] for group in groups]
    notes = notes_on_marks(tests, labels)
    notes |= general_notes(summary, [cell for group in groups for cell in group.cells], metrics)
    return Table(name, caption, columns, rows, len(others), notes)
