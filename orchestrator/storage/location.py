"""The interface that a workspace needs of its storage."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

ATTEMPT_PREFIX = "attempt-"


class LockLostError(Exception):
    """The holder was silent for so long that another has taken its lock."""


class BucketError(OSError):
    """An object store's failure, with advice."""


class Location(ABC):
    """A file or a folder, which need not exist. Its `str` is for people."""

    poll_seconds: ClassVar[float]
    """How often it is reasonable to look for changes."""
    lapse_seconds: ClassVar[float]
    """How long a lock may outlive its holder."""

    @property
    @abstractmethod
    def address(self) -> str:
        """The text from which `locate` finds this location again, in any process."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def __truediv__(self, relative: str) -> Self: ...

    def variables(self) -> dict[str, str]:
        """Return the environment variables by which another library finds the same server."""
        return {}

    # Looking

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def size(self) -> int | None:
        """Return the file's size, or None if it is not there."""

    @abstractmethod
    def names(self) -> list[str]:
        """Return the sorted names of what is directly in the folder."""

    @abstractmethod
    def files(self) -> dict[str, int]:
        """Return the size of each file in the folder, at any depth, by its relative path."""

    def listed(self) -> Self:
        """Return the same folder for many quick queries, which may all be answered as of now."""
        return self

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Map a function that uses this storage over the items, in parallel where that helps."""
        return list(map(function, items))

    # Reading

    @abstractmethod
    def open(self) -> AbstractContextManager[BinaryIO]: ...

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_json(self) -> Any:
        """Return the document, or None if it is missing or damaged."""
        try:
            return json.loads(self.read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    @abstractmethod
    def reading(self) -> AbstractContextManager[Path]:
        """Yield a local path to the file or folder, which is valid until the block ends."""

    @abstractmethod
    def local_copy(self) -> Path:
        """Return a lasting local path, fetched once for all of this machine's processes."""

    # Writing

    @abstractmethod
    def make_folder(self) -> None:
        """Make the folder. Its parent must exist."""

    @abstractmethod
    def write_bytes(self, content: bytes, *, durable: bool = True) -> None: ...

    def write_json(self, document: Any, *, durable: bool = True) -> None:
        text = json.dumps(document, indent=1, allow_nan=False)
        self.write_bytes(f"{text}\n".encode(), durable=durable)

    @abstractmethod
    def writing(self) -> AbstractContextManager[Path]:
        """Yield a path to write, which replaces this file if the block succeeds."""

    @abstractmethod
    def copy_from(self, file: Path) -> None: ...

    @abstractmethod
    def editing(self) -> AbstractContextManager[Path]:
        """Yield a path to the file or folder, whose changes are saved if the block succeeds."""

    @abstractmethod
    def logging(self) -> AbstractContextManager[Path]:
        """Yield a path that is saved as it grows. A failure to save never fails the block."""

    @abstractmethod
    def remove_file(self) -> None:
        """Remove the file, if it is there."""

    @abstractmethod
    def remove_folder(self) -> None:
        """Remove the folder if it is there, as nearly atomically as the storage allows."""

    @abstractmethod
    def move_folder(self, target: Self) -> None: ...

    # Locking

    @abstractmethod
    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        """Wait for the lock, and hold it. Calling what it yields may raise `LockLostError`."""

    @abstractmethod
    def is_locked(self) -> bool: ...

    @abstractmethod
    def new_attempt(self) -> str:
        """Return a prefix that keeps a lock holder's files apart from a later holder's."""

    def drop_attempts(self, *, but: str) -> None:
        """Remove the files of every holder except the one with this prefix."""
        for name in self.names():
            if name.startswith(ATTEMPT_PREFIX) and f"{name}/" != but:
                (self / name).remove_folder()
