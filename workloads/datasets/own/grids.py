"""What CSV files and spreadsheets share: rows of cells, of which one is the header."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from workloads.datasets.own.columns import has_a_label, recognised
from workloads.datasets.own.records import Record, Remarks
from workloads.datasets.own.settings import OwnFiles
from workloads.errors import InputError

TOP_ROWS = 50  # in which the header is looked for


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def header_among(rows: Sequence[Sequence[Any]], settings: OwnFiles) -> int:
    """The first row with the most known names; if none has any, the first that is not a title."""
    known = [recognised(row, settings) for row in rows]
    filled = [sum(not is_blank(cell) for cell in row) for row in rows]
    first = next(place for place, count in enumerate(filled) if count >= min(max(filled), 2))
    best = known.index(max(known))
    # One known name alone, below a row that names a label, is more likely a one-word text.
    return best if known[best] > (best > first and has_a_label(rows[first])) else first


def under_header(
    header: Sequence[Any], rows: Iterable[tuple[str, Sequence[Any]]], remarks: Remarks
) -> Iterator[Record]:
    names, width = _distinct(header), len(header)
    unnamed = width > 1 and is_blank(header[-1])
    for where, cells in rows:
        if all(map(is_blank, cells)):
            continue
        if cells == header:
            remarks.add(where, "the header comes again, and is skipped")
            continue
        if len(cells) != width:
            if not all(map(is_blank, cells[width:])):
                raise InputError(
                    f"{where}: {len(cells)} cells under a header of {width}; "
                    "a text that holds the separator needs quotes"
                )
            cells = [*cells, *[None] * width][:width]
        if unnamed and not is_blank(cells[-1]):
            remarks.add(where, "a cell under no header is not read; does a text lack its quotes?")
        yield Record(where, dict(zip(names, cells, strict=True)))


def _distinct(header: Sequence[Any]) -> list[str]:
    """A name that comes again gets a mark, so that it is seen to be ambiguous."""
    names, seen = [], Counter[str]()
    for cell in header:
        name = "" if cell is None else str(cell).strip()
        names.append(name + "′" * seen[name])
        seen[name] += 1
    return names
