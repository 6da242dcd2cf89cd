"""One MLflow run for each setting, under which its trials nest."""

import json
import time
from functools import cached_property
from pathlib import Path

from mlflow.entities import Metric, Run
from PIL import Image

from orchestrator.keys import key_of
from orchestrator.reporting.labels import Labels
from orchestrator.tracking.experiment import CONTENT_TAG, PARENT_TAG, Experiment, milliseconds
from orchestrator.tracking.setting_view import SettingView
from orchestrator.tracking.view import SETTING_TAG, View, tags_of

MEAN_TAG = "xstance.mean_of"
_CURVES_TAG = "xstance.curves"  # a hash of those that it has
_IMAGES_TAG = "xstance.images"  # the same for each image
_ADOPTED_TAG = "xstance.adopted"


class SettingRuns:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._client = experiment, experiment.client
        self._labels: dict[str, Labels] = {}  # by grid

    def run_of(self, trial: View) -> Run:
        return self._experiment.find(MEAN_TAG, str(trial.setting)) or self._create(trial, None)

    def id_of(self, setting: SettingView) -> str:
        return self._known[setting.id][0]

    def shows(self, setting: SettingView) -> bool:
        return setting.id in self._known and self._known[setting.id][1] == setting.content

    def update(self, setting: SettingView, *, check_artifacts: bool = False) -> None:
        lost = check_artifacts and self._has_lost_figures(setting)
        if self.shows(setting) and not lost:
            return
        self._experiment.content = "changing"
        run = self.run_of(setting.first)
        if setting.status != "RUNNING" and _is_outdated(run, setting):
            run = self._create(setting.first, outdated=run)
        run_id = run.info.run_id
        self._adopt_trials(run, setting)
        self._add_numbers(run, setting)
        if setting.status == "RUNNING":
            self._client.update_run(run_id, setting.status)
        else:
            self._log_images(run_id, setting, held={} if lost else _images_of(run))
            self._experiment.upload(run_id, setting.figures())
            self._client.set_terminated(run_id, setting.status, milliseconds(time.time()))
        self._client.set_tag(run_id, CONTENT_TAG, setting.content)
        self._known[setting.id] = run_id, setting.content

    @cached_property
    def _known(self) -> dict[str, tuple[str, str | None]]:
        return self._experiment.contents(MEAN_TAG)

    def _has_lost_figures(self, setting: SettingView) -> bool:
        known = setting.id in self._known
        return known and self._experiment.lacks(self.id_of(setting), setting.figures())

    def _adopt_trials(self, run: Run, setting: SettingView) -> None:
        """Those of a run that it replaces. The tag comes last, so a fault leaves none behind."""
        if _ADOPTED_TAG in run.data.tags:
            return
        for trial in list(self._experiment.search(f"tags.`{SETTING_TAG}` = '{setting.id}'")):
            if trial.data.tags.get(PARENT_TAG) != run.info.run_id:
                self._client.set_tag(trial.info.run_id, PARENT_TAG, run.info.run_id)
                self._experiment.on_progress()
        self._client.set_tag(run.info.run_id, _ADOPTED_TAG, "yes")

    def _add_numbers(self, run: Run, setting: SettingView) -> None:
        points = [
            Metric(name, value, run.info.start_time, epoch)  # sent again, it is the same point
            for name, values in setting.curves.items()
            for epoch, value in enumerate(values, 1)
        ]
        params = {key: value for key, value in setting.first.state.config.items() if key != "seed"}
        tags = tags_of(setting.sweep) | ({_CURVES_TAG: key_of(setting.curves)} if points else {})
        self._experiment.add(run, params, setting.metrics(run.data.metrics), tags, points)

    def _log_images(self, run_id: str, setting: SettingView, held: dict[str, str]) -> None:
        """A chart can lay these side by side, but not plain artifacts."""
        new = setting.images.keys() - held.keys()
        for _, file, _ in setting.figures():
            if file.name in new:
                with file.reading() as path, Image.open(path) as image:
                    self._client.log_image(
                        run_id, image, key=Path(file.name).stem, synchronous=True
                    )
        if new:
            self._client.set_tag(run_id, _IMAGES_TAG, json.dumps(held | setting.images))

    def _create(self, trial: View, outdated: Run | None) -> Run:
        tags = tags_of(trial.sweep) | {MEAN_TAG: str(trial.setting)}
        return self._experiment.create(self._name(trial), tags, time.time(), outdated)

    def _name(self, trial: View) -> str:
        """Short, as charts have little room. Its grid stands for whatever `--set` changed."""
        sweep = trial.sweep
        if sweep.grid not in self._labels:
            self._labels[sweep.grid] = Labels(sweep)
        values = {axis: trial.state.config.get(axis) for axis in sweep.axes}
        name = self._labels[sweep.grid].setting(values) or " ".join(sweep.changes) or "all seeds"
        remark = f"{sweep.profile or ''} {sweep.grid[:4] if sweep.changes else ''}".strip()
        return f"{name} ({remark})" if remark else name


def _images_of(run: Run) -> dict[str, str]:
    return json.loads(run.data.tags.get(_IMAGES_TAG, "{}"))


def _is_outdated(run: Run, setting: SettingView) -> bool:
    """Whether it has curves of other seeds, another figure, or a metric that is gone."""
    curves, images = key_of(setting.curves), _images_of(run)
    held = {name for name in run.data.metrics if not name.startswith(("epoch.", "setting."))}
    return (
        run.data.tags.get(_CURVES_TAG, curves) != curves
        or any(images.get(name, digest) != digest for name, digest in setting.images.items())
        or not held <= setting.metrics(run.data.metrics).keys()
    )
