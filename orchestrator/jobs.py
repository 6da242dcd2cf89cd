"""What is sent to a worker, and in which order."""

from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from orchestrator.workspace import Workspace
from orchestrator.workspace.outages import Result, patiently
from orchestrator.workspace.records import TrialEntry
from orchestrator.workspace.trials import Trial


class Job(BaseModel, frozen=True):
    """Plain data that says which trial, where, and with how much room."""

    root: Path
    entry: TrialEntry
    threads: int
    gpus: float
    checkpoint_seconds: float
    storage_wait_seconds: float

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.root)

    @property
    def trial(self) -> Trial:
        return self.workspace.trial(self.entry)

    def missing_analyses(self) -> list[str]:
        folder = self.trial.folder
        return [each.name for each in self.entry.analyses if not folder.analysis(each).result()]

    def patiently(self, action: Callable[[], Result]) -> Result:
        return patiently(self.workspace, self.storage_wait_seconds, action)


class Schedule(Protocol):
    """Decides what Tune runs. The sweep is over when nothing runs and there is no next job."""

    def next_job(self) -> Job | None: ...

    def stops(self, job: Job) -> bool:
        """Asked after each epoch, while the trial waits."""

    def ended(self, job: Job) -> None: ...


class Queue:
    """Jobs in their order, each to its end. One that another command is training goes last."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._jobs = deque(jobs)

    def next_job(self) -> Job | None:
        for _ in range(len(self._jobs)):
            if not self._jobs[0].trial.folder.busy:
                break
            self._jobs.rotate(-1)
        return self._jobs.popleft() if self._jobs else None

    def stops(self, job: Job) -> bool:
        return False

    def ended(self, job: Job) -> None:
        pass
