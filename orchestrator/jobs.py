"""What is sent to a worker, and in which order."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, Protocol

from pydantic import BaseModel

from orchestrator.storage import locate
from orchestrator.workspace import Workspace
from orchestrator.workspace.outages import Result, patiently
from orchestrator.workspace.records import SCORES, TrialEntry
from orchestrator.workspace.steps import Status
from orchestrator.workspace.trials import TRAINING, Trial
from workloads.metrics import epoch_rank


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
            partial(max, key=partial(epoch_rank, selection=self.selection)),
        )
        return tuple(metrics[self.metric] for metrics in kept)


class Job(BaseModel, frozen=True):
    """Plain data that says which trial, where, and with how much room."""

    root: str  # the workspace's address
    entry: TrialEntry
    threads: int
    gpus: float
    gpu_bytes: int | None = None
    fast_paths: bool = True
    checkpoint_seconds: float
    storage_wait_seconds: float
    rivals: Rivals | None = None
    only: tuple[str, ...] | None = None
    """The analyses that are this job's, if other jobs have the rest."""

    @property
    def workspace(self) -> Workspace:
        return Workspace(locate(self.root))

    @property
    def trial(self) -> Trial:
        return self.workspace.trial(self.entry)

    def missing_analyses(self) -> list[str]:
        """Not those that have failed: only the next command tries them again."""
        folder = self.trial.folder.listed()
        own = (each for each in self.entry.analyses if self.covers(each.name))
        states = {each.name: folder.analysis(each).state() for each in own}
        return [name for name, state in states.items() if not (state.result or state.error)]

    def covers(self, step: str) -> bool:
        return self.only is None or step in (TRAINING, SCORES, *self.only)

    def limited_to(self, *analyses: str) -> "Job":
        return self.model_copy(update={"only": analyses})

    def patiently(self, action: Callable[[], Result]) -> Result:
        return patiently(self.workspace, self.storage_wait_seconds, action)


class Schedule(Protocol):
    """Decides what Tune runs. The sweep is over when nothing runs and there is no next job."""

    def next_job(self) -> Job | None: ...

    def ended(self, job: Job) -> None: ...


class Queue:
    """Jobs in their order. One that another command is training goes last.

    Each of the last trials' analyses is a job of its own, so that no seat idles at the end.
    """

    def __init__(self, jobs: Iterable[Job], seats: int = 1) -> None:
        whole = list(jobs)
        last = max(len(whole) - seats, 0) if seats > 1 else len(whole)
        self._jobs = deque([*whole[:last], *(job.limited_to() for job in whole[last:])])
        self._shared_out = {job.trial.key: job for job in whole[last:]}

    def next_job(self) -> Job | None:
        for _ in range(len(self._jobs)):
            if not _is_busy(self._jobs[0]):
                break
            self._jobs.rotate(-1)
        return self._jobs.popleft() if self._jobs else None

    def ended(self, job: Job) -> None:
        whole = self._shared_out.pop(job.trial.key, None)
        if whole and job.patiently(job.trial.state).status == Status.FINISHED:
            passes = {each.name: each.passes for each in job.entry.analyses}
            names = sorted(job.patiently(whole.missing_analyses), key=lambda name: -passes[name])
            self._jobs.extend(map(whole.limited_to, names))


def _is_busy(job: Job) -> bool:
    return job.patiently(lambda: job.trial.folder.busy)
