"""Show the data report of `xstance data check` in the terminal."""

from collections import Counter
from collections.abc import Iterator, Mapping

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from orchestrator.cli.display.summaries import new_table
from orchestrator.reporting.wording import printable
from workloads.datasets.files.columns import described
from workloads.datasets.report import DataReport

_MOST_LABELS = 12
_MARKED = {
    "tokens": "rationales: tokens marked",
    "topic": "rationales: with a topic word",
    "stopwords": "marked words: stopwords",
    "positive": "marked words: positive",
    "negative": "marked words: negative",
}


def columns_read(columns: Mapping[str, str]) -> str:
    return f"Columns: {described(columns)}."


def describe(report: DataReport) -> Iterator[RenderableType]:
    yield Text(report.name, "bold")
    if report.columns:
        yield Text(columns_read(report.columns))
    yield from map(Text, report.notes)
    yield from ("", _table(report), "")
    yield from (Text(f"Warning: {warning}", "yellow") for warning in report.warnings)
    if not report.warnings:
        yield Text("No problem was found.", "green")


def _table(report: DataReport) -> Table:
    table, splits = new_table(""), report.splits.values()
    for name in report.splits:
        table.add_column(name, justify="right")

    def add_shares(title: str, counts: list[int]) -> None:
        shares = (f"{n:,} ({n / facts.rows:.1%})" for n, facts in zip(counts, splits, strict=True))
        table.add_row(Text(title), *shares)

    table.add_row("rows", *(f"{facts.rows:,}" for facts in splits))
    table.add_row("distinct texts", *(f"{facts.texts:,}" for facts in splits))
    table.add_row("topics", *(f"{facts.topics:,}" for facts in splits))
    add_shares("annotated", [facts.annotated for facts in splits])
    for name in ("least", "median", "p95", "most"):
        table.add_row(f"words: {name}", *(f"{facts.words[name]:,}" for facts in splits))
    for name, title in _MARKED.items():
        shares = [facts.marked.get(name) for facts in splits]
        if any(share is not None for share in shares):
            table.add_row(title, *("–" if share is None else f"{share:.1%}" for share in shares))
    labels = sum((Counter(facts.labels) for facts in splits), Counter[str]())
    for label in sorted(label for label, _ in labels.most_common(_MOST_LABELS)):
        add_shares(f"label: {printable(label)[:60]}", [f.labels.get(label, 0) for f in splits])
    if len(labels) > _MOST_LABELS:
        table.add_row(f"and {len(labels) - _MOST_LABELS:,} rarer labels")
    return table
