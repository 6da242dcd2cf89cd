"""Read text files of rows: CSV and TSV (even with stray quotes), fastText's, and plain lines."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from statistics import fmean
from typing import Any

from workloads.datasets.archives import DAMAGED
from workloads.datasets.files import grids
from workloads.datasets.files.columns import recognised, resolve
from workloads.datasets.files.decoding import TextFile
from workloads.datasets.files.records import (
    MAX_FIELD_CHARACTERS,
    Record,
    Remarks,
    RowError,
    is_blank,
)
from workloads.datasets.files.settings import OwnFiles
from workloads.errors import InputError

_SEPARATORS = ",\t;|"
_MAX_HEADER_CHARACTERS = 100_000
_LINES_FOR_ESCAPES = 100_000
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')

# fastText's own data sets put a comma after the label.
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)(?:\s+,(?!\S))?\s*")
_FASTTEXT_LINE = re.compile(r"^\s*__label__[^\s,;|]+(?!\S)|\s__label__\S+\s*$")


def read_delimited(file: TextFile, settings: OwnFiles, remarks: Remarks) -> Iterator[Record]:
    """Find the file's layout, separator and header from its first lines, and read its records."""
    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    filled = (
        (number, line[:_MAX_HEADER_CHARACTERS]) for number, line in file.lines() if line.strip()
    )
    if not (top := list(islice(filled, grids.SAMPLED_ROWS))):
        return iter(())
    lines = [line for _, line in top]
    separator = max(_SEPARATORS, key=lambda each: _fit(lines[: grids.TOP_ROWS], each, settings))
    rows = [_cells(line, separator) for line in lines]
    place = grids.header_among(rows, settings)
    if not grids.names_a_text_and_a_label(rows[place]) or settings.header is False:
        # With no plain header to go by, it may be fastText's lines, plain texts or bare rows.
        likeliest, grid = _most_regular(lines, separator)
        described = settings.by_position or settings.header is not None
        if not (described or recognised(rows[0], settings)) and _is_fasttext(lines):
            return _read_fasttext(file)
        is_text = file.path.suffix.lower() == ".txt" and not _is_a_table(rows, settings)
        if is_text and not (described or _has_columns(grid, lines[0], likeliest)):
            texts = ((number, line) for number, line in file.lines() if line.strip())
            return (Record(file.where(n), {"text": line}) for n, line in texts)
        if grids.lacks_a_header(grid, settings, file.where(top[0][0])):
            labels = _recurring_labels([str(n) for n in range(len(grid[0]))], grid, settings)
            padded = f'{likeliest} "' in lines[0]
            body = _Body(file, 0, likeliest, len(grid[0]), padded, labels, remarks)
            return grids.by_position(body.width, body.rows(), ragged=likeliest == "\t")
        if settings.by_position:
            separator, rows = likeliest, [_cells(line, likeliest) for line in lines]
            place = grids.header_among(rows, settings)
    number, line = top[place]
    header = rows[place]
    if place:
        remarks.add(file.where(number), "this is the header; the lines above are skipped")
    labels = _recurring_labels(header, rows[place + 1 :], settings)
    padded = f"{separator} " in line
    body = _Body(file, number, separator, len(header), padded, labels, remarks)
    return grids.under_header(header, body.rows(), remarks, padded=padded)


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _is_a_table(rows: list[list[str]], settings: OwnFiles) -> bool:
    """Whether a .txt file has a header. A line of text may just be a name, such as `Review`."""
    rows = rows[: grids.TOP_ROWS]
    known = [recognised(row, settings) for row in rows]
    return max(known) > 1 or (known[0] > 0 and len(set(map(len, rows))) == 1)


def _has_columns(grid: list[list[str]], first_line: str, separator: str) -> bool:
    """Whether lines with no header are rows of cells, rather than plain texts."""
    labelled = f"{separator} " not in first_line and grids.has_a_repeated_value(grid)
    return len(grid) > 1 and _regularity(grid) > 0.9 and (separator == "\t" or labelled)


