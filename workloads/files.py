"""Files that are whole or absent, and locks that die with their process.

A file's own folder is made if it is missing, but none above that: storage that is briefly away must
not be replaced by an empty copy.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO
from uuid import uuid4

from workloads.errors import InputError, brief


def is_address(path: str) -> bool:
    """Return whether the path is in a bucket, and not on a disk."""
    return path.startswith("s3://")


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block succeeds."""
    path.parent.mkdir(exist_ok=True)
    temporary = path.with_name(f".{uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary
        if durable:
            flush_to_disk(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def written(path: Path) -> Iterator[TextIO]:
    """Write a text file that a user asked for, and report a failure as an `InputError`."""
    try:
        with (
            replacing(path) as temporary,
            temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
        ):
            yield file
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None


def flush_to_disk(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for the lock, and hold it."""
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def absolute(key: str, value: str, folder: Path) -> str:
    """Resolve a setting's path relative to `folder`. An address stays as it is."""
    try:
        return value if is_address(value) else str((folder / Path(value).expanduser()).resolve())
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"{key}: {brief(value)} is not a usable path") from None
