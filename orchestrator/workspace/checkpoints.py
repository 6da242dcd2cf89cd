"""A running trial's last two checkpoints: if the later is damaged, the earlier serves."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from workloads.files import replacing


@dataclass(frozen=True)
class Checkpoints:
    folder: Path

    def latest(self) -> Path | None:
        return max(self.folder.glob("[0-9]*.safetensors"), default=None)

    def save(self, epochs: int, steps: int, write: Callable[[Path], None]) -> None:
        """Older ones, and what a killed worker left half written, make room first."""
        for stale in set(self.folder.glob("*")) - {self.latest()}:
            stale.unlink()
        with replacing(self.folder / f"{epochs:06}-{steps:09}.safetensors") as temporary:
            write(temporary)

    def restore(self, read: Callable[[Path], bool]) -> bool:
        """From the latest that `read` accepts. Later ones are deleted."""
        while path := self.latest():
            if read(path):
                return True
            path.unlink()
        return False

    def drop(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