def _fit(lines: list[str], separator: str, settings: OwnFiles) -> tuple[int, int]:
    """Score a separator by the header's known names, and then by the rows of the same width."""
    rows = [_cells(line, separator) for line in lines]
    header = rows[grids.header_among(rows, settings)]
    alike = sum(len(row) == len(header) > 1 for row in rows)
    return recognised(header, settings), alike


def _most_regular(lines: list[str], usual: str) -> tuple[str, list[list[str]]]:
    """Return the separator that gives the most rows of one width, and those rows.

    This is for files with no header to go by. A quoted cell may span lines.
    """
    by_line = {each: [_cells(line, each) for line in lines] for each in ("\t", usual, *",;|")}
    readings = list(by_line.items())
    for each in _SEPARATORS:
        with suppress(csv.Error):
            readings.append((each, list(csv.reader(lines, delimiter=each))))
    best = max(readings, key=lambda reading: _regularity(reading[1]))
    return best if _regularity(best[1]) > 0.5 else (usual, by_line[usual])


def _regularity(grid: list[list[str]]) -> float:
    """Return the share of rows as wide as the first, or 0 if that has a single cell."""
    return fmean(len(row) == len(grid[0]) > 1 for row in grid)


def _recurring_labels(
    header: list[str], rows: list[list[str]], settings: OwnFiles
) -> dict[int, set[str]]:
    """Return the labels that recur, by their column's index from the left and from the right."""
    with suppress(RowError, KeyError):
        place = header.index(resolve(header, (), settings)["label"])
        counts = Counter(row[place] for row in rows if len(row) == len(header) and row[place])
        values = {value for value, count in counts.items() if count > 1}
        return dict.fromkeys((place, place - len(header)), values)
    return {}


