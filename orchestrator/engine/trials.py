"""Training as Ray Tune trials."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from orchestrator.engine.analyses import run_in_this_seat
from orchestrator.engine.losses import Losses
from orchestrator.jobs import Job, Schedule
from orchestrator.resources import Seats
from orchestrator.workspace.records import SCORES
from workloads.checkpoints import Epoch
from workloads.errors import GpuError, InputError, StorageError


def run_trials(
    schedule: Schedule, seats: Seats, on_start: Callable[[Job], None], storage: Path
) -> None:
    dispatcher = _Dispatcher(schedule, on_start)
    tune.Tuner(
        tune.with_resources(_trial, {"cpu": seats.threads, "gpu": seats.gpus}),
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(dispatcher),
            num_samples=-1,
            max_concurrent_trials=seats.count,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep", storage_path=str(storage), callbacks=[_Watcher(dispatcher)], verbose=0
        ),
    ).fit()
    if dispatcher.halted_by:
        raise dispatcher.halted_by


def _trial(config: dict[str, Any]) -> None:
    """A trial's own errors are recorded, not raised: an error in Tune means a lost worker."""
    from orchestrator.work import analyse, train

    job = Job.model_validate_json(config["job"])

    def report(epoch: Epoch) -> None:
        tune.report({"epoch": epoch.number, **epoch.metrics})

    try:
        if train(job, report, partial(_is_given_up, job)) and analyse(job, SCORES):
            run_in_this_seat(job)
    except StorageError as error:
        tune.report({"outage": str(error)})
    except GpuError as error:  # on a node that joined after the others were checked
        tune.report({"unusable_gpu": str(error)})


def _is_given_up(job: Job, history: Sequence[dict[str, Any]]) -> bool:
    if job.rivals is None:
        return False
    from orchestrator.engine.adaptive import stopping_epoch

    return stopping_epoch(job.rivals, job.rivals.curve(history)) is not None


class _Dispatcher:
    """Gives Tune the schedule's jobs, and those whose worker was lost once more."""

    def __init__(self, schedule: Schedule, on_start: Callable[[Job], None]) -> None:
        self.halted_by: Exception | None = None
        self._schedule = schedule
        self._on_start = on_start
        self._running: dict[str, Job] = {}
        self._again: deque[Job] = deque()
        self._losses = Losses()

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        job = None
        if not self.halted_by:
            with self._halting():
                job = self._again.popleft() if self._again else self._schedule.next_job()
        if job is None:
            return None if self._running else tune.search.Searcher.FINISHED
        self._running[trial_id] = job
        self._on_start(job)
        return {"job": job.model_dump_json()}

    def ended(self, trial: Trial, *, lost: bool) -> None:
        job = self._running.pop(trial.trial_id)
        if outage := trial.last_result.get("outage"):
            self.halted_by = StorageError(outage)
        if refusal := trial.last_result.get("unusable_gpu"):
            self.halted_by = GpuError(refusal)
        _slim_down(trial)
        if self.halted_by:
            return
        with self._halting():
            if lost and self._losses.retries(job, trial.get_error()):
                self._again.append(job)
            else:
                self._schedule.ended(job)

    @contextmanager
    def _halting(self) -> Iterator[None]:
        """Let the running trials end first. Tune would also wrap the error in one of its own."""
        try:
            yield
        except (StorageError, InputError) as error:
            self.halted_by = error


def _slim_down(trial: Trial) -> None:
    """Tune keeps every trial to the end, with statistics of each number that it reported."""
    for record in (trial.metric_analysis, trial.metric_n_steps, trial.config):
        record.clear()
    trial.run_metadata.last_result = {"done": True}
    trial.run_metadata.invalidate_cache()


class _Hook:
    """Tune calls the dispatcher through two kinds of hook."""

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


class _Watcher(_Hook, tune.Callback):
    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        self._dispatcher.ended(trial, lost=False)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self._dispatcher.ended(trial, lost=True)
