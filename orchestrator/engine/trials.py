"""Training as Ray Tune trials."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from orchestrator.engine.analyses import run_in_this_slot
from orchestrator.engine.worker_failures import WorkerFailures
from orchestrator.planning.resources import Slots
from orchestrator.worker.tasks import Schedule, TrialTask
from orchestrator.workspace.records import SCORES
from workloads.errors import GpuError, InputError, StorageError
from workloads.training.checkpoints import Epoch


def run_trials(
    schedule: Schedule, slots: Slots, on_start: Callable[[TrialTask], None], storage: Path
) -> None:
    dispatcher = _Dispatcher(schedule, on_start)
    tune.Tuner(
        tune.with_resources(_trial, {"cpu": slots.threads, "gpu": slots.gpus}),
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(dispatcher),
            num_samples=-1,
            max_concurrent_trials=slots.count,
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
    from orchestrator.worker import analyse, train

    task = TrialTask.model_validate_json(config["job"])

    def report(epoch: Epoch) -> None:
        tune.report({"epoch": epoch.number, **epoch.metrics})

    try:
        if train(task, report, partial(_is_given_up, task)) and analyse(task, SCORES):
            run_in_this_slot(task)
    except StorageError as error:
        tune.report({"outage": str(error)})
    except GpuError as error:  # on a node that joined after the others were checked
        tune.report({"unusable_gpu": str(error)})


def _is_given_up(task: TrialTask, history: Sequence[dict[str, Any]]) -> bool:
    if task.rivals is None:
        return False
    from orchestrator.engine.adaptive import stopping_epoch

    return stopping_epoch(task.rivals, task.rivals.curve(history)) is not None


class _Dispatcher:
    """Gives Tune the schedule's jobs, and those whose worker was lost once more."""

    def __init__(self, schedule: Schedule, on_start: Callable[[TrialTask], None]) -> None:
        self.halted_by: Exception | None = None
        self._schedule = schedule
        self._on_start = on_start
        self._running: dict[str, TrialTask] = {}
        self._again: deque[TrialTask] = deque()
        self._losses = WorkerFailures()

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        task = None
        if not self.halted_by:
            with self._halting():
                task = self._again.popleft() if self._again else self._schedule.next_task()
        if task is None:
            return None if self._running else tune.search.Searcher.FINISHED
        self._running[trial_id] = task
        self._on_start(task)
        return {"job": task.model_dump_json()}

    def ended(self, trial: Trial, *, lost: bool) -> None:
        task = self._running.pop(trial.trial_id)
        if outage := trial.last_result.get("outage"):
            self.halted_by = StorageError(outage)
        if refusal := trial.last_result.get("unusable_gpu"):
            self.halted_by = GpuError(refusal)
        _slim_down(trial)
        if self.halted_by:
            return
        with self._halting():
            if lost and self._losses.retries(task, trial.get_error()):
                self._again.append(task)
            else:
                self._schedule.ended(task)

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
