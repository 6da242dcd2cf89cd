"""A running trial's last two checkpoints: if the later is damaged, the earlier serves."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.storage import Location


@dataclass(frozen=True)
class Checkpoints:
    folder: Location

    def latest(self) -> str | None:
        return _latest(self.folder.names())

    def epochs(self) -> int | None:
        """How many whole epochs the latest holds, if there is one."""
        return int(name.partition("-")[0]) if (name := self.latest()) else None

    def save(self, epochs: int, steps: int, write: Callable[[Path], None]) -> None:
        """Older ones go only afterwards, so that there are two whenever the worker is killed."""
        names, name = self.folder.names(), f"{epochs:06}-{steps:09}.safetensors"
        with (self.folder / name).writing() as temporary:
            write(temporary)
        others = [each for each in names if each != name]
        for stale in set(others) - {_latest(others)}:  # with any that were left half written
            (self.folder / stale).remove_file()

    def restore(self, read: Callable[[Path], bool]) -> bool:
        """From the latest that `read` accepts. Later ones are deleted."""
        while name := self.latest():
            with (self.folder / name).reading() as path:
                if read(path):
                    return True
            (self.folder / name).remove_file()
        return False

    def drop(self) -> None:
        with suppress(OSError):
            self.folder.remove_folder()


def _latest(names: list[str]) -> str | None:
    return max((name for name in names if name[0].isdigit()), default=None)
