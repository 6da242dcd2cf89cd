"""What a workspace needs of its storage."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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
        """What `locate` takes, in any process."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def __truediv__(self, relative: str) -> Self: ...

    def variables(self) -> dict[str, str]:
        """What another library needs in its environment to find the address's server."""
        return {}

    # Looking

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def size(self) -> int | None:
        """Of a file; None if it is not there."""

    @abstractmethod
    def names(self) -> list[str]:
        """Of what is directly in a folder, sorted."""

    @abstractmethod
    def files(self) -> dict[str, int]:
        """The size of each file in a folder, at any depth, by its relative path."""

    def listed(self) -> Self:
        """The same folder, for many questions at once. Its answers may all date from now."""
        return self

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Call a function that waits on this storage for each item, at once where that helps."""
        return list(map(function, items))

    # Reading

    @abstractmethod
    def open(self) -> AbstractContextManager[BinaryIO]: ...

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_json(self) -> Any:
        """The document, or None: a damaged record counts as one that was never written."""
        try:
            return json.loads(self.read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    @abstractmethod
    def reading(self) -> AbstractContextManager[Path]:
        """The file or folder on this machine's disk, for as long as the block lasts."""

    @abstractmethod
    def local_copy(self) -> Path:
        """The same, fetched once for all of this machine's processes, and kept."""

    # Writing

    @abstractmethod
    def make_folder(self) -> None:
        """If its parent is there."""

    @abstractmethod
    def write_bytes(self, content: bytes, *, durable: bool = True) -> None: ...

    def write_json(self, document: Any, *, durable: bool = True) -> None:
        text = json.dumps(document, indent=1, allow_nan=False)
        self.write_bytes(f"{text}\n".encode(), durable=durable)

    @abstractmethod
    def writing(self) -> AbstractContextManager[Path]:
        """A path to write, which replaces this file if the block succeeds."""

    @abstractmethod
    def copy_from(self, file: Path) -> None: ...

    @abstractmethod
    def editing(self) -> AbstractContextManager[Path]:
        """A path to add to, as a file or a folder. It is saved if the block succeeds."""

    @abstractmethod
    def logging(self) -> AbstractContextManager[Path]:
        """The same, but saved as it grows, and never a reason for the block to fail."""

    @abstractmethod
    def remove_file(self) -> None:
        """If it is there."""

    @abstractmethod
    def remove_folder(self) -> None:
        """If it is there, and as nearly in one step as the storage allows."""

    @abstractmethod
    def move_folder(self, target: Self) -> None: ...

    # Taking turns

    @abstractmethod
    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        """Wait for the lock, and hold it. Calling what it yields may raise `LockLostError`."""

    @abstractmethod
    def is_locked(self) -> bool: ...

    @abstractmethod
    def new_attempt(self) -> str:
        """A prefix for the files of a lock's holder, which keeps them from a later holder's."""

    def drop_attempts(self, *, but: str) -> None:
        for name in self.names():
            if name.startswith("attempt-") and f"{name}/" != but:
                (self / name).remove_folder()
