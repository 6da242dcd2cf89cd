"""Each analysis's headline metrics, as mean ± SD over the seeds of each setting."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.summary import Summary
from orchestrator.comparison.verdicts import Comparison
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.caveats import general_notes, marks_of
from orchestrator.reporting.labels import Labels
from orchestrator.reporting.table import Column, Entry, Row, Scale, Table, seeds_done
from orchestrator.reporting.verdicts import MARKS, notes_on_marks, scale_of
from orchestrator.reporting.wording import listed
from orchestrator.workspace.records import Cell

_MOST_COLUMNS = 4  # that fit across a page

Blocks = list[tuple[dict[str, Any], list[Cell]]]


def tables(summary: Summary, answer: Answer | None) -> Iterator[Table]:
    blocks: Blocks = [({}, list(summary.run.cells))]
    if answer:
        blocks = [(group.others, group.cells) for group in answer.comparisons.design.groups]
    for name, metrics in _by_table(summary) if summary.run.cells else ():
        tests = [t for m in metrics for t in answer.comparisons.tables.get(m, ())] if answer else []
        yield _table(summary, name, metrics, blocks, tests)


def _by_table(summary: Summary) -> Iterator[tuple[str, list[Metric]]]:
    """An analysis with many metrics gets a table for each kind."""
    for analysis, names in summary.headlines().items():
        tables = defaultdict(list)
        for metric in (Metric.of(summary.run, name) for name in names):
            tables[analysis if len(names) <= _MOST_COLUMNS else metric.family].append(metric)
        for name, metrics in tables.items():
            for start in range(0, len(metrics), _MOST_COLUMNS):
                yield name, metrics[start : start + _MOST_COLUMNS]


def _table(
    summary: Summary, name: str, metrics: list[Metric], blocks: Blocks, tests: list[Comparison]
) -> Table:
    labels = Labels(summary.run)
    scales = {
        metric: scale_of(summary, [m for m in metrics if m.kind == metric.kind], summary.run.cells)
        for metric in metrics
    }
    marks = {(id(test.candidate), test.metric): MARKS.get(test.verdict, "") for test in tests}

    def row(others: dict[str, Any], cell: Cell) -> Row:
        figures: list[Entry] = []
        for metric, scale in scales.items():
            mark = marks_of(summary, cell, marks.get((id(cell), metric), ""))
            figures.append(scale.spread(summary.values(cell, metric.name), mark))
        done = max(len(entry.trials) for entry in figures)
        return [*labels.entries(others | cell.values), seeds_done(done, len(cell.keys)), *figures]

    others, (first, *_) = blocks[0]
    columns = [*labels.columns(others | first.values), Column("seeds", "Seeds")]
    columns += [_column(metric, scale, metrics) for metric, scale in scales.items()]
    caption = f"{listed(list(dict.fromkeys(m.kind.title for m in metrics)))}"
    caption += f"{labels.on_the_data}: mean ± SD over seeds"
    caption += " of the median over examples." if any(m.kind.is_median for m in metrics) else "."
    rows = [[row(others, cell) for cell in cells] for others, cells in blocks]
    notes = notes_on_marks(tests, labels) | general_notes(
        summary, labels, summary.run.cells, metrics
    )
    return Table(name, caption, columns, rows, len(others), notes)


def _column(metric: Metric, scale: Scale, beside: list[Metric]) -> Column:
    heading = f"{metric.kind.title}{metric.arrow}{scale.unit}"
    if not metric.qualifier and sum(each.kind == metric.kind for each in beside) == 1:
        return Column(metric.name, heading)
    return Column(metric.name, metric.qualifier or "plain", heading)
