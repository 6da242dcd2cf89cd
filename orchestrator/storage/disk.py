"""A local or shared folder: files are renamed into place, and locks die with their process."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from orchestrator.storage.location import Location
from workloads.files import is_locked, locked, replacing


@dataclass(frozen=True)
class OnDisk(Location):
    path: Path

    poll_seconds = 0.5
    lapse_seconds = 0.0

    def __str__(self) -> str:
        """Return the path as users would type it: relative, if under the current folder."""
        return os.path.relpath(self.path) if self.path.is_relative_to(Path.cwd()) else self.address

    @property
    def address(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    def __truediv__(self, relative: str) -> Self:
        return type(self)(self.path / relative)

    def exists(self) -> bool:
        return self.path.exists()

    def size(self) -> int | None:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return None

    def names(self) -> list[str]:
        try:
            return sorted(os.listdir(self.path))  # noqa: PTH208 (only the names are wanted)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def files(self) -> dict[str, int]:
        sizes = {}
        for folder, _, names in os.walk(self.path):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):  # a running trial has just replaced it
                    sizes[path.relative_to(self.path).as_posix()] = path.stat().st_size
        return dict(sorted(sizes.items()))

    def open(self) -> BinaryIO:
        return self.path.open("rb")

    def reading(self) -> AbstractContextManager[Path]:
        return nullcontext(self.path)

    def local_copy(self) -> Path:
        return self.path

    def make_folder(self) -> None:
        self.path.mkdir(exist_ok=True)

    def write_bytes(self, content: bytes, *, durable: bool = True) -> None:
        with replacing(self.path, durable=durable) as temporary:
            temporary.write_bytes(content)

    def writing(self) -> AbstractContextManager[Path]:
        return replacing(self.path)

    def copy_from(self, file: Path) -> None:
        with self.writing() as temporary:
            shutil.copyfile(file, temporary)

    def editing(self) -> AbstractContextManager[Path]:
        return nullcontext(self.path)

    def logging(self) -> AbstractContextManager[Path]:
        return nullcontext(self.path)

    def remove_file(self) -> None:
        self.path.unlink(missing_ok=True)

    def remove_folder(self) -> None:
        removed = self.path.with_name(f".{self.name}.removed")
        shutil.rmtree(removed, ignore_errors=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path.rename(removed), ignore_errors=True)

    def move_folder(self, target: Self) -> None:
        self.path.rename(target.path)

    @contextmanager
    def lock(self) -> Iterator[Callable[[], None]]:
        with locked(self.path):
            yield lambda: None

    def is_locked(self) -> bool:
        return is_locked(self.path)

    def new_attempt(self) -> str:
        return ""  # no holder outlives its lock
