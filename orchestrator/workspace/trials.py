"""A trial's folder, and the state of the trial as one sweep sees it."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.workspace.records import SCORES, AnalysisEntry, TrialEntry
from orchestrator.workspace.steps import Status, Step, StepState
from workloads.files import read_json, write_json

TRAINING = "training"


@dataclass(frozen=True)
class TrialFolder:
    path: Path

    @property
    def training(self) -> Step:
        return Step(self.path)

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint" / "state.safetensors"

    def analysis(self, entry: AnalysisEntry) -> Step:
        return Step(self.path / "analyses" / f"{entry.name}-{entry.key}")

    @property
    def attributions(self) -> Path:
        return self.path / "attributions"

    def added(self, test_digest: str) -> list[AnalysisEntry]:
        """The analyses that were asked for apart from any sweep's own, on this test set."""
        by_name = (read_json(self.path / "added.json") or {}).get(test_digest, {})
        return [AnalysisEntry(**entry) for entry in by_name.values()]

    def add(self, test_digest: str, entries: Iterable[AnalysisEntry]) -> None:
        added = read_json(self.path / "added.json") or {}
        added.setdefault(test_digest, {}).update({e.name: e.model_dump() for e in entries})
        write_json(self.path / "added.json", added)

    def history(self) -> list[dict[str, Any]]:
        return read_json(self.path / "history.json") or []

    def write_history(self, epochs: list[dict[str, Any]]) -> None:
        write_json(self.path / "history.json", epochs)

    def drop_checkpoint(self) -> None:
        shutil.rmtree(self.checkpoint.parent, ignore_errors=True)

    def drop_analyses(self) -> None:
        for folder in (self.path / "analyses", self.attributions):
            shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class Trial:
    entry: TrialEntry
    folder: TrialFolder

    @property
    def key(self) -> str:
        return self.folder.path.name

    @property
    def steps(self) -> dict[str, Step]:
        """In the order in which they run."""
        analyses = {entry.name: self.folder.analysis(entry) for entry in self.entry.analyses}
        return {TRAINING: self.folder.training, **analyses}

    def state(self) -> "TrialState":
        training = self.folder.training.state()
        trained = training.status == Status.FINISHED
        analyses = {
            entry.name: self.folder.analysis(entry).state()
            if trained
            else StepState(Status.PLANNED)
            for entry in self.entry.analyses
        }
        return TrialState(self, {TRAINING: training, **analyses}, self.folder.history())


@dataclass(frozen=True)
class TrialState:
    """A snapshot of the files."""

    trial: Trial
    steps: dict[str, StepState]
    history: list[dict[str, Any]]

    @property
    def trained(self) -> bool:
        return self.steps[TRAINING].status == Status.FINISHED

    @property
    def status(self) -> Status:
        """A trial is finished once it is trained and scored, whatever its other analyses do."""
        return self.steps[SCORES if self.trained else TRAINING].status

    @property
    def complete(self) -> bool:
        return all(step.status == Status.FINISHED for step in self.steps.values())

    @property
    def ended(self) -> bool:
        """Whether nothing more will happen to it unless it is run again."""
        over = (step.status in (Status.FINISHED, Status.FAILED) for step in self.steps.values())
        return self.status == Status.FAILED or all(over)

    @property
    def untouched(self) -> bool:
        return self.steps[TRAINING].status == Status.PLANNED and not self.history

    @property
    def running(self) -> str | None:
        return next((n for n, step in self.steps.items() if step.status == Status.RUNNING), None)

    @property
    def errors(self) -> dict[str, str]:
        return {name: step.error for name, step in self.steps.items() if step.error}

    @property
    def results(self) -> dict[str, dict[str, Any]]:
        return {name: step.result for name, step in self.steps.items() if step.result}

    @property
    def metrics(self) -> dict[str, float]:
        results = self.results.values()
        return {name: value for result in results for name, value in result["metrics"].items()}

    @property
    def passes_left(self) -> float:
        entry = self.trial.entry
        epochs_done = len(self.history) / max(entry.config["train.epochs"], 1)
        training = entry.passes * (1 - max(self.steps[TRAINING].share_done, epochs_done))
        analyses = (each.passes * (1 - self.steps[each.name].share_done) for each in entry.analyses)
        return training + sum(analyses)
