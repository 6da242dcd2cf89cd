"""An adaptive search: explore each cell's ranges on one seed, then confirm the best on all."""

from collections.abc import Callable
from dataclasses import replace

from orchestrator.forecast import Forecast
from orchestrator.jobs import Job, Queue
from orchestrator.plan import Foreseen, Plan, Planner
from orchestrator.search.cell import CellSearch
from orchestrator.space.search import Search
from orchestrator.workspace.outages import patiently
from orchestrator.workspace.records import TrialEntry


class Exploration:
    """The state of a sweep's searches, as the workspace has it."""

    def __init__(self, planner: Planner, search: Search) -> None:
        self._planner = planner
        self.workspace = planner.workspace
        self.cells = [CellSearch(planner, search, configs) for configs in search.cells]

    @property
    def over(self) -> bool:
        return all(cell.over for cell in self.cells)

    def plan(self) -> Plan:
        """With the trials that are known so far."""
        finalists = [spec for cell in self.cells for spec in cell.finalists()]
        explored = [entry for cell in self.cells for entry in cell.entries()]
        plan = self._planner.plan(finalists, explored)
        foreseen: list[Foreseen] = [each for cell in self.cells for each in cell.foreseen()]
        run = plan.run.model_copy(update={"searches": tuple(c.record() for c in self.cells)})
        return replace(plan, run=run, foreseen=tuple(foreseen))


class SearchSchedule:
    """Tells `on_change` the new plan whenever a point is drawn or judged."""

    def __init__(
        self,
        exploration: Exploration,
        job_for: Callable[[TrialEntry], Job],
        on_change: Callable[[Plan], None],
        forecast: Forecast,
        storage_wait_seconds: float,
    ) -> None:
        self._wait = storage_wait_seconds
        self._exploration = exploration
        self._job_for = job_for
        self._on_change = on_change
        self._forecast = forecast
        self._running: dict[str, tuple[CellSearch, int]] = {}
        self._confirming: Queue | None = None

    def next_job(self) -> Job | None:
        return patiently(self._exploration.workspace, self._wait, self._next_job)

    def _next_job(self) -> Job | None:
        for cell in self._exploration.cells:
            for number in cell.startable():
                entry = cell.entry(number)
                if entry.key not in self._running:  # two points may be one trial
                    self._on_change(self._exploration.plan())
                    self._running[str(entry.key)] = cell, number
                    return self._job_for(entry).model_copy(update={"rivals": cell.rivals(number)})
        if self._confirming is None and self._exploration.over:
            self._on_change(plan := self._exploration.plan())
            failed = {key for cell in self._exploration.cells for key in cell.failed}
            trials = (state.trial for state in self._forecast.longest_first(plan))
            entries = (trial.entry for trial in trials if trial.key not in failed)
            self._confirming = Queue(map(self._job_for, entries), self._forecast.seats.count)
        return self._confirming.next_job() if self._confirming else None

    def ended(self, job: Job) -> None:
        if job.trial.key in self._running:
            cell, number = self._running.pop(job.trial.key)
            job.patiently(lambda: cell.ended(number))
            self._on_change(job.patiently(self._exploration.plan))
        elif self._confirming:
            self._confirming.ended(job)
