"""What is sent to a worker, and in which order."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, Protocol

from pydantic import BaseModel

from orchestrator.storage import locate
from orchestrator.workspace import Workspace
from orchestrator.workspace.outages import Result, patiently
from orchestrator.workspace.records import TrialEntry
from orchestrator.workspace.trials import Trial


class Rivals(BaseModel, frozen=True):
    """All that ASHA needs to judge a search's trial, so that its worker can stop it."""

    metric: str
    selection: str  # the metric that chooses the kept epoch
    epochs: int
    grace_epochs: int
    reduction: float
    curves: tuple[tuple[float, ...], ...]

    def curve(self, history: Sequence[dict[str, Any]]) -> tuple[float, ...]:
        """After each epoch, the metric of the epoch that would be kept if training ended there."""
        kept: Iterable[dict[str, float]] = accumulate(
            (epoch["metrics"] for epoch in history),
            lambda best, latest: latest if latest[self.selection] > best[self.selection] else best,
        )
        return tuple(metrics[self.metric] for metrics in kept)


class Job(BaseModel, frozen=True):
    """Plain data that says which trial, where, and with how much room."""

    root: str  # the workspace's address
    entry: TrialEntry
    threads: int
    gpus: float
    checkpoint_seconds: float
    storage_wait_seconds: float
    rivals: Rivals | None = None

    @property
    def workspace(self) -> Workspace:
        return Workspace(locate(self.root))

    @property
    def trial(self) -> Trial:
        return self.workspace.trial(self.entry)

    def missing_analyses(self) -> list[str]:
        """Not those that have failed: only the next command tries them again."""
        folder = self.trial.folder.listed()
        states = {each.name: folder.analysis(each).state() for each in self.entry.analyses}
        return [name for name, state in states.items() if not (state.result or state.error)]

    def patiently(self, action: Callable[[], Result]) -> Result:
        return patiently(self.workspace, self.storage_wait_seconds, action)


class Schedule(Protocol):
    """Decides what Tune runs. The sweep is over when nothing runs and there is no next job."""

    def next_job(self) -> Job | None: ...

    def ended(self, job: Job) -> None: ...


class Queue:
    """Jobs in their order, each to its end. One that another command is training goes last."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._jobs = deque(jobs)

    def next_job(self) -> Job | None:
        for _ in range(len(self._jobs)):
            if not _is_busy(self._jobs[0]):
                break
            self._jobs.rotate(-1)
        return self._jobs.popleft() if self._jobs else None

    def ended(self, job: Job) -> None:
        pass


def _is_busy(job: Job) -> bool:
    return job.patiently(lambda: job.trial.folder.busy)
