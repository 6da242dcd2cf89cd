"""Training as Ray Tune trials."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from orchestrator.engine.analyses import RETRIES_OF_A_LOST_WORKER, run_in_this_seat
from orchestrator.jobs import Job
from orchestrator.workspace.records import SCORES


def run_trials(
    jobs: Sequence[Job], at_once: int, on_start: Callable[[Job], None], storage: Path
) -> None:
    resources = {"cpu": jobs[0].threads, "gpu": jobs[0].gpus}
    tune.Tuner(
        tune.with_resources(_trial, resources),
        tune_config=tune.TuneConfig(
            search_alg=_InOrder(iter(jobs)),
            num_samples=len(jobs),
            max_concurrent_trials=at_once,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(storage),
            callbacks=[_Watcher(on_start)],
            failure_config=tune.FailureConfig(max_failures=RETRIES_OF_A_LOST_WORKER),
            verbose=0,
        ),
    ).fit()


def _trial(config: dict[str, Any]) -> None:
    """A trial's own errors are recorded, not raised: what Tune retries is a lost worker."""
    from orchestrator.work import analyse, train

    job = _job(config)
    trained = train(job, lambda epoch: tune.report({"epoch": epoch.number, **epoch.metrics}))
    if trained and analyse(job, SCORES):
        run_in_this_seat(job)


def _job(config: dict[str, Any]) -> Job:
    return Job.model_validate_json(config["job"])


class _InOrder(tune.search.Searcher):
    """Hands out the plan's jobs. Tune's own grid would copy them all for every trial."""

    def __init__(self, jobs: Iterator[Job]) -> None:
        super().__init__()
        self._jobs = jobs

    def suggest(self, trial_id: str) -> dict[str, Any]:
        return {"job": next(self._jobs).model_dump_json()}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune saves its state, which is never read back


class _Watcher(tune.Callback):
    def __init__(self, on_start: Callable[[Job], None]) -> None:
        self._on_start = on_start

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self._on_start(_job(trial.config))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        steps = _job(trial.config).trial.steps.values()
        if step := next((step for step in steps if not step.result()), None):
            step.fail_from_outside(trial.get_error())

    def __getstate__(self) -> dict[str, Any]:
        return {}
