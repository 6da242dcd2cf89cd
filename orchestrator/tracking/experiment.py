"""A sweep as an MLflow experiment, with one run for each of its trials."""

import time
from collections.abc import Iterator

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Metric, Param, Run, RunTag

from orchestrator.keys import key_of
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun
from orchestrator.workspace.steps import Status
from orchestrator.workspace.trials import TRAINING, TrialState

KEY_TAG = "xstance.key"
_CONTENT_TAG = "xstance.content"  # a hash of what the run holds, to skip those that are up to date


class Experiment:
    def __init__(self, uri: str, workspace: Workspace, run: SweepRun) -> None:
        self._client = MlflowClient(uri)
        self._sweep = run
        served = uri.startswith(("http:", "https:", "databricks"))  # a server has its own store
        self._id = self._open(None if served else (workspace.root / "mlflow-artifacts").as_uri())
        self._content = {
            run.data.tags[KEY_TAG]: run.data.tags.get(_CONTENT_TAG)
            for run in self._search(f"tags.`{KEY_TAG}` LIKE '%'")
        }

    def update(self, state: TrialState, *, over: bool) -> None:
        """Make the trial's run show its state. Repeating this, or any part of it, is harmless."""
        if state.untouched and state.trial.key not in self._content:
            return
        status, tags, metrics = _status(state, over), self._tags(state), self._metrics(state)
        content = key_of({"is": [status, tags, metrics, len(state.history)]})
        if self._content.get(state.trial.key) == content:
            return
        run = self._run_of(state)
        run_id, now = run.info.run_id, _milliseconds(time.time())
        # MLflow cannot change a parameter, and settings that play no part may differ between runs.
        params = state.trial.entry.config.items()
        self._client.log_batch(
            run_id,
            metrics=[
                *_curves(state),
                *(Metric(k, v, now, 0) for k, v in metrics.items() if run.data.metrics.get(k) != v),
            ],
            params=[Param(key, str(value)) for key, value in params if key not in run.data.params],
            tags=[RunTag(key, value) for key, value in tags.items()],
        )
        for stale in {"xstance.error"} & run.data.tags.keys() - tags.keys():
            self._client.delete_tag(run_id, stale)
        if status == "RUNNING":
            self._client.update_run(run_id, status)
        else:
            self._log_artifacts(run_id, state)
            ended = (
                max(result["ended"] for result in state.results.values()) if state.trained else 0
            )
            self._client.set_terminated(run_id, status, _milliseconds(ended) or now)
        self._client.set_tag(run_id, _CONTENT_TAG, content)
        self._content[state.trial.key] = content

    def _open(self, artifact_location: str | None) -> str:
        experiment = self._client.get_experiment_by_name(self._sweep.name)
        if experiment is None:
            tags = {
                "mlflow.note.content": self._sweep.description,
                "mlflow.experimentKind": "custom_model_development",  # open on runs, not traces
            }
            return self._client.create_experiment(self._sweep.name, artifact_location, tags)
        if experiment.lifecycle_stage == LifecycleStage.DELETED:
            self._client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def _search(self, condition: str) -> Iterator[Run]:
        page = self._client.search_runs([self._id], condition)
        yield from page
        while page.token:
            page = self._client.search_runs([self._id], condition, page_token=page.token)
            yield from page

    def _run_of(self, state: TrialState) -> Run:
        key = state.trial.key
        if run := next(self._search(f"tags.`{KEY_TAG}` = '{key}'"), None):
            return run
        started = state.results[TRAINING]["started"] if state.trained else time.time()
        name = state.trial.entry.name
        return self._client.create_run(self._id, _milliseconds(started), {KEY_TAG: key}, name)

    def _tags(self, state: TrialState) -> dict[str, str]:
        entry, training = state.trial.entry, state.results.get(TRAINING, {})
        digests = entry.data.digests if entry.data else {}
        tags = {
            "profile": self._sweep.profile,
            "error": "; ".join(f"{step}: {error}" for step, error in state.errors.items())[:5000],
            **{f"data.{split}.digest": digest for split, digest in digests.items()},
            **{
                f"analysis.{each.name}": each.key
                for each in entry.analyses
                if each.name in state.results
            },
            **training.get("inputs", {}),
            **training.get("provenance", {}),
        }
        return {f"xstance.{name}": value for name, value in tags.items() if value}

    def _metrics(self, state: TrialState) -> dict[str, float]:
        """Parameters are only text to MLflow's charts, so the swept numbers are metrics too."""
        config = state.trial.entry.config
        swept = {axis: config.get(axis) for axis in (*self._sweep.axes, "seed")}
        numbers = {f"setting.{k}": v for k, v in swept.items() if isinstance(v, int | float)}
        return state.metrics | numbers

    def _log_artifacts(self, run_id: str, state: TrialState) -> None:
        """Everything but the weights, which stay in the workspace alone."""
        for name, step in state.trial.steps.items():
            result = state.results.get(name)
            files = ["result.json", *result.get("files", [])] if result else []
            if name == TRAINING or name in state.errors:
                files.append(step.log.name)
            for path in (step.folder / file for file in files):
                if path.exists():
                    self._client.log_artifact(run_id, str(path), name)


def _status(state: TrialState, over: bool) -> str:
    if state.running or not (over or state.ended):
        return "RUNNING"
    return {Status.FINISHED: "FINISHED", Status.FAILED: "FAILED"}.get(state.status, "KILLED")


def _curves(state: TrialState) -> Iterator[Metric]:
    """An epoch keeps its own time, so MLflow takes a point that is sent again for the same one."""
    for epoch in state.history:
        for name, value in epoch["metrics"].items():
            yield Metric(f"epoch.{name}", value, _milliseconds(epoch["ended"]), epoch["number"])


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
