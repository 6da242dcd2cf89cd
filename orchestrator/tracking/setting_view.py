"""What a setting's MLflow run should show: the mean, SD and n of its trials."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from orchestrator.comparison.metrics import TEST_F1, Metric
from orchestrator.comparison.summary import Majority
from orchestrator.keys import key_of
from orchestrator.tracking.charts import has_image_grid
from orchestrator.tracking.view import Artifact, View, tags_of
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun


@dataclass(frozen=True)
class SettingView:
    sweep: SweepRun
    keys: tuple[str, ...]  # of all its trials
    trials: list[View]  # those that have begun
    over: bool

    @classmethod
    def all(cls, sweep: SweepRun, views: Mapping[str, View], *, over: bool) -> Iterator[Self]:
        for cell in sweep.distinct_cells:
            begun = [views[k] for k in cell.keys if k in views and not views[k].state.untouched]
            if begun and begun[0].setting:
                yield cls(sweep, cell.keys, begun, over)

    def refreshed(self, workspace: Workspace) -> Self:
        """Another command may have gone on with its trials. The last update must not undo that."""
        complete = {each.key: each.state for each in self.trials if each.state.complete}
        if not self.over or len(complete) == len(self.keys):
            return self
        rest = set(self.keys) - complete.keys()
        trials = (workspace.trial(entry) for entry in self.sweep.trials if entry.key in rest)
        states = complete | {state.trial.key: state for state in workspace.states(trials)}
        views = [
            View(self.sweep, states[k], Majority(workspace), over=True)
            for k in self.keys
            if not states[k].untouched
        ]
        return replace(self, trials=views or self.trials)

    @property
    def first(self) -> View:
        return self.trials[0]

    @property
    def id(self) -> str:
        return str(self.first.setting)

    @cached_property
    def content(self) -> str:
        scored = [each.content for each in self.trials if each.analyses]
        looks = [tags_of(self.sweep), has_image_grid(self.sweep)]
        return key_of({"is": [self.status, len(self.keys), looks, scored]})

    @cached_property
    def status(self) -> str:
        statuses = {each.status for each in self.trials}
        whole = len(self.trials) == len(self.keys)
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
        return {k: v for k, v in samples.items() if k in headlines or not Metric.named(k).slice}

    def metrics(self, held: Mapping[str, float]) -> dict[str, float]:
        """A metric has an n of its own once that has differed from the setting's."""
        n = len(self.samples.get(TEST_F1, ()))
        metrics = {"n": n} | self.first.swept_numbers
        not_learnt = sum(each.tags.get("xstance.learnt") == "no" for each in self.trials)
        if not_learnt or "not_learnt" in held:
            metrics["not_learnt"] = not_learnt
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
        return (each for each in self.first.artifacts() if each.folder is None)

    @cached_property
    def images(self) -> dict[str, str]:
        """Those for the grid of figures: what tells each from an earlier one, by its name."""
        figures = self.figures() if has_image_grid(self.sweep) else ()
        return {file.name: f"{self.first.key[:8]}-{size}" for _, file, size in figures}
