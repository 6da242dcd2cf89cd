"""What CSV files and spreadsheets share: rows of cells, which become records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from workloads.datasets.files.cells import is_blank
from workloads.datasets.files.columns import plain
from workloads.datasets.files.records import IncompleteError, Record, Remarks, Unreadable
from workloads.errors import InputError

Rows = Iterable[tuple[str, Sequence[Any]]]

_NEEDS_QUOTES = "a text that holds the separator needs quotes"


def under_header(
    header: Sequence[Any], rows: Rows, remarks: Remarks, *, padded: bool = True
) -> Iterator[Record]:
    """`padded` says that a cell may begin with a space though it is no part of the one before."""
    names, width = _distinct(header), len(header)
    named = max((n for n, cell in enumerate(header, 1) if not is_blank(cell)), default=width)
    spellings = {
        spell(name) for name in names for spell in (str, str.lower, str.upper, str.title)
    } | {header[0]}
    by_plain_name = {plain(name): name for name in names}
    for where, cells in rows:
        if all(map(is_blank, cells)):
            continue
        if cells[0] in spellings:  # files that were joined may order their columns differently
            again = [plain(cell or "") for cell in cells]
            reordered = 1 < width == len(by_plain_name) and sorted(again) == sorted(by_plain_name)
            if reordered or cells == header:
                names = [by_plain_name[name] for name in again] if reordered else names
                remarks.add(where, "the header comes again, and is skipped")
                continue
        if len(cells) != width:
            if not all(map(is_blank, cells[width:])):
                raise InputError(
                    f"{where}: {len(cells)} cells under a header of {width}; {_NEEDS_QUOTES}"
                )
            cells = [*cells, *[None] * width][:width]
        if named < width and not all(map(is_blank, cells[named:])):
            if not padded and not is_blank(cells[named]) and cells[named].startswith(" "):
                cut = IncompleteError(
                    f"a text runs on into a cell under no header; {_NEEDS_QUOTES}"
                )
                cells = [Unreadable(cut)] * width
            else:
                remarks.add(
                    where, "a cell under no header is not read; does a text lack its quotes?"
                )
        yield Record(where, dict(zip(names, cells, strict=True)))


def by_position(width: int, rows: Rows, *, ragged: bool) -> Iterator[Record]:
    """`ragged` says that a row may leave out its last cells where they are empty."""
    names = [f"column {number}" for number in range(1, width + 1)]
    for where, cells in rows:
        if all(map(is_blank, cells)):
            continue
        if len(cells) != width:
            if not all(map(is_blank, cells[width:])) or (len(cells) < width and not ragged):
                raise InputError(
                    f"{where}: {len(cells)} cells where the first row has {width}; {_NEEDS_QUOTES}"
                )
            cells = [*cells, *[None] * width][:width]
        yield Record(where, dict(zip(names, cells, strict=True)))


def _distinct(header: Sequence[Any]) -> list[str]:
    """A name that comes again gets a mark, so that it is seen to be ambiguous."""
    names, seen = [], Counter[str]()
    for cell in header:
        name = "" if cell is None else str(cell).strip()
        names.append(name + "′" * seen[name])
        seen[name] += 1
    return names
