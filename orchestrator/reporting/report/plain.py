"""Write a table as CSV or Markdown."""

import re
from csv import writer
from io import StringIO

from orchestrator.reporting.table import Entry, Table, escape_formula, trials_of

_MARKUP = re.compile(r"[\\`*_\[\]<>|&$~#!]")


def csv(table: Table) -> str:
    """Return CSV with unrounded numbers, and a column for each part of an entry (mean, SD, n)."""
    rows = [[{"": e.text} if e.fields is None else e.fields for e in row] for row in table.rows]
    suffixes = [
        dict.fromkeys(suffix for row in rows for suffix in row[place]) or {"": None}
        for place in range(len(table.columns))
    ]
    header = [
        f"{column.name} {suffix}".strip()
        for column, own in zip(table.columns, suffixes, strict=True)
        for suffix in own
    ]
    text = StringIO()
    lines = writer(text)
    lines.writerow(map(escape_formula, [*header, "notes", "trials"]))
    for fields, row in zip(rows, table.rows, strict=True):
        values = (each.get(e) for each, own in zip(fields, suffixes, strict=True) for e in own)
        notes = [table.notes.get("", "")]
        for column, entry in zip(table.columns, row, strict=True):
            notes += (f"{column.name}: {table.notes[m]}" for m in entry.marks.split(",") if m)
        cells = map(escape_formula, [*values, " ".join(notes).strip()])
        lines.writerow([*cells, " ".join(trials_of(row))])
    return text.getvalue()


def markdown(table: Table) -> str:
    header = [escaped(": ".join(filter(None, [c.heading, c.title]))) for c in table.columns]
    rule = ["---:" if column.numeric else ":---" for column in table.columns]
    body = [list(map(_marked_up, row)) for block in table.shown_blocks() for row in block]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])
    notes = [escaped(f"{mark} {note}".strip()) for mark, note in table.notes.items()]
    trials = (f"row {n}: {' '.join(trials_of(row))}" for n, row in enumerate(table.rows, 1))
    comment = "\n".join(["<!-- The trials of each", *trials, "-->\n"])
    return "\n\n".join([escaped(table.caption), grid, *notes, comment])


def _marked_up(entry: Entry) -> str:
    text = escaped(entry.text)
    marks = f"<sup>{escaped(entry.marks)}</sup>" if entry.marks else ""
    return f"**{text}**{marks}" if entry.strong and text else f"{text}{marks}"


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
