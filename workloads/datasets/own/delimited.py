"""CSV and TSV, with any usual separator, and with quotes that do not follow the rules."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from typing import Any

from workloads.datasets.own.columns import recognised
from workloads.datasets.own.decoding import TextFile
from workloads.datasets.own.grids import TOP_ROWS, header_among, is_blank, under_header
from workloads.datasets.own.records import MAX_FIELD_CHARACTERS, Record, Remarks
from workloads.datasets.own.settings import OwnFiles
from workloads.datasets.text_files import DAMAGED
from workloads.errors import InputError

_SEPARATORS = ",\t;|"
_LONGEST_HEADER = 100_000
_LINES_FOR_ESCAPES = 100_000
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def read_delimited(file: TextFile, settings: OwnFiles, remarks: Remarks) -> Iterator[Record]:
    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    top = list(islice(((n, line) for n, line in file.lines() if line.strip()), TOP_ROWS))
    if not top:
        return
    separator = max(_SEPARATORS, key=lambda each: _fit(top, each, settings))
    rows = [_cells(line, separator) for _, line in top]
    if file.path.suffix.lower() == ".txt" and not _is_a_table(rows, settings):
        lines = ((number, line) for number, line in file.lines() if line.strip())
        yield from (Record(f"{file.path}, line {n}", {"text": line}) for n, line in lines)
        return
    place = header_among(rows, settings)
    (number, line), header = top[place], rows[place]
    if place:
        remarks.add(
            f"{file.path}, line {number}", "this is the header; the lines above are skipped"
        )
    body = _Body(file, number, separator, len(header), f"{separator} " in line, remarks)
    yield from under_header(header, body.rows(), remarks)


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True))


def _is_a_table(rows: list[list[str]], settings: OwnFiles) -> bool:
    """A line of plain text may happen to be a column's name, such as `Review`."""
    known = [recognised(row, settings) for row in rows]
    return max(known) > 1 or (known[0] > 0 and len(set(map(len, rows))) == 1)


def _fit(top: list[tuple[int, str]], separator: str, settings: OwnFiles) -> tuple[int, int]:
    rows = [_cells(line, separator) for _, line in top]
    header = rows[header_among(rows, settings)]
    alike = sum(len(row) == len(header) > 1 for row in rows)
    return recognised(header, settings), alike


@dataclass
class _Body:
    file: TextFile
    header_line: int
    separator: str
    width: int
    padded: bool  # whether a space follows each separator
    remarks: Remarks
    _taken: list[tuple[int, str]] = field(default_factory=list)  # the lines of the present row
    _put_back: deque[tuple[int, str]] = field(default_factory=deque)

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        if self.separator == "\t" and self._quotes_are_text():
            for number, line in self._lines():
                yield self._where(number), line.rstrip("\n").split(self.separator)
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
            where = self._where(self._taken[0][0])
            if len(self._taken) > 1:
                if len(cells) != self.width and self._mended(self._taken[0][1]):
                    raise csv.Error("a quote is not closed")
                if self._took_whole_rows():
                    self.remarks.add(
                        where, "quotes make one row of lines that each look like a row"
                    )
            self._taken.clear()
            yield where, cells

    @cached_property
    def _rules(self) -> dict[str, Any]:
        """Spark puts a backslash before a quote. It counts as an escape only if it has to."""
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
        lines = (line for _, line in self._taken if line.strip())
        cells = [line.count(self.separator) + 1 for line in lines]
        return cells[0] == cells[-1] == min(cells) == self.width

    def _irregular_row(self, error: csv.Error) -> tuple[str, list[str]]:
        """The first line by itself. Those that its quote swallowed are read again."""
        (number, line), *swallowed = self._taken
        where, cells = self._where(number), self._mended(line)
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

    def _mended(self, line: str) -> list[str] | None:
        for pattern in _lenient_cells(self.separator):
            matches = list(
                islice(pattern.finditer(line.rstrip("\n") + self.separator), self.width + 1)
            )
            if len(matches) == self.width:
                return [m[2] if m[1] is None else re.sub(r'["\\]"', '"', m[1]) for m in matches]
        return None

    def _quotes_are_text(self) -> bool:
        """As in most TSV files: each line is a row, and few cells with a quote are in quotes."""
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

    def _where(self, number: int) -> str:
        return f"{self.file.path}, line {number}"


@cache
def _lenient_cells(separator: str) -> list[re.Pattern[str]]:
    """A cell in quotes that may hold loose ones; and else a cell whose quotes are all its own."""
    end = re.escape(separator)
    insides = (rf'(?:\\"|""|[^"]|"(?! *{end}))*+', r'(?:[^"]|"")*+')
    return [re.compile(rf'"({inside})" *{end}|([^{end}]*){end}') for inside in insides]
