"""Decide which task runs next: from a queue, a search's draws, or a question's seeds."""

from collections import deque
from collections.abc import Callable, Iterable

from orchestrator.planning.estimate import Estimate
from orchestrator.planning.plan import Plan
from orchestrator.running.search import CellSearch, SweepSearch
from orchestrator.running.seeds import AutoSeeds
from orchestrator.worker.tasks import TrialTask
from orchestrator.workspace.outages import retry_on_outage
from orchestrator.workspace.records import TrialEntry
from orchestrator.workspace.tasks import Status


class Queue:
    """Gives out tasks in order, except that one which another command is running goes last.

    Each analysis of the last trials is a task of its own, so that no slot is idle at the end.
    """

    def __init__(self, tasks: Iterable[TrialTask], slots: int = 1) -> None:
        tasks = list(tasks)
        cut = max(len(tasks) - slots, 0) if slots > 1 else len(tasks)
        first, last = tasks[:cut], tasks[cut:]
        # The last are only trained and scored at first. `ended` then queues their analyses.
        self._tasks = deque([*first, *(task.limited_to() for task in last)])
        self._shared_out = {task.trial.key: task for task in last}

    def add(self, tasks: Iterable[TrialTask]) -> None:
        self._tasks.extend(tasks)

    def next_task(self) -> TrialTask | None:
        for _ in range(len(self._tasks)):
            if not self._tasks[0].is_busy():
                break
            self._tasks.rotate(-1)
        return self._tasks.popleft() if self._tasks else None

    def ended(self, task: TrialTask) -> None:
        whole = self._shared_out.pop(task.trial.key, None)
        if whole and task.retry_on_outage(task.trial.state).status == Status.FINISHED:
            passes = {each.name: each.passes for each in task.entry.analyses}
            names = task.retry_on_outage(whole.missing_analyses)
            self._tasks.extend(map(whole.limited_to, sorted(names, key=lambda name: -passes[name])))


class SearchSchedule:
    """Gives out the searches' draws, and then the trials that confirm the best of them.

    It calls `on_change` with the new plan whenever a point is drawn or judged.
    """

    def __init__(
        self,
        sweep_search: SweepSearch,
        task_for: Callable[[TrialEntry], TrialTask],
        on_change: Callable[[Plan], None],
        estimate: Estimate,
        storage_wait_seconds: float,
    ) -> None:
        self._wait = storage_wait_seconds
        self._search = sweep_search
        self._task_for = task_for
        self._on_change = on_change
        self._estimate = estimate
        self._running: dict[str, tuple[CellSearch, int]] = {}
        self._confirming: Queue | None = None

    def next_task(self) -> TrialTask | None:
        return retry_on_outage(self._search.workspace, self._wait, self._next_task)

    def _next_task(self) -> TrialTask | None:
        for cell in self._search.cells:
            for number in cell.startable():
                entry = cell.entry(number)
                if entry.key not in self._running:  # two points may be one trial
                    self._on_change(self._search.plan())
                    self._running[str(entry.key)] = cell, number
                    rule = cell.stopping_rule(number)
                    return self._task_for(entry).model_copy(update={"stopping": rule})
        if self._confirming is None and self._search.over:
            self._on_change(plan := self._search.plan())
            failed = {key for cell in self._search.cells for key in cell.failed}
            trials = (state.trial for state in self._estimate.longest_first(plan))
            entries = (trial.entry for trial in trials if trial.key not in failed)
            self._confirming = Queue(map(self._task_for, entries), self._estimate.slots.count)
        return self._confirming.next_task() if self._confirming else None

    def ended(self, task: TrialTask) -> None:
        if task.trial.key in self._running:
            cell, number = self._running.pop(task.trial.key)
            task.retry_on_outage(lambda: cell.ended(number))
            self._on_change(task.retry_on_outage(self._search.plan))
        elif self._confirming:
            self._confirming.ended(task)


class SeedSchedule:
    """Gives out a plan's trials, and more seeds of a comparison as soon as it asks for them."""

    def __init__(
        self,
        auto_seeds: AutoSeeds,
        plan: Plan,
        task_for: Callable[[TrialEntry], TrialTask],
        on_change: Callable[[Plan], None],
        estimate: Estimate,
    ) -> None:
        self._auto_seeds = auto_seeds
        self._task_for = task_for
        self._on_change = on_change
        self._estimate = estimate
        self._queue = Queue(())
        self._planned: frozenset[str] = frozenset()
        self._take_up(plan)

    def next_task(self) -> TrialTask | None:
        return self._queue.next_task()

    def ended(self, task: TrialTask) -> None:
        plan = task.retry_on_outage(self._auto_seeds.plan)
        if plan.run.keys_in_cells != self._planned:
            self._take_up(plan)
            self._on_change(plan)

    def _take_up(self, plan: Plan) -> None:
        new = [s for s in self._estimate.longest_first(plan) if s.trial.key not in self._planned]
        for state in new:
            state.forget_failures()
        self._queue.add(self._task_for(state.trial.entry) for state in new)
        self._planned = plan.run.keys_in_cells
