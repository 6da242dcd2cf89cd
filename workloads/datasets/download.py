"""Download files, resuming where they broke off. A file gets its name only once it is verified."""

import fcntl
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from io import BufferedRandom
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from workloads.datasets.archives import files_holding, is_archive
from workloads.errors import NotDownloadedError

Observer = Callable[[str, int, int | None], None]
"""Called with a file's name, the bytes received so far, and its size if the server gave it."""

_ATTEMPTS = 3
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 1 << 16


def ignore_progress(_name: str, _done: int, _total: int | None) -> None:
    pass


@dataclass(frozen=True)
class RemoteFile:
    url: str
    sha256: str | None = None
    git_blob_id: str | None = None
    holds: str | None = None  # the pattern of a member, which identifies an unpacked copy
    alone: bool = True  # whether it has its folder to itself, so any archive there is a copy
    required: bool = True

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def find(self, folder: Path) -> Path | None:
        """Return the file anywhere under the folder, or else an unpacked or repacked copy of it."""
        found = sorted(folder.rglob(self.name), key=lambda path: (len(path.parts), path))
        copies = files_holding(folder, self.holds) if self.holds else []
        loose = [path for path in copies if not is_archive(path)]
        stem = self.holds.partition("*")[0] if self.holds else ""
        packed = [path for path in copies if self.alone or path.name.startswith(stem)]
        return next(iter(found + loose + packed), None)


class _ChecksumError(OSError):
    pass


def download_missing(
    files: Sequence[RemoteFile], folder: Path, observer: Observer = ignore_progress
) -> None:
    """Download the files that the folder lacks. Files that are there are left as they are."""
    # Optional files first: a download that was cut short must never pass for a whole one.
    for file in sorted(files, key=lambda file: file.required):
        if file.find(folder):
            continue
        try:
            _download(file, folder / file.name, observer)
        except (OSError, HTTPException) as error:
            missing = (each for each in files if not each.find(folder))
            urls = "".join(f"\n  {f.url}{'' if f.required else '  (optional)'}" for f in missing)
            raise NotDownloadedError(
                f"{folder} lacks files, and downloading {file.name} failed: {error}.\n"
                "Run the command again to resume, or put these files in that folder yourself "
                f"(--data-dir names the folder above it):{urls}"
            ) from error


def _download(file: RemoteFile, target: Path, observer: Observer) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.part")
    with partial.open("a+b") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        if target.exists():  # another command fetched it while this one waited
            partial.unlink(missing_ok=True)
            return
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                _receive(file, stream, observer)
                _verify(file, stream)
                stream.flush()
                partial.replace(target)
                return
            except (ConnectionError, TimeoutError, IncompleteRead, _ChecksumError):
                if not attempts_left:
                    raise


def _receive(file: RemoteFile, stream: BufferedRandom, observer: Observer) -> None:
    done = stream.seek(0, 2)
    request = Request(file.url, headers={"Range": f"bytes={done}-"} if done else {})
    try:
        response = urlopen(request, timeout=_TIMEOUT_SECONDS)
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # the partial file is complete
            return
        raise
    with response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            done = stream.truncate(0)
        total = None if response.length is None else done + response.length
        while chunk := response.read(_CHUNK_BYTES):
            done += stream.write(chunk)
            observer(file.name, done, total)
    if total is not None and done < total:
        raise ConnectionError(f"the connection closed after {done:,} of {total:,} bytes")


def _verify(file: RemoteFile, stream: BufferedRandom) -> None:
    expected = file.sha256 or file.git_blob_id
    if expected is None:  # none is published; its length was checked, and gzip has a checksum
        stream.seek(0)
        if stream.read(64).lstrip().lower().startswith((b"<!doctype", b"<html")):
            stream.truncate(0)
            raise _ChecksumError("the server sent a web page")
        return
    size = stream.seek(0, 2)
    start = hashlib.sha256() if file.sha256 else hashlib.sha1(b"blob %d\0" % size)
    stream.seek(0)
    if (found := hashlib.file_digest(stream, start.copy).hexdigest()) != expected:
        stream.truncate(0)
        raise _ChecksumError(f"its checksum is {found}, not {expected}")
