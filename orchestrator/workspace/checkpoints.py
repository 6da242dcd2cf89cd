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

    def save(self, epochs: int, steps: int, write: Callable[[Path], None]) -> None:
        """Older ones, and what a killed worker left half written, make room first."""
        names = self.folder.names()
        for stale in set(names) - {_latest(names)}:
            (self.folder / stale).remove_file()
        with (self.folder / f"{epochs:06}-{steps:09}.safetensors").writing() as temporary:
            write(temporary)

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
