"""Training as Ray Tune trials."""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from orchestrator.engine.analyses import run_in_this_seat
from orchestrator.engine.losses import Losses
from orchestrator.jobs import Job, Schedule
from orchestrator.resources import Seats
from orchestrator.workspace.records import SCORES
from workloads.errors import StorageError


def run_trials(
    schedule: Schedule, seats: Seats, on_start: Callable[[Job], None], storage: Path
) -> None:
    dispatcher = _Dispatcher(schedule, on_start)
    tune.Tuner(
        tune.with_resources(_trial, {"cpu": seats.threads, "gpu": seats.gpus}),
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(dispatcher),
            scheduler=_Scheduler(dispatcher),
            num_samples=-1,
            max_concurrent_trials=seats.count,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep", storage_path=str(storage), callbacks=[_Watcher(dispatcher)], verbose=0
        ),
    ).fit()
    if dispatcher.outage:
        raise StorageError(dispatcher.outage)


def _trial(config: dict[str, Any]) -> None:
    """A trial's own errors are recorded, not raised: an error in Tune means a lost worker."""
    from orchestrator.work import analyse, train

    job = Job.model_validate_json(config["job"])
    try:
        trained = train(job, lambda epoch: tune.report({"epoch": epoch.number, **epoch.metrics}))
        if trained and analyse(job, SCORES):
            run_in_this_seat(job)
    except StorageError as error:
        tune.report({"outage": str(error)})


class _Dispatcher:
    """Gives Tune the schedule's jobs, and those whose worker was lost once more."""

    def __init__(self, schedule: Schedule, on_start: Callable[[Job], None]) -> None:
        self.outage: str | None = None
        self._schedule = schedule
        self._on_start = on_start
        self._running: dict[str, Job] = {}
        self._again: deque[Job] = deque()
        self._losses = Losses()

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if self.outage:
            return tune.search.Searcher.FINISHED
        job = self._again.popleft() if self._again else self._schedule.next_job()
        if job is None:
            return None if self._running else tune.search.Searcher.FINISHED
        self._running[trial_id] = job
        self._on_start(job)
        return {"job": job.model_dump_json()}

    def stops(self, trial: Trial, result: dict[str, Any]) -> bool:
        self.outage = self.outage or result.get("outage")
        return "epoch" in result and self._schedule.stops(self._running[trial.trial_id])

    def ended(self, trial: Trial, *, lost: bool) -> None:
        job = self._running.pop(trial.trial_id)
        if self.outage:
            return
        if lost and self._losses.retries(job, trial.get_error()):
            self._again.append(job)
        else:
            self._schedule.ended(job)


class _Hook:
    """Tune calls the dispatcher through three kinds of hook."""

    def __init__(self, dispatcher: _Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune saves its state, which is never read back


class _Searcher(_Hook, tune.search.Searcher):
    def suggest(self, trial_id: str) -> Any:
        return self._dispatcher.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass


class _Scheduler(_Hook, tune.schedulers.FIFOScheduler):
    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self.STOP if self._dispatcher.stops(trial, result) else self.CONTINUE


class _Watcher(_Hook, tune.Callback):
    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        self._dispatcher.ended(trial, lost=False)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self._dispatcher.ended(trial, lost=True)
