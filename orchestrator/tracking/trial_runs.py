"""One MLflow run for each trial. Repeating any update, or any part of one, is harmless."""

import time
from functools import cached_property

from mlflow.entities import Metric, Run

from orchestrator.tracking.experiment import CONTENT_TAG, PARENT_TAG, Experiment, milliseconds
from orchestrator.tracking.setting_runs import SettingRuns
from orchestrator.tracking.view import GRID_TAGS, PASSING_TAGS, SETTING_TAG, View
from orchestrator.workspace import Workspace
from orchestrator.workspace.trials import TRAINING

KEY_TAG = "xstance.key"


class TrialRuns:
    def __init__(self, experiment: Experiment, settings: SettingRuns) -> None:
        self._experiment, self._client = experiment, experiment.client
        self._settings = settings

    def update(self, view: View, *, check_artifacts: bool = False) -> None:
        if view.state.untouched and view.key not in self._known:
            return
        run_id, content = self._known.get(view.key, ("", None))
        if content == view.content and not (
            check_artifacts and self._experiment.lacks(run_id, view.artifacts())
        ):
            return
        self._experiment.content = "changing"
        run, curves = self._run_and_curves(view)
        run_id, held, tags = run.info.run_id, run.data.tags, view.tags
        if SETTING_TAG in tags and held.get(SETTING_TAG) != tags[SETTING_TAG]:
            tags = tags | {PARENT_TAG: self._settings.run_of(view).info.run_id}
        self._experiment.add(run, view.state.config, view.metrics, tags, curves)
        for stale in PASSING_TAGS & held.keys() - tags.keys():
            self._client.delete_tag(run_id, stale)
        if view.status == "RUNNING":
            self._client.update_run(run_id, view.status)
        else:
            self._experiment.upload(run_id, view.artifacts())
            ended = view.state.results.get(TRAINING, {}).get("ended")  # analyses may come later
            self._client.set_terminated(run_id, view.status, milliseconds(ended or time.time()))
        self._client.set_tag(run_id, CONTENT_TAG, view.content)
        self._known[view.key] = run_id, view.content

    def end_abandoned(self, workspace: Workspace) -> None:
        """Those that a killed command left running, on trials that this sweep may have dropped."""
        running = list(self._experiment.search("attributes.status = 'RUNNING'"))
        at_work = set()
        for run in running:
            if key := run.data.tags.get(KEY_TAG):
                folder = workspace.trial_folder(key)
                if folder.location.exists() and not folder.busy:
                    self._experiment.abandon(run)
                else:
                    at_work.add(run.data.tags.get(PARENT_TAG))
        for run in running:
            is_ours = any(tag.startswith(GRID_TAGS) for tag in run.data.tags)
            if is_ours and KEY_TAG not in run.data.tags and run.info.run_id not in at_work:
                self._experiment.abandon(run)  # a setting's or a summary

    def id_of(self, view: View) -> str:
        return self._known[view.key][0]

    @cached_property
    def _known(self) -> dict[str, tuple[str, str | None]]:
        return self._experiment.contents(KEY_TAG)

    def _run_and_curves(self, view: View) -> tuple[Run, list[Metric]]:
        """The trial's run, and the points of its curves that the run may lack."""
        history = {epoch["number"]: epoch for epoch in view.state.history}
        logged: dict[int, Metric] = {}
        if run := self._experiment.find(KEY_TAG, view.key):
            points = self._client.get_metric_history(run.info.run_id, "epoch.train.loss")
            logged = {point.step: point for point in points}
        if not run or _is_outdated(run, logged, view):
            started = view.state.results.get(TRAINING, {}).get("started", time.time())
            name = view.state.trial.entry.name
            run, logged = self._experiment.create(name, {KEY_TAG: view.key}, started, run), {}
        # With its first timestamp, a point that is sent again counts as the same one.
        times = {n: milliseconds(epoch["ended"]) for n, epoch in history.items()}
        times |= {n: point.timestamp for n, point in logged.items()}
        last = max(logged, default=0)
        curves = [
            Metric(f"epoch.{name}", value, times[n], n)
            for n, epoch in history.items()
            for name, value in epoch["metrics"].items()
            if n >= last or n not in logged
        ]
        return run, curves


def _is_outdated(run: Run, logged: dict[int, Metric], view: View) -> bool:
    """Whether an epoch came out otherwise the second time, or a changed analysis left a metric."""
    losses = {epoch["number"]: epoch["metrics"]["train.loss"] for epoch in view.state.history}
    if any(logged[number].value != losses[number] for number in logged.keys() & losses.keys()):
        return True
    analyses = {k: v for k, v in view.tags.items() if k.startswith("xstance.analysis.")}
    changed = [
        tag.removeprefix("xstance.analysis.")
        for tag, key in analyses.items()
        if run.data.tags.get(tag, key) != key
    ]
    stems = {
        name.partition(".")[0] for each in changed for name in view.state.results[each]["metrics"]
    }
    return any(
        name.partition(".")[0] in stems for name in run.data.metrics.keys() - view.metrics.keys()
    )
