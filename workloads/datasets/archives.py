"""A publisher's files, packed or unpacked. Archives are read in place: nothing is ever unpacked."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from workloads.datasets.text_files import DAMAGED, Lines
from workloads.errors import InputError

MAX_DOCUMENT_BYTES = 10_000_000

_COMPRESSIONS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_TAR_ENDINGS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)


class Document(NamedTuple):
    path: PurePosixPath
    where: str
    content: bytes


class _Member(NamedTuple):
    path: PurePosixPath
    where: str
    stream: IO[bytes]


def holders(folder: Path, pattern: str) -> list[Path]:
    """The loose files whose paths end in `pattern`, or else the archives that might hold some."""
    name = PurePosixPath(pattern).name
    # One known file may have been taken out of its folder. A document's folder is its label.
    patterns = [f"**/{pattern}", *([] if name.startswith("*") else [name])]
    loose = (
        path
        for each, ending in product(patterns, ("", *_COMPRESSIONS))
        for base in (folder, *(child for child in folder.glob("*") if child.is_symlink()))
        for path in base.glob(each + ending)
        if _is_content(path.relative_to(folder)) and path.is_file() and not is_archive(path)
    )
    archives = (path for path in folder.glob("*") if is_archive(path) and path.name[0] != ".")
    return sorted(set(loose) or archives, key=lambda path: (len(path.parts), path))


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", *_TAR_ENDINGS))


@contextmanager
def open_member(folder: Path, pattern: str) -> Iterator[Lines]:
    """The first file under the folder, or in an archive there, whose path ends in `pattern`."""
    for path in holders(folder, pattern):
        with open_packed(path, pattern) as lines:
            if lines:
                yield lines
                return
    raise _lacking(folder, pattern)


@contextmanager
def open_packed(path: Path, pattern: str) -> Iterator[Lines | None]:
    """A file, compressed or not; or an archive's first member that matches, if there is one."""
    with _naming_damage(path), closing(_members(path, pattern)) as members:
        first = next(members, None)
        yield Lines(first.stream, first.where) if first else None
        for _ in members:  # a compressed archive's checksum is at its end
            pass


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """One file, compressed or not."""
    with _naming_damage(path), _COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb") as stream:
        yield stream


def documents(folder: Path, pattern: str) -> Iterator[Document]:
    """Every small file whose path ends in `pattern`, each under the name that the pattern spans."""
    depth, seen = len(PurePosixPath(pattern).parts), set()
    for path in holders(folder, pattern):
        with _naming_damage(path):
            for member in _members(path, pattern):
                content = _content(member, MAX_DOCUMENT_BYTES)
                name = PurePosixPath(*member.path.parts[-depth:])
                if name not in seen and len(name.parts) == depth:
                    seen.add(name)
                    yield Document(name, member.where, content)
    if not seen:
        raise _lacking(folder, pattern)


def documents_in(place: Path, patterns: Sequence[str], most_bytes: int) -> Iterator[Document]:
    """The files of one folder, or of one archive, that match any of the patterns."""
    files = (file for pattern in patterns for file in place.glob(pattern) if file.is_file())
    for path in files if place.is_dir() else [place]:
        with _naming_damage(path):
            for member in _members(path, "*"):
                if any(map(member.path.match, patterns)) and not member.path.name.startswith("."):
                    yield Document(member.path, member.where, _content(member, most_bytes))


def member_names(archive: Path) -> list[str]:
    with _naming_damage(archive):
        return [str(member.path) for member in _members(archive, "*")]


def _members(path: Path, pattern: str) -> Any:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if not entry.is_dir() and _matches(name := PurePosixPath(entry.filename), pattern):
                    with _zipped(archive, entry, path) as stream:
                        yield _Member(name, f"{path}: {name}", stream)
        return
    with _COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb") as stream:
        if not is_archive(path):
            yield _Member(PurePosixPath(path), str(path), stream)
            return
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for info in tar:
                if info.isfile() and _matches(name := PurePosixPath(info.name), pattern):
                    yield _Member(name, f"{path}: {name}", tar.extractfile(info) or io.BytesIO())
        while stream.read(1 << 20):
            pass


def _content(member: _Member, most_bytes: int) -> bytes:
    content = bytearray()
    while chunk := member.stream.read(1 << 20):
        content += chunk
        if len(content) > most_bytes:
            raise InputError(f"{member.where}: more than {most_bytes:,} bytes")
    return bytes(content)


def _zipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, path: Path) -> IO[bytes]:
    try:
        return archive.open(entry)
    except RuntimeError as error:  # it is encrypted, or compressed by a method that Python lacks
        raise InputError(f"{path}: {error}; unpack it yourself") from None


def _matches(name: PurePosixPath, pattern: str) -> bool:
    ending = PurePosixPath(pattern).name if len(name.parts) == 1 else pattern
    return name.match(ending) and _is_content(name)


def _is_content(path: PurePosixPath | Path) -> bool:
    """Not what macOS adds to a folder or an archive, nor an unfinished download."""
    return "__MACOSX" not in path.parts and not path.name.startswith(".") and path.suffix != ".part"


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path}: {error}; {DAMAGED}, or not what its name says; replace or delete it"
        ) from None


def _lacking(folder: Path, pattern: str) -> InputError:
    archives = ", ".join(path.name for path in holders(folder, pattern))
    inside = f", and none is in {archives}: is that the right archive?" if archives else ""
    return InputError(f"{folder} has no file {pattern}{inside}")
