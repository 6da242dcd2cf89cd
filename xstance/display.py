"""Show heatmaps and verdicts in a notebook. Styles are inline, since some drop style sheets."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from itertools import groupby, islice
from typing import Any

import pyarrow as pa

from workloads.errors import InputError
from workloads.plugins.tables import is_table
from xstance.reading import Place, compare

_SHADES = {0.5: "#cfe3f5", 1: "#7fb2e0"}
_SHADES_AGAINST = {0.5: "#f7d9bf", 1: "#eea566"}
_VERDICTS = {
    "better": "#1a7f37",
    "worse": "#c62828",
    "equivalent": "#0072b2",
    "no worse": "#0072b2",
}
_CELL = "padding:.25em .8em;text-align:left;white-space:nowrap"
# These classes keep MathJax from reading the text between two dollar signs as mathematics.
_NO_MATHJAX = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True)
class Shown:
    """A notebook shows its HTML, and a terminal its text."""

    html: str
    text: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.text


def show(what: pa.Table | Place, *, limit: int = 20, **options: Any) -> Shown:
    """Draw a table from `explain`, `attributions` or `compare` in a notebook.

    Given a sweep, it first compares it, with `options` as the arguments of `compare`. At most
    `limit` heatmaps are drawn.
    """
    table = pa.table(what) if is_table(what) else compare(what, **options)
    if "verdict" in table.column_names:
        return _verdicts(table)
    if not {"words", "word"} & set(table.column_names):
        raise InputError("show takes a sweep, or a table from explain, attributions or compare")
    texts = _texts(table)
    parts = [_heatmap(each) for each in islice(texts, limit)]
    if rest := sum(1 for _ in texts):
        note = f"{rest:,} more are not shown; raise limit to see them."
        parts.append(Shown(f"<p>{note}</p>", note))
    return Shown("".join(each.html for each in parts), "\n\n".join(each.text for each in parts))


def _texts(table: pa.Table) -> Iterator[dict[str, Any]]:
    """Yield each text with its words, from a table that has a row for each text or each word."""
    if "words" in table.column_names:
        for row in table.to_pylist():
            of_topic = (word | {"part": "topic"} for word in row.get("topic_words") or ())
            yield row | {"words": [*row["words"], *of_topic]}
        return
    for _, group in groupby(table.to_pylist(), lambda row: (row["id"], row["method"])):
        words = [row | {"text": row["word"]} for row in group]
        yield words[0] | {"words": words}


def _heatmap(row: dict[str, Any]) -> Shown:
    caption = [f"Predicted: {row['predicted']}"]
    caption += [f"{name}: {row[name]}" for name in ("label", "topic", "method") if row.get(name)]
    if any(word.get("rationale") for word in row["words"]):
        caption.append("the rationale is underlined")
    if row.get("truncated"):
        caption.append("the model reads no further")
    html, text = [], []
    for before, word in zip(row["words"][:1] + row["words"], row["words"], strict=False):
        space = " " if word["start"] > before["end"] else ""
        if word.get("part") != before.get("part"):
            space = "\n"  # the topic begins
        shades = _SHADES_AGAINST if word.get("against") else _SHADES
        style = f"background:{shades[word['level']]};color:#000;" if word["level"] else ""
        style += "text-decoration:underline;" if word.get("rationale") else ""
        tag = f'<span style="{style}" title="{word["score"]:.3f}">'
        html.append(f"{space}{tag}{escape(word['text'])}</span>")
        text.append(space + (f"[{word['text']}]" if word["level"] else word["text"]))
    heading = "; ".join(caption)
    page = (
        f'<div class="{_NO_MATHJAX}" style="margin:.8em 0;line-height:1.7">'
        f'<div style="opacity:.7;font-size:90%">{escape(heading)}</div>'
        f'<div dir="auto" style="white-space:pre-line">{"".join(html)}</div></div>'
    )
    return Shown(page, f"{heading}\n{''.join(text)}")


def _verdicts(table: pa.Table) -> Shown:
    axes = table.column_names[: table.column_names.index("metric")]
    names = [*axes, "metric", "baseline", "candidate", "seeds"]
    # The heading gives no level, since a verdict on a margin rests on the 90% interval.
    header = [*names, "difference [interval]", "p", "verdict"]
    rows = [
        [*(str(each[name]) for name in names), *_figures(each), each["verdict"]]
        for each in table.to_pylist()
    ]
    lines = ["".join(f'<th style="{_CELL}">{escape(name)}</th>' for name in header)]
    for *cells, verdict in rows:
        look = f"color:{_VERDICTS[verdict]};font-weight:bold" if verdict in _VERDICTS else ""
        tags = (f'<td style="{_CELL}">{escape(cell)}</td>' for cell in cells)
        lines.append(f'{"".join(tags)}<td style="{_CELL};{look}">{escape(verdict)}</td>')
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    text = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return Shown(f'<table class="{_NO_MATHJAX}">{body}</table>', "\n".join(text))


def _figures(comparison: dict[str, Any]) -> tuple[str, str]:
    """Format a comparison's difference with its interval, and its p. Any of them may be missing."""
    difference, interval, p = (comparison[name] for name in ("difference", "interval", "p"))
    text = "" if difference is None else f"{difference:+.3g}"
    if interval:
        text += f" [{interval[0]:+.3g}, {interval[1]:+.3g}]"
    return text, "" if p is None else f"{p:.2g}"
