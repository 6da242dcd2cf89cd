"""A sweep as an MLflow experiment, with one run for each of its trials."""

import time
from collections.abc import Iterator
from functools import cached_property

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Metric, Param, Run, RunTag

from orchestrator.tracking import artifact_location
from orchestrator.tracking.view import PASSING_TAGS, View
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun
from orchestrator.workspace.trials import TRAINING

KEY_TAG = "xstance.key"
_CONTENT_TAG = "xstance.content"  # of a run; and of an experiment, for a whole run of its sweep
_PAGE = 200


class Experiment:
    """Repeating any of its updates, or any part of one, is harmless."""

    def __init__(self, uri: str, workspace: Workspace, sweep: SweepRun) -> None:
        self._client = MlflowClient(uri)
        self._workspace = workspace
        self._id = self._open(sweep, artifact_location(workspace, uri))

    @property
    def content(self) -> str | None:
        """It spares reading thousands of runs to find that none has changed."""
        return self._client.get_experiment(self._id).tags.get(_CONTENT_TAG)

    @content.setter
    def content(self, content: str) -> None:
        self._client.set_experiment_tag(self._id, _CONTENT_TAG, content)

    def update(self, view: View, *, check_artifacts: bool = False) -> None:
        if view.state.untouched and view.key not in self._known:
            return
        run_id, content = self._known.get(view.key, ("", None))
        if content == view.content and not (
            check_artifacts and self._lacks_artifacts(run_id, view)
        ):
            return
        self.content = "changing"
        run, curves = self._run_and_curves(view)
        run_id, now, held = run.info.run_id, _milliseconds(time.time()), run.data
        metrics = (
            Metric(k, v, now, 0) for k, v in view.metrics.items() if held.metrics.get(k) != v
        )
        # MLflow cannot change a parameter, and settings that play no part may differ between runs.
        params = view.state.trial.entry.config.items()
        self._client.log_batch(
            run_id,
            metrics=[*curves, *metrics],
            params=[Param(key, str(value)) for key, value in params if key not in held.params],
            tags=[RunTag(k, v) for k, v in view.tags.items() if held.tags.get(k) != v],
        )
        for stale in PASSING_TAGS & held.tags.keys() - view.tags.keys():
            self._client.delete_tag(run_id, stale)
        if view.status == "RUNNING":
            self._client.update_run(run_id, view.status)
        else:
            for folder, file, _ in view.artifacts():
                with file.reading() as path:
                    self._client.log_artifact(run_id, str(path), folder)
            ended = view.state.results.get(TRAINING, {}).get("ended", 0)  # analyses may come later
            self._client.set_terminated(run_id, view.status, _milliseconds(ended) or now)
        self._client.set_tag(run_id, _CONTENT_TAG, view.content)
        self._known[view.key] = run_id, view.content

    def end_abandoned_runs(self) -> None:
        """Those that a killed command left running, on trials that this sweep may have dropped."""
        for run in list(
            self._search(f"attributes.status = 'RUNNING' AND tags.`{KEY_TAG}` LIKE '%'")
        ):
            folder = self._workspace.trial_folder(run.data.tags[KEY_TAG])
            if folder.location.exists() and not folder.busy:
                self._client.set_tag(run.info.run_id, _CONTENT_TAG, "abandoned")
                self._client.set_terminated(run.info.run_id, "KILLED")

    @cached_property
    def _known(self) -> dict[str, tuple[str, str | None]]:
        """Each trial's run and its content."""
        return {
            run.data.tags[KEY_TAG]: (run.info.run_id, run.data.tags.get(_CONTENT_TAG))
            for run in self._search(f"tags.`{KEY_TAG}` LIKE '%'")
        }

    def _open(self, sweep: SweepRun, artifacts: str | None) -> str:
        experiment = self._client.get_experiment_by_name(sweep.name)
        if experiment is None:
            tags = {
                "mlflow.note.content": sweep.description,
                "mlflow.experimentKind": "custom_model_development",  # open on runs, not traces
            }
            return self._client.create_experiment(sweep.name, artifacts, tags)
        if experiment.lifecycle_stage == LifecycleStage.DELETED:
            self._client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def _search(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs(
                [self._id], condition, max_results=_PAGE, page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def _run_and_curves(self, view: View) -> tuple[Run, list[Metric]]:
        """The trial's run, and the points of its curves that the run may lack."""
        history = {epoch["number"]: epoch for epoch in view.state.history}
        logged: dict[int, Metric] = {}
        if run := next(self._search(f"tags.`{KEY_TAG}` = '{view.key}'"), None):
            points = self._client.get_metric_history(run.info.run_id, "epoch.train.loss")
            logged = {point.step: point for point in points}
        inherited = {}
        if run and _is_outdated(run, logged, view):  # MLflow cannot take a metric back
            self._client.delete_run(run.info.run_id)
            inherited = {k: v for k, v in run.data.tags.items() if not k.startswith("xstance.")}
            run, logged = None, {}
        # With its first timestamp, a point that is sent again counts as the same one.
        times = {n: _milliseconds(epoch["ended"]) for n, epoch in history.items()}
        times |= {n: point.timestamp for n, point in logged.items()}
        last = max(logged, default=0)
        curves = [
            Metric(f"epoch.{name}", value, times[n], n)
            for n, epoch in history.items()
            for name, value in epoch["metrics"].items()
            if n >= last or n not in logged
        ]
        return run or self._create_run(view, inherited), curves

    def _create_run(self, view: View, tags: dict[str, str]) -> Run:
        started = view.state.results.get(TRAINING, {}).get("started", time.time())
        name = tags.get("mlflow.runName", view.state.trial.entry.name)
        return self._client.create_run(
            self._id, _milliseconds(started), tags | {KEY_TAG: view.key}, name
        )

    def _lacks_artifacts(self, run_id: str, view: View) -> bool:
        wanted = {f"{folder}/{file.name}": size for folder, file, size in view.artifacts()}
        folders = {name.partition("/")[0] for name in wanted}
        held = (each for folder in folders for each in self._client.list_artifacts(run_id, folder))
        return not wanted.items() <= {each.path: each.file_size for each in held}.items()


def _is_outdated(run: Run, logged: dict[int, Metric], view: View) -> bool:
    """Whether an epoch came out otherwise the second time, or a changed analysis left a metric."""
    losses = {epoch["number"]: epoch["metrics"]["train.loss"] for epoch in view.state.history}
    if any(logged[number].value != losses[number] for number in logged.keys() & losses.keys()):
        return True
    analyses = {k: v for k, v in view.tags.items() if k.startswith("xstance.analysis.")}
    changed = [
        tag.rpartition(".")[2]
        for tag, key in analyses.items()
        if run.data.tags.get(tag, key) != key
    ]
    stems = {
        name.partition(".")[0] for each in changed for name in view.state.results[each]["metrics"]
    }
    return any(
        name.partition(".")[0] in stems for name in run.data.metrics.keys() - view.metrics.keys()
    )


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
