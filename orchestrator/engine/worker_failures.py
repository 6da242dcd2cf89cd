"""Retry a task whose worker died, and record it as failed when the retries run out."""

from collections import Counter
from collections.abc import Hashable

from ray.exceptions import RayTaskError

from orchestrator.worker.tasks import TrialTask
from workloads.errors import headline

RETRIES = 2


class WorkerFailures:
    """Counts failures since the last checkpoint, so a trial that advances is always retried."""

    def __init__(self) -> None:
        self._counts: Counter[Hashable] = Counter()

    def should_retry(self, task: TrialTask, error: object) -> bool:
        """Return whether to give the task another worker. If not, record it as failed."""
        state = task.retry_on_outage(task.trial.state)
        own = filter(task.covers, state.tasks)
        name = next((each for each in own if each not in state.results | state.errors), None)
        if name is None or state.ended:
            return False
        point = (task.trial.key, name, task.trial.folder.checkpoints.latest())
        self._counts[point] += 1
        if self._counts[point] <= RETRIES:
            return True
        give_up(task, name, error)
        return False


def give_up(task: TrialTask, name: str, error: object) -> None:
    """Record the trial's training, or the analysis of this name, as failed."""
    if isinstance(error, RayTaskError):
        reason = headline(error.cause)
    else:
        reason = f"its worker was lost {RETRIES + 1} times in a row, perhaps for lack of memory"
    task.retry_on_outage(lambda: task.trial.tasks[name].fail_from_outside(reason, error))
