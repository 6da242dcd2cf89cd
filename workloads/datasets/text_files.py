"""Read text a line at a time, so that every error names its file and line."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from workloads.errors import InputError, brief

MAX_LINE_CHARACTERS = 1_000_000
DAMAGED = "the file is cut short or damaged"

_UNDECODED = re.compile("[\udc80-\udcff]")  # what surrogateescape makes of an invalid byte


class Lines:
    """Iterates over lines of UTF-8, or of UTF-16 with a byte order mark as Windows saves it."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name = name
        self.number = 0
        self.lenient = False  # whether to allow bytes that are not UTF-8
        self._stream = io.BufferedReader(stream)  # type: ignore[type-var]

    @property
    def where(self) -> str:
        return f"{self.name}, line {self.number}"

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")

    def __iter__(self) -> Iterator[str]:
        wide = self._stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding, errors = ("utf-16", "replace") if wide else ("utf-8-sig", "surrogateescape")
        self._text = io.TextIOWrapper(self._stream, encoding, errors)
        while line := self._text.readline(MAX_LINE_CHARACTERS + 1):
            self.number += 1
            if len(line) > MAX_LINE_CHARACTERS and not line.endswith("\n"):
                raise self.error(f"a line may have at most {MAX_LINE_CHARACTERS:,} characters")
            if not (line.isascii() or self.lenient) and _UNDECODED.search(line):
                raise self.error("this is not UTF-8; save the file as UTF-8")
            yield line

    def filled(self) -> Iterator[str]:
        """Yield the lines that are not blank, stripped."""
        return filter(None, map(str.strip, self))

    def cells(self, **dialect: Any) -> Iterator[list[str]]:
        """Yield the rows of a CSV file that are not blank."""
        csv.field_size_limit(MAX_LINE_CHARACTERS)
        try:
            for row in csv.reader(self, strict=True, **dialect):
                if any(map(str.strip, row)):
                    yield row
        except csv.Error as error:
            raise self.error(f"{error}; {DAMAGED}") from None

    def records(
        self, columns: Sequence[str], optional: Sequence[str] = (), **dialect: Any
    ) -> Iterator[dict[str, str]]:
        """Yield each row's cells in the named columns of a CSV file that has a header."""
        rows = self.cells(**dialect)
        header = [name.strip().lower() for name in next(rows, [])]
        if absent := [name for name in columns if name not in header]:
            separator = "tab" if dialect.get("delimiter") == "\t" else "comma"
            raise InputError(
                f"{self.name}: its {separator}-separated header has no column '{absent[0]}'; "
                f"the first row has {brief(header)}"
            )
        places = {name: header.index(name) for name in (*columns, *optional) if name in header}
        for row in rows:
            if len(row) != len(header):
                raise self.error(f"{len(row)} cells under a header of {len(header)}; {DAMAGED}")
            yield {name: row[place] for name, place in places.items()}


@contextmanager
def open_lines(path: Path) -> Iterator[Lines]:
    try:
        stream = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    with stream:
        yield Lines(stream, str(path))


def read_text(path: Path) -> str:
    with open_lines(path) as lines:
        return "".join(lines)
