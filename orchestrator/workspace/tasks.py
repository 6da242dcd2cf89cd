"""The folder of one task: a trial's training or an analysis. It is done once it has a result."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from orchestrator.storage import Location


class Status(StrEnum):
    PLANNED = "planned"
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"


@dataclass(frozen=True)
class TaskState:
    status: Status
    result: dict[str, Any] | None = None
    error: str | None = None
    share_done: float = 0.0
    fallbacks: Sequence[str] = ()  # why it is slower on its GPU than it might be


@dataclass(frozen=True)
class TaskFolder:
    folder: Location

    @property
    def log(self) -> Location:
        return self.folder / "log.txt"

    def result(self) -> dict[str, Any] | None:
        """Return the result, or None unless it and every file that it lists are whole."""
        result = (self.folder / "result.json").read_json()
        return result if isinstance(result, dict) and intact(self.folder, result["files"]) else None

    @property
    def busy(self) -> bool:
        return (self.folder / ".lock").is_locked()

    def state(self) -> TaskState:
        # Read the lock first, so that a task that ends meanwhile shows as ended, not as planned.
        running = self.busy
        if result := self.result():
            return TaskState(Status.FINISHED, result, None, 1.0, result.get("fallbacks", ()))
        return self.unfinished_state(running)

    def unfinished_state(self, running: bool) -> TaskState:
        if running:
            progress = (self.folder / "progress.json").read_json() or {}
            share_done, fallbacks = progress.get("share_done", 0.0), progress.get("fallbacks", ())
            return TaskState(Status.RUNNING, share_done=share_done, fallbacks=fallbacks)
        if failure := (self.folder / "failure.json").read_json():
            return TaskState(Status.FAILED, error=failure["error"])
        return TaskState(Status.PLANNED)

    def claim(self) -> AbstractContextManager[Callable[[], None]]:
        """Return the lock to hold while working, so that two commands never do one task at once."""
        return (self.folder / ".lock").lock()

    def report(self, share_done: float, fallbacks: Sequence[str] = ()) -> None:
        progress = {"share_done": share_done, "fallbacks": fallbacks}
        with suppress(OSError):
            (self.folder / "progress.json").write_json(progress, durable=False)

    def reopen(self) -> None:
        (self.folder / "result.json").remove_file()

    def finish(self, result: dict[str, Any]) -> None:
        """Write the result. Call this last, since its files are then taken to be whole."""
        (self.folder / "result.json").write_json(result)
        (self.folder / "progress.json").remove_file()
        self.forget_failure()

    def fail(self, error: str) -> None:
        (self.folder / "failure.json").write_json({"error": error})

    def fail_from_outside(self, error: str, details: object) -> None:
        """Record a failure for a task whose worker died or never reached it."""
        self.folder.make_folder()
        with self.log.editing() as path, path.open("a") as log:
            print(details, file=log)
        self.fail(error)

    def forget_failure(self) -> None:
        (self.folder / "failure.json").remove_file()


def intact(folder: Location, sizes: Mapping[str, int]) -> bool:
    """Return whether each of the files is in the folder, at the given size."""
    return all((folder / name).size() == size for name, size in sizes.items())
