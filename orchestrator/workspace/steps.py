"""A step is a trial's training or one analysis: a folder, done once `result.json` is there."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from workloads.files import is_locked, locked, read_json, write_json


class Status(StrEnum):
    PLANNED = "planned"
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"


@dataclass(frozen=True)
class StepState:
    status: Status
    result: dict[str, Any] | None = None
    error: str | None = None
    share_done: float = 0.0


@dataclass(frozen=True)
class Step:
    folder: Path

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"

    def result(self) -> dict[str, Any] | None:
        """None unless the record, and every file that it lists, is whole."""
        result = read_json(self.folder / "result.json")
        return result if isinstance(result, dict) and intact(self.folder, result["files"]) else None

    @property
    def busy(self) -> bool:
        return is_locked(self.folder / ".lock")

    def state(self) -> StepState:
        # The lock is read first: a step that ends meanwhile then shows as ended, not as planned.
        running = self.busy
        if result := self.result():
            return StepState(Status.FINISHED, result, share_done=1.0)
        return self.unfinished_state(running)

    def unfinished_state(self, running: bool) -> StepState:
        if running:
            progress = read_json(self.folder / "progress.json") or {}
            return StepState(Status.RUNNING, share_done=progress.get("share_done", 0.0))
        if failure := read_json(self.folder / "failure.json"):
            return StepState(Status.FAILED, error=failure["error"])
        return StepState(Status.PLANNED)

    def claim(self) -> AbstractContextManager[None]:
        """Hold this while working, so that two commands never do one step at once."""
        return locked(self.folder / ".lock")

    def report(self, share_done: float) -> None:
        with suppress(OSError):
            write_json(self.folder / "progress.json", {"share_done": share_done}, durable=False)

    def reopen(self) -> None:
        (self.folder / "result.json").unlink(missing_ok=True)

    def finish(self, result: dict[str, Any]) -> None:
        """Call it last: whatever else is in the folder is then taken to be whole."""
        write_json(self.folder / "result.json", result)
        (self.folder / "progress.json").unlink(missing_ok=True)
        self.forget_failure()

    def fail(self, error: str) -> None:
        write_json(self.folder / "failure.json", {"error": error})

    def fail_from_outside(self, error: str, details: object) -> None:
        """Record a failure that the step could not: its process died, or never got to it."""
        self.fail(error)
        with self.log.open("a") as log:
            print(details, file=log)

    def forget_failure(self) -> None:
        (self.folder / "failure.json").unlink(missing_ok=True)


def sizes_of(files: Iterable[Path]) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in sorted(files)}


def intact(folder: Path, sizes: Mapping[str, int]) -> bool:
    try:
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except FileNotFoundError:
        return False