@dataclass
class _Body:
    """Parses the rows below the header, line by line where the `csv` module cannot."""

    file: TextFile
    header_line: int  # 0 if there is none
    separator: str
    width: int
    padded: bool  # whether a space follows each separator
    labels: dict[int, set[str]]  # see `_recurring_labels`
    remarks: Remarks
    _taken: list[tuple[int, str]] = field(default_factory=list)  # the lines of the current row
    _put_back: deque[tuple[int, str]] = field(default_factory=deque)

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        if self.separator == "\t" and self._quotes_are_text():
            for number, line in self._lines():
                yield self.file.where(number), line.rstrip("\n").split(self.separator)
            return
        lines = self._lines()
        while True:
            try:
                yield from self._regular_rows(lines)
                return
            except csv.Error as error:
                yield self._irregular_row(error)

    def _regular_rows(self, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[str, list[str]]]:
        def take() -> Iterator[str]:
            while line := self._put_back.popleft() if self._put_back else next(lines, None):
                self._taken.append(line)
                yield line[1]

        for cells in csv.reader(take(), **self._rules):
            where = self.file.where(self._taken[0][0])
            if len(self._taken) > 1:
                if len(cells) != self.width and self._lenient_row(self._taken[0][1]):
                    raise csv.Error("a quote is not closed")
                if self._took_whole_rows():
                    if self._each_line_has_a_label():
                        raise csv.Error("a quote is not closed")
                    self.remarks.add(
                        where, "quotes make one row of lines that each look like a row"
                    )
            self._taken.clear()
            yield where, cells

    @cached_property
    def _rules(self) -> dict[str, Any]:
        """The `csv` dialect. Spark's backslash is an escape only if nothing else parses."""
        usual = {"delimiter": self.separator, "skipinitialspace": self.padded, "strict": True}
        escaping = usual | {"escapechar": "\\", "doublequote": False}
        suspected = any('\\"' in line for _, line in islice(self._lines(), _LINES_FOR_ESCAPES))
        if suspected and not self._is_regular(usual) and self._is_regular(escaping):
            self.remarks.add(str(self.file.path), "a backslash is read as an escape")
            return escaping
        return usual

    def _is_regular(self, rules: dict[str, Any]) -> bool:
        rows = csv.reader((line for _, line in self._lines()), **rules)
        try:
            return all(len(cells) in (0, self.width) for cells in rows)
        except csv.Error:
            return False

    def _took_whole_rows(self) -> bool:
        """Whether each line of the current row has enough separators to be a row itself."""
        lines = (line for _, line in self._taken if line.strip())
        cells = [line.count(self.separator) + 1 for line in lines]
        return cells[0] == cells[-1] == min(cells) == self.width

    def _each_line_has_a_label(self) -> bool:
        """Whether each line of the current row has a label, so that stray quotes joined them."""
        rows = [line.rstrip("\n").split(self.separator) for _, line in self._taken if line.strip()]
        return any(
            all(row[place] in values for row in rows) for place, values in self.labels.items()
        )

    def _irregular_row(self, error: csv.Error) -> tuple[str, list[str]]:
        """Parse the current row's first line alone, and put back those that its quote took in."""
        (number, line), *swallowed = self._taken
        where, cells = self.file.where(number), self._lenient_row(line)
        if "limit" in str(error) and (not cells or len(line) > MAX_FIELD_CHARACTERS):
            raise InputError(
                f"{where}: a field may have at most {MAX_FIELD_CHARACTERS:,} characters"
            )
        if "end of data" in str(error) and not (cells and self._taken[-1][1].endswith("\n")):
            raise InputError(f"{where}: a quote is never closed; {DAMAGED}")
        if not cells:
            raise InputError(f'{where}: a quote inside a quoted cell should be doubled, as ""')
        self.remarks.add(where, "a stray quote is read as part of the text")
        self._put_back.extendleft(reversed(swallowed))
        self._taken.clear()
        return where, cells

    def _lenient_row(self, line: str) -> list[str] | None:
        """Split one line, allowing stray quotes. Return None if it does not fit the width."""
        for pattern in _lenient_cells(self.separator):
            matches = list(
                islice(pattern.finditer(line.rstrip("\n") + self.separator), self.width + 1)
            )
            if len(matches) == self.width:
                return [
                    bare if quoted is None else re.sub(r'["\\]"', '"', quoted)
                    for quoted, bare in (match.groups() for match in matches)
                ]
        return None

    def _quotes_are_text(self) -> bool:
        """Whether quotes are plain text, as in most TSV files.

        That is when each line is a whole row, and most cells that have a quote are not quoted.
        """
        balance = 0
        for _, line in self._lines():
            if line.count(self.separator) != self.width - 1 and not is_blank(line):
                return False
            if '"' in line:
                cells = (cell.strip() for cell in line.split(self.separator) if '"' in cell)
                balance += sum(-1 if _QUOTED.fullmatch(cell) else 1 for cell in cells)
        return balance > 0

    def _lines(self) -> Iterator[tuple[int, str]]:
        return islice(self.file.lines(), self.header_line, None)


@cache
def _lenient_cells(separator: str) -> list[re.Pattern[str]]:
    """Return patterns for a cell: one that allows stray quotes in quotes, and a stricter one."""
    end = re.escape(separator)
    insides = (rf'(?:\\"|""|[^"]|"(?! *{end}))*+', r'(?:[^"]|"")*+')
    return [re.compile(rf'"({inside})" *{end}|([^{end}]*){end}') for inside in insides]


def _is_fasttext(lines: Sequence[str]) -> bool:
    labelled = [bool(_FASTTEXT_LINE.search(line)) for line in lines]
    return labelled[0] or 2 * sum(labelled) > len(lines)


def _read_fasttext(file: TextFile) -> Iterator[Record]:
    """Read a text on each line, with its label as a word such as `__label__spam`."""
    for number, line in file.lines():
        if line.strip():
            parts = _FASTTEXT_LABEL.split(line)
            labels = list(dict.fromkeys(parts[1::2]))
            label = labels[0] if len(labels) == 1 else labels or None
            yield Record(file.where(number), {"text": "".join(parts[::2]), "label": label})
