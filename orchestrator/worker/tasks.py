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
from orchestrator.workspace.tasks import Status
from orchestrator.workspace.trials import TRAINING, Trial
from workloads.training.metrics import epoch_rank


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


class TrialTask(BaseModel, frozen=True):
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

    def limited_to(self, *analyses: str) -> "TrialTask":
        return self.model_copy(update={"only": analyses})

    def patiently(self, action: Callable[[], Result]) -> Result:
        return patiently(self.workspace, self.storage_wait_seconds, action)


class Schedule(Protocol):
    """Decides what Tune runs. The sweep is over when nothing runs and there is no next job."""

    def next_task(self) -> TrialTask | None: ...

    def ended(self, task: TrialTask) -> None: ...


class Queue:
    """Jobs in their order. One that another command is training goes last.

    Each of the last trials' analyses is a job of its own, so that no slot idles at the end.
    """

    def __init__(self, tasks: Iterable[TrialTask], slots: int = 1) -> None:
        whole = list(tasks)
        last = max(len(whole) - slots, 0) if slots > 1 else len(whole)
        self._tasks = deque([*whole[:last], *(task.limited_to() for task in whole[last:])])
        self._shared_out = {task.trial.key: task for task in whole[last:]}

    def next_task(self) -> TrialTask | None:
        for _ in range(len(self._tasks)):
            if not _is_busy(self._tasks[0]):
                break
            self._tasks.rotate(-1)
        return self._tasks.popleft() if self._tasks else None

    def ended(self, task: TrialTask) -> None:
        whole = self._shared_out.pop(task.trial.key, None)
        if whole and task.patiently(task.trial.state).status == Status.FINISHED:
            passes = {each.name: each.passes for each in task.entry.analyses}
            names = sorted(task.patiently(whole.missing_analyses), key=lambda name: -passes[name])
            self._tasks.extend(map(whole.limited_to, names))


def _is_busy(task: TrialTask) -> bool:
    return task.patiently(lambda: task.trial.folder.busy)
