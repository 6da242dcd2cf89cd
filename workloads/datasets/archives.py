"""Find and read data files, whether loose, compressed or in an archive. Nothing is unpacked."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from workloads.errors import InputError, brief

MAX_DOCUMENT_BYTES = 10_000_000
MAX_LINE_CHARACTERS = 1_000_000
DAMAGED = "the file is cut short or damaged"

_COMPRESSIONS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_TAR_ENDINGS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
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


class Document(NamedTuple):
    path: PurePosixPath
    where: str
    content: bytes


class _Member(NamedTuple):
    path: PurePosixPath
    where: str
    stream: IO[bytes]

    def read(self, max_bytes: int) -> bytes:
        content = bytearray()
        while chunk := self.stream.read(1 << 20):  # `read(max_bytes)` would allocate that much
            content += chunk
            if len(content) > max_bytes:
                raise InputError(f"{self.where}: more than {max_bytes:,} bytes")
        return bytes(content)


def files_holding(folder: Path, pattern: str) -> list[Path]:
    """Return the loose files whose paths end in `pattern`, or else the folder's archives."""
    name = PurePosixPath(pattern).name
    patterns = [f"**/{pattern}"]
    if not name.startswith("*"):  # one file may be moved up; documents' folders are their labels
        patterns.append(name)
    loose = (
        path
        for each, ending in product(patterns, ("", *_COMPRESSIONS))
        for base in _with_links(folder)
        for path in base.glob(each + ending)
        if _is_content(path.relative_to(folder)) and path.is_file() and not is_archive(path)
    )
    archives = (path for path in folder.glob("*") if is_archive(path) and path.name[0] != ".")
    return sorted(set(loose) or archives, key=lambda path: (len(path.parts), path))


def files_under(folder: Path) -> list[Path]:
    """Return every path that `files_holding` could find."""
    return [path for base in _with_links(folder) for path in base.rglob("*")]


def _with_links(folder: Path) -> list[Path]:
    """Return the folder and the symbolic links in it, which `**` does not follow."""
    return [folder, *(child for child in folder.glob("*") if child.is_symlink())]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", *_TAR_ENDINGS))


@contextmanager
def open_member(folder: Path, pattern: str) -> Iterator[Lines]:
    """Open the first file under the folder, or in an archive there, that matches `pattern`."""
    for path in files_holding(folder, pattern):
        with open_packed(path, pattern) as lines:
            if lines:
                yield lines
                return
    raise _lacking(folder, pattern)


@contextmanager
def open_packed(path: Path, pattern: str) -> Iterator[Lines | None]:
    """Open a file, or an archive's first member that matches. Yield None if none does."""
    with _reporting_damage(path), closing(_members(path, pattern)) as members:
        first = next(members, None)
        yield Lines(first.stream, first.where) if first else None
        for _ in members:  # a compressed archive's checksum is at its end
            pass


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open one file, decompressing it if its suffix says so."""
    with (
        _reporting_damage(path),
        _COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb") as stream,
    ):
        yield stream


def documents(folder: Path, pattern: str) -> Iterator[Document]:
    """Yield every small file that matches `pattern`, named by the part of its path that matches."""
    depth, seen = len(PurePosixPath(pattern).parts), set()
    for path in files_holding(folder, pattern):
        with _reporting_damage(path):
            for member in _members(path, pattern):
                content = member.read(MAX_DOCUMENT_BYTES)
                name = PurePosixPath(*member.path.parts[-depth:])
                if name not in seen and len(name.parts) == depth:
                    seen.add(name)
                    yield Document(name, member.where, content)
    if not seen:
        raise _lacking(folder, pattern)


def documents_in(place: Path, patterns: Sequence[str], max_bytes: int) -> Iterator[Document]:
    """Yield the files of one folder or archive that match any of the patterns."""
    files = (file for pattern in patterns for file in place.glob(pattern) if file.is_file())
    for path in files if place.is_dir() else [place]:
        with _reporting_damage(path):
            for member in _members(path, "*"):
                if any(map(member.path.match, patterns)) and not member.path.name.startswith("."):
                    yield Document(member.path, member.where, member.read(max_bytes))


def member_names(archive: Path) -> list[str]:
    with _reporting_damage(archive):
        return [str(member.path) for member in _members(archive, "*")]


def _members(path: Path, pattern: str) -> Generator[_Member, None, None]:
    """Yield an archive's files that match. Any other file is its own only member."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if not entry.is_dir() and _matches(name := PurePosixPath(entry.filename), pattern):
                    try:
                        stream = archive.open(entry)
                    except RuntimeError as error:  # encrypted, or an unsupported compression
                        raise InputError(f"{path}: {error}; unpack it yourself") from None
                    with stream:
                        yield _Member(name, f"{path}: {name}", stream)
        return
    with open_bytes(path) as stream:
        if not is_archive(path):
            yield _Member(PurePosixPath(path), str(path), stream)
            return
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for info in tar:
                if info.isfile() and _matches(name := PurePosixPath(info.name), pattern):
                    yield _Member(name, f"{path}: {name}", tar.extractfile(info) or io.BytesIO())
        while stream.read(1 << 20):  # to the end, where the compression's checksum is checked
            pass


def _matches(name: PurePosixPath, pattern: str) -> bool:
    ending = PurePosixPath(pattern).name if len(name.parts) == 1 else pattern
    return name.match(ending) and _is_content(name)


def _is_content(path: PurePosixPath | Path) -> bool:
    """Whether this is a real file, and not macOS's metadata or an unfinished download."""
    return "__MACOSX" not in path.parts and not path.name.startswith(".") and path.suffix != ".part"


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turn a failure to open or decompress a file into an InputError that names it."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path}: {error}; {DAMAGED}, or not what its name says; replace or delete it"
        ) from None


def _lacking(folder: Path, pattern: str) -> InputError:
    archives = ", ".join(path.name for path in files_holding(folder, pattern))
    inside = f", and none is in {archives}: is that the right archive?" if archives else ""
    return InputError(f"{folder} has no file {pattern}{inside}")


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
