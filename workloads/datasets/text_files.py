"""Reading text files so that every error names its file and line."""

import codecs
import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from workloads.errors import InputError


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 with a byte order mark, as editors on Windows save it."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8; save the file as UTF-8"
        ) from None


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after the place to name in an error about it."""
    for number, line in enumerate(io.StringIO(read_text(path), newline=None), start=1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()


def csv_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's cells in the named columns, after the place to name in an error about it."""
    reader = csv.reader(io.StringIO(read_text(path), newline=None), strict=True)
    rows = (row for row in reader if any(cell.strip() for cell in row))
    try:
        header = [name.strip().lower() for name in next(rows, [])]
        if absent := [name for name in columns if name not in header]:
            raise InputError(f"{path}: its comma-separated header has no column '{absent[0]}'")
        places = {name: header.index(name) for name in columns}
        for row in rows:
            where = f"{path}, line {reader.line_num}"
            if len(row) != len(header):
                raise InputError(
                    f"{where}: {len(row)} cells under a header of {len(header)}; "
                    "the file is cut short or damaged"
                )
            yield where, {name: row[place] for name, place in places.items()}
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}; the file is cut short or damaged"
        ) from None
