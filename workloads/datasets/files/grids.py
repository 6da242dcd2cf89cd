"""Find the header of a CSV file or a sheet, if it has one, and turn its rows into records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from workloads.datasets.files.columns import plain, recognised, usual_role
from workloads.datasets.files.records import (
    IncompleteError,
    Record,
    Remarks,
    Unreadable,
    is_blank,
    is_number,
)
from workloads.datasets.files.settings import OwnFiles
from workloads.errors import InputError, brief

LocatedRows = Iterable[tuple[str, Sequence[Any]]]
Grid = Sequence[Sequence[Any]]

TOP_ROWS = 50  # the header is looked for in this many rows
SAMPLED_ROWS = 500  # this many rows are used to tell a header from data

_ROWS_PER_SINGLETON = 50  # in a column of classes, for each value that occurs only once
_NEEDS_QUOTES = "a text that holds the separator needs quotes"


def under_header(
    header: Sequence[Any], rows: LocatedRows, remarks: Remarks, *, padded: bool = True
) -> Iterator[Record]:
    """Yield a record for each row, keyed by the header's names.

    `padded` means that a cell may begin with a space. Otherwise, such a cell under no header is
    taken to be the rest of a text that lacks its quotes.
    """
    names, width = _distinct(header), len(header)
    # Any columns after the first `named` have no header.
    named = max((n for n, cell in enumerate(header, 1) if not is_blank(cell)), default=width)
    # Only a row that begins with one of these can be the header again.
    cases = str, str.lower, str.upper, str.title
    spellings = {header[0], *(case(name) for name in names for case in cases)}
    by_plain_name = {plain(name): name for name in names}
    for where, cells in rows:
        if all(map(is_blank, cells)):
            continue
        if cells[0] in spellings:  # concatenated files may order their columns differently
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
            cells = _fitted(cells, width)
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


def by_position(width: int, rows: LocatedRows, *, ragged: bool) -> Iterator[Record]:
    """Yield records for a table with no header. `ragged` lets a row omit empty last cells."""
    names = [f"column {number}" for number in range(1, width + 1)]
    for where, cells in rows:
        if all(map(is_blank, cells)):
            continue
        if len(cells) != width:
            if not all(map(is_blank, cells[width:])) or (len(cells) < width and not ragged):
                raise InputError(
                    f"{where}: {len(cells)} cells where the first row has {width}; {_NEEDS_QUOTES}"
                )
            cells = _fitted(cells, width)
        yield Record(where, dict(zip(names, cells, strict=True)))


def _fitted(cells: Sequence[Any], width: int) -> list[Any]:
    """Cut the row to the width, or fill it with empty cells."""
    return [*cells, *[None] * width][:width]


def _distinct(header: Sequence[Any]) -> list[str]:
    """Return the header's names, marking any repeat so that it is reported as ambiguous."""
    names, seen = [], Counter[str]()
    for cell in header:
        name = "" if cell is None else str(cell).strip()
        names.append(name + "′" * seen[name])
        seen[name] += 1
    return names


def header_among(rows: Grid, settings: OwnFiles) -> int:
    """Return the index of the first row with the most known names, or else the first non-title."""
    rows = rows[:TOP_ROWS]
    known = [recognised(row, settings) for row in rows]
    filled = [sum(not is_blank(cell) for cell in row) for row in rows]
    first = next(place for place, count in enumerate(filled) if count >= min(max(filled), 2))
    best = known.index(max(known))
    if settings.by_position and not names_a_text_and_a_label(rows[best]):
        return first
    # One known name alone, below a row that names a label, is more likely a one-word text.
    doubtful = best > first and "label" in map(usual_role, rows[first])
    return best if known[best] >= (2 if doubtful else 1) else first


def lacks_a_header(rows: Grid, settings: OwnFiles, where: str) -> bool:
    """Whether the first row is data. Raises InputError if the settings and the rows disagree."""
    if settings.header is not None:
        return not settings.header
    place = header_among(rows, settings)
    if not names_a_text_and_a_label(rows[place]) and has_a_repeated_value(rows):
        place = 0  # a short text further down may read like a name, but is no header
    if _has_usual_names(rows[place:]):
        return False
    if settings.by_position:
        if _stands_out(rows, settings):
            first = header_among(rows, settings)
            if first and not _stands_out(rows[first:], settings):
                raise InputError(
                    f"{where}: {brief(list(rows[0]))} looks like a title; a table with no header "
                    "should begin with its first row, so remove the lines above that"
                )
            raise InputError(
                f"{where}: {brief(list(rows[0]))} looks like a header, unlike the rows below it; "
                "data.header: true skips it, and data.header: false reads it as a row"
            )
        return True
    if _is_data(rows[place:], settings):
        raise InputError(
            f"{where}: the table has no header, for its first row is data: {brief(list(rows[0]))}. "
            f"Give its columns by position, from 1, as in data.columns: {_guessed(rows)}; "
            "or, if that row is a header, set data.header: true"
        )
    return False


