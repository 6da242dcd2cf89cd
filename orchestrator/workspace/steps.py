"""A step is a trial's training or one analysis: a folder, done once `result.json` is there."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from workloads.files import is_locked, locked, read_json, write_json


class Status(StrEnum):
    PLANNED = "planned"
    RUNNING = "running"
    FINISHED = "finished"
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
        return read_json(self.folder / "result.json")

    def state(self) -> StepState:
        # The lock is read first: a step that ends meanwhile then shows as ended, not as planned.
        running = is_locked(self.folder / ".lock")
        if result := self.result():
            return StepState(Status.FINISHED, result, share_done=1.0)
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
        write_json(self.folder / "progress.json", {"share_done": share_done}, durable=False)

    def finish(self, result: dict[str, Any]) -> None:
        """Call it last: whatever else is in the folder is then taken to be whole."""
        write_json(self.folder / "result.json", result)
        (self.folder / "progress.json").unlink(missing_ok=True)
        self.forget_failure()

    def fail(self, error: str) -> None:
        write_json(self.folder / "failure.json", {"error": error})

    def fail_from_outside(self, cause: object) -> None:
        """Record a failure that the step could not: its process died, or never got to it."""
        self.fail("its worker was lost again and again, perhaps for lack of memory")
        with self.log.open("a") as log:
            print(cause, file=log)

    def forget_failure(self) -> None:
        (self.folder / "failure.json").unlink(missing_ok=True)
