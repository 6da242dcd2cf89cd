"""Decode a user's file, in the encoding that they name or else the one that chardet finds."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self, TextIO

from workloads.datasets.archives import open_bytes
from workloads.datasets.files.records import MAX_ROW_CHARACTERS, Remarks
from workloads.errors import InputError

_CHUNK = 1 << 20
_SAMPLE = 100_000_000  # bytes; the first accent may be far into a file
_ENCODINGS = (  # one Latin code page only, since a few accents cannot tell them apart
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"),
    *("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "cp949", "gb18030", "big5hkscs"),
)
_MIN_CONFIDENCE = 0.1  # for taking chardet's guess
_ADVICE = "save the file as UTF-8, or name its encoding with data.encoding"


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @classmethod
    def at(cls, path: Path, encoding: str | None, remarks: Remarks) -> Self:
        """Check that the whole file decodes, and warn if its encoding is a guessed code page."""
        file = cls(path, encoding or _detected(path))
        if line := file._first_undecodable_line():
            raise InputError(f"{file.where(line)}: this is not {file.encoding.upper()}; {_ADVICE}")
        is_a_guess = not (encoding or file.encoding.lower().startswith("utf"))
        if is_a_guess and (line := cls(path, "utf-8")._first_undecodable_line()):
            read_as = f"this is not UTF-8, so the file is read as {file.encoding} (data.encoding)"
            remarks.add(file.where(line), read_as)
        return file

    def where(self, line: int) -> str:
        return f"{self.path}, line {line}"

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Open the file without its BOM, reading every kind of line end as a newline."""
        with open_bytes(self.path) as stream:
            if stream.read(3) != codecs.BOM_UTF8:
                stream.seek(0)
            yield io.TextIOWrapper(stream, self.encoding)

    def lines(self) -> Iterator[tuple[int, str]]:
        with self.open() as text:
            for number, line in enumerate(iter(partial(text.readline, MAX_ROW_CHARACTERS), ""), 1):
                if len(line) == MAX_ROW_CHARACTERS:
                    raise too_long(self.where(number))
                yield number, line.removeprefix("\ufeff")  # concatenated files each have a BOM

    def _first_undecodable_line(self) -> int | None:
        decoder, line = codecs.getincrementaldecoder(self.encoding)(), 1
        with open_bytes(self.path) as stream:
            try:
                while chunk := stream.read(_CHUNK):
                    line += decoder.decode(chunk).count("\n")
                decoder.decode(b"", final=True)
            except UnicodeDecodeError as error:
                return line + error.object[: error.start].count(b"\n")
            except UnicodeError:  # such as UTF-16 without its byte order mark
                return line
        return None


def too_long(where: str) -> InputError:
    return InputError(f"{where}: a row may have at most {MAX_ROW_CHARACTERS:,} characters")


def _detected(path: Path) -> str:
    import chardet  # imported here because it takes a tenth of a second

    with open_bytes(path) as stream:
        sample = stream.read(_SAMPLE)
    found = chardet.detect(sample, max_bytes=_SAMPLE, include_encodings=_ENCODINGS)
    name = found["encoding"] or "utf-8"
    if name.lower().startswith("utf"):
        return name
    is_unsure = found["confidence"] < _MIN_CONFIDENCE and name != "Windows-1252"
    # Read as a code page, damaged UTF-8 would be garbled. Read as UTF-8, its bad line is named.
    return "utf-8" if is_unsure or _is_mostly_utf8(sample) else name


def _is_mostly_utf8(sample: bytes) -> bool:
    text = sample.decode("utf-8", "ignore")
    valid = len(text.encode())
    continuation_bytes, invalid_bytes = valid - len(text), len(sample) - valid
    return continuation_bytes > invalid_bytes