def has_a_repeated_value(rows: Grid) -> bool:
    """Whether a cell of the first row recurs in its column, as a label does."""
    return any(_comes_again(rows, place) for place in range(len(rows[0])))


def names_a_text_and_a_label(row: Sequence[Any]) -> bool:
    return recognised(row, OwnFiles()) > 0 and "label" in map(usual_role, row)


def _has_usual_names(rows: Grid) -> bool:
    """Whether the first row has usual names. A lone one that recurs is a label or a short text."""
    first = rows[0]
    if (kinds := recognised(first, OwnFiles())) != 1:
        return kinds > 1
    return not any(_comes_again(rows, n) for n, cell in enumerate(first) if usual_role(cell))


def _is_data(rows: Grid, settings: OwnFiles) -> bool:
    """Whether the first row holds a sentence, or values such as labels, and not names."""
    first = rows[0]
    has_values = has_a_repeated_value(rows) or (
        any(map(is_number, first)) and not _is_numbering(first)
    )
    if named := [c for c in first if settings.text and plain(c) == plain(settings.text)]:
        return has_values and _is_a_sentence(named[0])
    if not (settings.text or recognised(first, settings)) and has_a_repeated_value(rows):
        return True  # header or not, the table cannot be read without settings
    if not has_values and any(_names_classes(rows, place) for place in range(len(first))):
        return False
    return any(_is_a_sentence(cell, 3 if has_values else 5) for cell in first)


def _names_classes(rows: Grid, place: int) -> bool:
    """Whether the column has a few frequent values, and its first cell is none of them."""
    first, *below = _column(rows, place)
    counts = Counter(cell for cell in below if not is_blank(cell))
    once = sum(count == 1 for count in counts.values())
    return (
        first not in counts
        and len(counts) > 1
        and _ROWS_PER_SINGLETON * max(once, 1) <= counts.total()
    )


def _stands_out(rows: Grid, settings: OwnFiles) -> bool:
    """Whether the first row is unlike the others where the settings put the text and the label."""
    if len(rows[0]) > 1 and _is_numbering(rows[0]):
        return True
    if not isinstance(settings.label, int) or _comes_again(rows, settings.label - 1):
        return False
    label, *labels = _column(rows, settings.label - 1)
    if is_blank(label) or is_number(label) or len(labels) < 2:
        return False
    if usual_role(label) == "label" or all(map(is_number, labels)):
        return True
    if _names_classes(rows, settings.label - 1):
        return True
    counts = Counter(labels).values()
    text, *texts = _column(rows, settings.text - 1) if isinstance(settings.text, int) else [""]
    is_a_name = not _is_a_sentence(text) and 2 * sum(map(_is_a_sentence, texts)) > len(labels)
    return is_a_name or (len(counts) > 1 and min(counts) > 1)


def _guessed(rows: Grid) -> str:
    """Suggest positions: the longest column as the text, and the least varied as the label."""
    columns = {
        place + 1: cells
        for place in range(len(rows[0]))
        if (cells := [str(cell) for cell in _column(rows, place) if not is_blank(cell)])
    }
    text = max(columns, key=lambda place: sum(map(len, columns[place])))
    others = [n for n, cells in columns.items() if n != text and 2 * len(cells) > len(rows)]
    label = min(others, key=lambda place: len(set(columns[place])), default=None)
    return f"{{label: {label}, text: {text}}}" if label else f"{{text: {text}}}"


def _column(rows: Grid, place: int) -> list[Any]:
    return [row[place] if place < len(row) else None for row in rows]


def _comes_again(rows: Grid, place: int) -> bool:
    """Whether the first row's cell recurs in its column, other than in a copy of that row."""
    cell, *below = _column([rows[0], *(row for row in rows if row != rows[0])], place)
    return not is_blank(cell) and cell in below


def _is_numbering(row: Sequence[Any]) -> bool:
    """Whether the row is 0, 1, 2 and so on, as pandas names unnamed columns."""
    names = [str(cell) for cell in row if not is_blank(cell)]
    return names == [str(number) for number in range(len(names))]


def _is_a_sentence(cell: Any, words: int = 3) -> bool:
    """Whether a cell has this many words. Scripts without spaces are measured in UTF-8 bytes."""
    return isinstance(cell, str) and (
        len(cell.split()) >= words or (not cell.isascii() and len(cell.encode()) >= 8 * words)
    )
