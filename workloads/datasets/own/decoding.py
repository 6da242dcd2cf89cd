"""A user's file as text: Unicode, or else the code page that Excel saves in on Western Windows."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self, TextIO

from workloads.datasets.archives import open_bytes
from workloads.datasets.own.records import MAX_ROW_CHARACTERS, Remarks
from workloads.errors import InputError

_CHUNK = 1 << 20
_MARKS = {  # UTF-32's begins as UTF-16's does
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_RUNS_OF_UNDECODED = re.compile("[\udc80-\udcff]{4,}")
_BEYOND_ASCII = re.compile("[^\x00-\x7f\udc80-\udcff\ufeff]")
_ADVICE = "save the file as UTF-8, or name its encoding with data.encoding"


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @classmethod
    def at(cls, path: Path, encoding: str | None, remarks: Remarks) -> Self:
        file = cls(path, encoding or _unicode_form(path))
        if (line := file._first_undecodable_line()) is None:
            return file
        western, where = cls(path, "cp1252"), f"{path}, line {line}"
        may_be_western = not encoding and file.encoding == "utf-8" and _is_western(path)
        if not may_be_western or western._first_undecodable_line():
            raise InputError(f"{where}: this is not {file.encoding.upper()}; {_ADVICE}")
        remarks.add(where, "this is not UTF-8, so the file is read as Windows-1252 (data.encoding)")
        return western

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Every kind of line end is read as one character."""
        with open_bytes(self.path) as stream:
            if stream.read(3) != codecs.BOM_UTF8:
                stream.seek(0)
            yield io.TextIOWrapper(stream, self.encoding)

    def lines(self) -> Iterator[tuple[int, str]]:
        with self.open() as text:
            for number, line in enumerate(iter(partial(text.readline, MAX_ROW_CHARACTERS), ""), 1):
                if len(line) == MAX_ROW_CHARACTERS:
                    raise too_long(f"{self.path}, line {number}")
                yield number, line.removeprefix("\ufeff")  # files that were joined each have one

    def _first_undecodable_line(self) -> int | None:
        decoder, line = codecs.getincrementaldecoder(self.encoding)(), 1
        with open_bytes(self.path) as stream:
            try:
                while chunk := stream.read(_CHUNK):
                    line += decoder.decode(chunk).count("\n")
                decoder.decode(b"", final=True)
            except UnicodeError as error:
                before = (
                    error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
                )
                return line + before.count(b"\n")
        return None


def too_long(where: str) -> InputError:
    return InputError(f"{where}: a row may have at most {MAX_ROW_CHARACTERS:,} characters")


def _unicode_form(path: Path) -> str:
    with open_bytes(path) as stream:
        head = stream.read(4)
    for encoding, marks in _MARKS.items():
        if head.startswith(marks):
            return encoding
    unmarked: dict[tuple[bool, ...], str] = {
        (True, False, True, False): "utf-16-le",
        (False, True, False, True): "utf-16-be",
    }
    return unmarked.get(tuple(map(bool, head)), "utf-8")


def _is_western(path: Path) -> bool:
    """Damaged UTF-8 still has whole characters, and in other scripts whole words are not ASCII."""
    undecoded = in_runs = decoded = 0
    with open_bytes(path) as stream:
        while chunk := stream.read(_CHUNK):
            text = chunk.decode(errors="surrogateescape")
            undecoded += len(_UNDECODED.findall(text))
            in_runs += sum(map(len, _RUNS_OF_UNDECODED.findall(text)))
            decoded += len(_BEYOND_ASCII.findall(text))
    return 100 * decoded < undecoded and 4 * in_runs < undecoded
