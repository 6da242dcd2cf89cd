"""Show the data report of `xstance data check` in the terminal."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from orchestrator.cli.display.summaries import new_table
from orchestrator.reporting.wording import printable
from workloads.datasets.files.columns import described
from workloads.datasets.report import DataReport
from workloads.text.annotators import Agreement

_MOST_LABELS = 12
_MARKED = {
    "tokens": "rationales: tokens marked",
    "topic": "rationales: with a topic word",
    "stopwords": "marked words: stopwords",
    "positive": "marked words: positive",
    "negative": "marked words: negative",
}
_AGREEMENT = {
    "rows": ("marked by several people", ","),
    "alpha": ("their agreement: Krippendorff's α", ".3f"),
    "average_precision": ("one against the others: AP", ".3f"),
    "token_f1": ("one against the others: F1", ".3f"),
}


def columns_read(columns: Mapping[str, str]) -> str:
    return f"Columns: {described(columns)}."


def agreement_in_words(agreement: Agreement | None, label_alpha: float | None) -> str:
    parts = [] if label_alpha is None else [f"α {label_alpha:.2f} on labels"]
    if agreement and agreement.alpha is not None:
        parts.append(f"α {agreement.alpha:.2f} on the words of {agreement.rows:,} examples")
    if agreement and agreement.token_f1 is not None:
        scores = f"AP {agreement.average_precision:.2f} and F1 {agreement.token_f1:.2f}"
        parts.append(f"one against the others, {scores}")
    return "; ".join(parts) or "unknown, as it takes several workers' marks of one example"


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

    def add_figures(title: str, values: Sequence[float | None], spec: str = ",") -> None:
        table.add_row(title, *("–" if value is None else f"{value:{spec}}" for value in values))

    add_figures("rows", [facts.rows for facts in splits])
    add_figures("distinct texts", [facts.texts for facts in splits])
    add_figures("topics", [facts.topics for facts in splits])
    add_shares("annotated", [facts.annotated for facts in splits])
    for name in ("least", "median", "p95", "most"):
        add_figures(f"words: {name}", [facts.words[name] for facts in splits])
    for name, title in _MARKED.items():
        shares = [facts.marked.get(name) for facts in splits]
        if any(share is not None for share in shares):
            add_figures(title, shares, ".1%")
    agreements = [facts.agreement or {} for facts in splits]
    if any(agreements):
        for name, (title, spec) in _AGREEMENT.items():
            add_figures(title, [each.get(name) for each in agreements], spec)
    labels = sum((Counter(facts.labels) for facts in splits), Counter[str]())
    for label in sorted(label for label, _ in labels.most_common(_MOST_LABELS)):
        add_shares(f"label: {printable(label)[:60]}", [f.labels.get(label, 0) for f in splits])
    if len(labels) > _MOST_LABELS:
        table.add_row(f"and {len(labels) - _MOST_LABELS:,} rarer labels")
    for tag in sorted({tag for facts in splits for tag in facts.slices}):
        add_figures(f"slice: {tag}", [facts.slices.get(tag) for facts in splits])
    return table
