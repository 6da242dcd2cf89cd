"""Run a schedule's tasks as Ray Tune trials."""

from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from orchestrator.engine.analyses import run_in_this_slot
from orchestrator.engine.ray_private import forget_results
from orchestrator.engine.worker_failures import WorkerFailures
from orchestrator.planning.slots import Slots
from orchestrator.worker import analyse, train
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
            search_alg=dispatcher,
            num_samples=-1,
            max_concurrent_trials=slots.count,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep", storage_path=str(storage), callbacks=[_Callback(dispatcher)], verbose=0
        ),
    ).fit()
    if dispatcher.fatal_error:
        raise dispatcher.fatal_error


def _trial(config: dict[str, Any]) -> None:
    """Train, score and analyse one trial. This is what Tune runs on a worker.

    The trial's own errors are recorded and not raised, so an error in Tune means a lost worker.
    """
    task = TrialTask.model_validate_json(config["task"])

    def report(epoch: Epoch) -> None:
        tune.report({"epoch": epoch.number, **epoch.metrics})

    def should_stop(history: Sequence[dict[str, Any]]) -> bool:
        if task.stopping is None:
            return False
        from orchestrator.engine.adaptive import stopping_epoch  # only a search needs Optuna

        return stopping_epoch(task.stopping, task.stopping.curve(history)) is not None

    try:
        if train(task, report, should_stop) and analyse(task, SCORES):
            run_in_this_slot(task)
    except StorageError as error:
        tune.report({"outage": str(error)})
    except GpuError as error:  # on a node that joined after the others were checked
        tune.report({"unusable_gpu": str(error)})


class _Dispatcher(tune.search.Searcher):
    """Gives Tune the schedule's tasks, and gives it a task again if its worker was lost.

    After a fatal error it starts nothing, and keeps the error until the running trials have ended.
    Raising at once would end them early, and Tune would wrap the error in one of its own.
    """

    def __init__(self, schedule: Schedule, on_start: Callable[[TrialTask], None]) -> None:
        super().__init__()
        self.fatal_error: Exception | None = None
        self._schedule = schedule
        self._on_start = on_start
        self._running: dict[str, TrialTask] = {}
        self._retries: deque[TrialTask] = deque()
        self._failures = WorkerFailures()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune saves its state, which is never read back

    def suggest(self, trial_id: str) -> Any:
        task = None
        if not self.fatal_error:
            try:
                task = self._retries.popleft() if self._retries else self._schedule.next_task()
            except (StorageError, InputError) as error:
                self.fatal_error = error
        if task is None:
            return None if self._running else self.FINISHED
        self._running[trial_id] = task
        self._on_start(task)
        return {"task": task.model_dump_json()}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing: `_Callback` calls `ended` instead, because it is given the trial itself."""

    def ended(self, trial: Trial, *, lost: bool) -> None:
        task = self._running.pop(trial.trial_id)
        if outage := trial.last_result.get("outage"):
            self.fatal_error = StorageError(outage)
        if refusal := trial.last_result.get("unusable_gpu"):
            self.fatal_error = GpuError(refusal)
        forget_results(trial)
        if self.fatal_error:
            return
        try:
            if lost and self._failures.should_retry(task, trial.get_error()):
                self._retries.append(task)
            else:
                self._schedule.ended(task)
        except (StorageError, InputError) as error:
            self.fatal_error = error


class _Callback(tune.Callback):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        self._dispatcher = dispatcher

    def on_trial_complete(self, iteration: int, trials: Any, trial: Trial, **_: Any) -> None:
        self._dispatcher.ended(trial, lost=False)

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **_: Any) -> None:
        self._dispatcher.ended(trial, lost=True)
