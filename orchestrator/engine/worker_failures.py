"""Workers that die: how often a step is tried again, and what is said when it is given up."""

from collections import Counter
from collections.abc import Hashable

from ray.exceptions import RayTaskError

from orchestrator.worker.tasks import TrialTask
from workloads.errors import headline

RETRIES = 2


class WorkerFailures:
    """Counts them at each point of a trial, so one that makes progress is always tried again."""

    def __init__(self) -> None:
        self._counts: Counter[Hashable] = Counter()

    def retries(self, task: TrialTask, error: object) -> bool:
        """Whether the job deserves another worker. If not, its step is recorded as failed."""
        state = task.patiently(task.trial.state)
        own = filter(task.covers, state.steps)
        step = next((name for name in own if name not in state.results | state.errors), None)
        if step is None or state.ended:
            return False
        point = (task.trial.key, step, task.trial.folder.checkpoints.latest())
        self._counts[point] += 1
        if self._counts[point] > RETRIES:
            give_up(task, step, error)
        return self._counts[point] <= RETRIES


def give_up(task: TrialTask, step: str, error: object) -> None:
    if isinstance(error, RayTaskError):
        reason = headline(error.cause)
    else:
        reason = f"its worker was lost {RETRIES + 1} times in a row, perhaps for lack of memory"
    task.patiently(lambda: task.trial.steps[step].fail_from_outside(reason, error))
