"""One MLflow run for each setting, with the mean, SD and n of the trials that nest beneath it."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from mlflow.entities import Metric, Run
from PIL import Image

from orchestrator.comparison.metrics import Metric as Named
from orchestrator.keys import key_of
from orchestrator.reporting.labels import Labels
from orchestrator.tracking.charts import has_image_grid
from orchestrator.tracking.experiment import CONTENT_TAG, PARENT_TAG, Experiment, milliseconds
from orchestrator.tracking.view import SETTING_TAG, Artifact, View
from orchestrator.workspace.records import SweepRun

MEAN_TAG = "xstance.mean_of"
_CURVES_TAG = "xstance.curves"


@dataclass(frozen=True)
class SettingView:
    trials: list[View]  # those that have begun
    planned: int
    over: bool

    @classmethod
    def all(cls, sweep: SweepRun, views: Mapping[str, View], over: bool) -> Iterator[Self]:
        for keys in dict.fromkeys(cell.keys for cell in sweep.cells):
            if begun := [views[k] for k in keys if k in views and not views[k].state.untouched]:
                yield cls(begun, len(keys), over)

    def refreshed(self) -> Self:
        """Another command may have gone on with its trials."""
        again = [each if each.state.complete else each.refreshed() for each in self.trials]
        return replace(self, trials=again)

    @property
    def id(self) -> str:
        return self.trials[0].setting

    @cached_property
    def content(self) -> str:
        analysed = [[each.key, each.analyses] for each in self.trials if each.analyses]
        return key_of({"is": [self.status, self.planned, self.trials[0].shared_tags, analysed]})

    @cached_property
    def status(self) -> str:
        statuses = {each.status for each in self.trials}
        whole = len(self.trials) == self.planned
        if "RUNNING" in statuses or not (whole or self.over):
            return "RUNNING"
        if statuses == {"FINISHED"} and whole:
            return "FINISHED"
        return "FAILED" if "FAILED" in statuses else "KILLED"

    @cached_property
    def samples(self) -> dict[str, list[float]]:
        """Of the headline metrics, and of the others that are not slices."""
        samples, headlines = defaultdict(list), set()
        for result in (result for each in self.trials for result in each.state.results.values()):
            headlines.update(result.get("headline", ()))
            for name, value in result["metrics"].items():
                samples[name].append(value)
        return {k: v for k, v in samples.items() if k in headlines or not Named.named(k).slice}

    def metrics(self, held: Mapping[str, float]) -> dict[str, float]:
        """A metric has an n of its own once that has differed from the setting's."""
        n = len(self.samples.get("test.macro_f1", ()))
        metrics = {"n": n} | self.trials[0].swept_numbers
        for name, values in self.samples.items():
            metrics[name] = float(np.mean(values))
            if len(values) > 1:
                metrics[f"{name}.sd"] = float(np.std(values, ddof=1))
            if len(values) != n or f"{name}.n" in held:
                metrics[f"{name}.n"] = len(values)
        return metrics

    @cached_property
    def curves(self) -> dict[str, list[float]]:
        """Only those of a finished setting, since a point cannot be changed."""
        points: defaultdict[str, defaultdict[int, list[float]]]
        points = defaultdict(lambda: defaultdict(list))
        for each in self.trials if self.status == "FINISHED" else ():
            for epoch in each.state.history:
                for name, value in epoch["metrics"].items():
                    points[f"epoch.{name}"][epoch["number"]].append(value)
        return {k: [float(np.mean(each)) for each in v.values()] for k, v in points.items()}

    def figures(self) -> Iterator[Artifact]:
        """The first seed's, so that settings too can be compared side by side."""
        return (each for each in self.trials[0].artifacts() if each.folder is None)


class SettingRuns:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._client = experiment, experiment.client
        self._labels: dict[str, Labels] = {}  # by grid

    def run_of(self, trial: View) -> Run:
        return self._experiment.find(MEAN_TAG, trial.setting) or self._create(trial, None)

    def shows(self, setting: SettingView) -> bool:
        return self._known.get(setting.id, ("", None))[1] == setting.content

    def update(self, setting: SettingView, *, check_artifacts: bool = False) -> None:
        if self.shows(setting) and not (
            check_artifacts
            and self._experiment.lacks(self._known[setting.id][0], setting.figures())
        ):
            return
        self._experiment.content = "changing"
        first, now = setting.trials[0], milliseconds(time.time())
        run, curves = self.run_of(first), key_of(setting.curves)
        if setting.status != "RUNNING" and _is_outdated(run, setting, curves):
            run = self._create(first, outdated=run)
        points = [
            Metric(name, value, run.info.start_time, epoch)  # sent again, it is the same point
            for name, values in setting.curves.items()
            for epoch, value in enumerate(values, 1)
        ]
        run_id, params = (
            run.info.run_id,
            {k: v for k, v in first.state.config.items() if k != "seed"},
        )
        tags = first.shared_tags | ({_CURVES_TAG: curves} if points else {})
        self._experiment.add(run, params, setting.metrics(run.data.metrics), tags, points)
        if setting.status == "RUNNING":
            self._client.update_run(run_id, setting.status)
        else:
            self._upload_figures(run_id, setting)
            self._client.set_terminated(run_id, setting.status, now)
        self._client.set_tag(run_id, CONTENT_TAG, setting.content)
        self._known[setting.id] = run_id, setting.content

    def end_abandoned(self, running: Iterable[Run]) -> None:
        for run in running:
            if MEAN_TAG in run.data.tags:
                self._experiment.abandon(run)

    @cached_property
    def _known(self) -> dict[str, tuple[str, str | None]]:
        return self._experiment.contents(MEAN_TAG)

    def _upload_figures(self, run_id: str, setting: SettingView) -> None:
        """As logged images too, which a chart can lay side by side."""
        for _, file, _ in setting.figures() if has_image_grid(setting.trials[0].sweep) else ():
            with file.reading() as path, Image.open(path) as image:
                self._client.log_image(run_id, image, key=Path(file.name).stem, synchronous=True)
        self._experiment.upload(run_id, setting.figures())

    def _name(self, trial: View) -> str:
        """Short, as charts have little room. Its grid stands for whatever `--set` fixed."""
        sweep = trial.sweep
        if sweep.grid not in self._labels:
            self._labels[sweep.grid] = Labels(sweep)
        values = {axis: trial.state.config.get(axis) for axis in sweep.axes}
        name = self._labels[sweep.grid].setting(values) or "all seeds"
        remarks = [sweep.profile, sweep.long_title != sweep.title and sweep.grid[:4]]
        return f"{name} ({' '.join(filter(None, remarks))})" if any(remarks) else name

    def _create(self, trial: View, outdated: Run | None) -> Run:
        tags = trial.shared_tags | {MEAN_TAG: trial.setting}
        run = self._experiment.create(self._name(trial), tags, time.time(), outdated)
        for orphan in list(self._experiment.search(f"tags.`{SETTING_TAG}` = '{trial.setting}'")):
            self._client.set_tag(orphan.info.run_id, PARENT_TAG, run.info.run_id)
        return run


def _is_outdated(run: Run, setting: SettingView, curves: str) -> bool:
    """Whether it has curves of other seeds, or a metric that the setting no longer has."""
    held = {name for name in run.data.metrics if not name.startswith(("epoch.", "setting."))}
    other_curves = run.data.tags.get(_CURVES_TAG, curves) != curves
    return other_curves or not held <= setting.metrics(run.data.metrics).keys()
