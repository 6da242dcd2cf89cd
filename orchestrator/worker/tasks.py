"""The task that a worker is sent, and the interface of a schedule that gives out tasks."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, Protocol

from pydantic import BaseModel

from orchestrator.storage import locate
from orchestrator.workspace import Workspace
from orchestrator.workspace.outages import Result, retry_on_outage
from orchestrator.workspace.records import SCORES, PluginsEntry, TrialEntry
from orchestrator.workspace.trials import TRAINING, Trial
from workloads.training.metrics import epoch_rank


class StoppingRule(BaseModel, frozen=True):
    """What ASHA needs to judge a search's trial, so that the trial's own worker can stop it."""

    metric: str
    selection: str  # the metric that chooses the kept epoch
    epochs: int
    grace_epochs: int
    reduction: float
    curves: tuple[tuple[float, ...], ...]  # of the earlier draws

    def curve(self, history: Sequence[dict[str, Any]]) -> tuple[float, ...]:
        """Return, for each epoch, the metric of the epoch that would be kept if it were last."""
        kept: Iterable[dict[str, float]] = accumulate(
            (epoch["metrics"] for epoch in history),
            partial(max, key=partial(epoch_rank, selection=self.selection)),
        )
        return tuple(metrics[self.metric] for metrics in kept)


class TrialTask(BaseModel, frozen=True):
    """A trial to train and analyse, with its workspace and resources, as plain data."""

    root: str  # the workspace's address
    entry: TrialEntry
    plugins: PluginsEntry | None = None
    threads: int
    gpus: float
    gpu_bytes: int | None = None
    fast_paths: bool = True
    checkpoint_seconds: float
    storage_wait_seconds: float
    stopping: StoppingRule | None = None
    only: tuple[str, ...] | None = None
    """The analyses to run, if other tasks run the rest."""

    @property
    def workspace(self) -> Workspace:
        return Workspace(locate(self.root))

    @property
    def trial(self) -> Trial:
        return self.workspace.trial(self.entry)

    def missing_analyses(self) -> list[str]:
        """Return this task's analyses that have neither finished nor failed."""
        folder = self.trial.folder.listed()
        own = (each for each in self.entry.analyses if self.covers(each.name))
        states = {each.name: folder.analysis(each).state() for each in own}
        return [name for name, state in states.items() if not (state.result or state.error)]

    def is_busy(self) -> bool:
        return self.retry_on_outage(lambda: self.trial.folder.busy)

    def covers(self, name: str) -> bool:
        """Return whether this task includes the trial's training or analysis of this name."""
        return self.only is None or name in (TRAINING, SCORES, *self.only)

    def limited_to(self, *analyses: str) -> "TrialTask":
        """Return a task that trains and scores the trial, and runs only these analyses."""
        return self.model_copy(update={"only": analyses})

    def retry_on_outage(self, action: Callable[[], Result]) -> Result:
        return retry_on_outage(self.workspace, self.storage_wait_seconds, action)


class Schedule(Protocol):
    """Decides what Tune runs. The sweep is over when nothing runs and there is no next task."""

    def next_task(self) -> TrialTask | None: ...

    def ended(self, task: TrialTask) -> None: ...
