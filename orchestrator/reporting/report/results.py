"""Tables of each analysis's headline metrics, as mean ± SD over each setting's seeds."""

from collections import defaultdict
from collections.abc import Iterator

from orchestrator.comparison.design import Group
from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Comparison
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.table import Column, Entry, NumberFormat, Row, Table, seeds_done
from orchestrator.reporting.verdicts import MARKS, format_for, notes_on_marks
from orchestrator.reporting.wording import general_notes, listed, marks_of
from orchestrator.workspace.records import Cell

_MOST_COLUMNS = 4  # as many as fit across a page


def tables(summary: Summary, answer: Answer | None) -> Iterator[Table]:
    everything = Group({}, None, list(summary.run.cells))
    groups = answer.comparisons.design.groups if answer else [everything]
    for name, metrics in _by_table(summary) if summary.run.cells else ():
        tests = [t for m in metrics for t in answer.comparisons.tables.get(m, ())] if answer else []
        yield _table(summary, name, metrics, groups, tests)


def _by_table(summary: Summary) -> Iterator[tuple[str, list[Metric]]]:
    """Yield each table's name and metrics. An analysis with many gets a table for each family."""
    for analysis, names in summary.headlines().items():
        tables = defaultdict(list)
        for metric in (Metric.of(summary.run, name) for name in names):
            tables[analysis if len(names) <= _MOST_COLUMNS else metric.family].append(metric)
        for name, metrics in tables.items():
            for start in range(0, len(metrics), _MOST_COLUMNS):
                yield name, metrics[start : start + _MOST_COLUMNS]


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
        return [*setting, seeds_done(done, len(cell.keys)), *figures]

    others, _, (first, *_) = groups[0]
    columns = [*labels.columns(others | first.values), Column("seeds", "Seeds")]
    columns += [_column(metric, fmt, metrics) for metric, fmt in formats.items()]
    caption = listed(list(dict.fromkeys(m.kind.title for m in metrics)))
    caption += f"{labels.on_the_data}: mean ± SD over seeds"
    caption += " of the median over examples." if any(m.kind.is_median for m in metrics) else "."
    rows = [[row(group, cell) for cell in group.cells] for group in groups]
    notes = notes_on_marks(tests, labels)
    notes |= general_notes(summary, labels, summary.run.cells, metrics)
    return Table(name, caption, columns, rows, len(others), notes)


def _column(metric: Metric, fmt: NumberFormat, beside: list[Metric]) -> Column:
    heading = f"{metric.kind.title}{metric.arrow}{fmt.unit}"
    if not metric.qualifier and sum(each.kind == metric.kind for each in beside) == 1:
        return Column(metric.name, heading)
    return Column(metric.name, metric.qualifier or "plain", heading)
