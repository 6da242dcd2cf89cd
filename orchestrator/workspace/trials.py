"""A trial's folder, and the state of the trial as one sweep sees it."""

import hashlib
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from orchestrator.workspace.checkpoints import Checkpoints
from orchestrator.workspace.records import SCORES, AnalysisEntry, TrialEntry
from orchestrator.workspace.steps import Status, Step, StepState, intact, sizes_of
from workloads.files import read_json, write_json

TRAINING = "training"


@dataclass(frozen=True)
class TrialFolder:
    path: Path

    @property
    def training(self) -> Step:
        return Step(self.path)

    @property
    def busy(self) -> bool:
        """Whether some command is training or analysing the trial."""
        return self.training.busy or any(Step(each).busy for each in self.path.glob("analyses/*-*"))

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.path / "checkpoint")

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

    def finish_training(self, result: dict[str, Any]) -> None:
        """Call it once the model is saved. The model's folder gets a copy of the record."""
        weights = sizes_of(path for path in self.model.iterdir() if path != self._spare_record)
        self._set_aside_analyses_of_other_weights()
        result = result | {"weights": weights, "files": sizes_of([self.path / "history.json"])}
        write_json(self._spare_record, {"result": result, "history": self.history()})
        self.training.finish(result)

    def recover_training(self) -> bool:
        """Mend a damaged record from its copy, if the weights are whole."""
        spare = read_json(self._spare_record)
        if not (spare and intact(self.model, spare["result"]["weights"])):
            return False
        self.write_history(spare["history"])
        self.training.finish(spare["result"])
        return True

    def drop_model(self) -> None:
        """In one step, so that freed weights are never taken for damaged ones."""
        dropped = self.path / ".model"
        shutil.rmtree(dropped, ignore_errors=True)
        if self.model.exists():
            shutil.rmtree(self.model.rename(dropped))

    @property
    def _spare_record(self) -> Path:
        return self.model / "training.json"

    def _set_aside_analyses_of_other_weights(self) -> None:
        """Weights that are trained again come out the same on one CPU, but may not elsewhere."""
        with (self.model / "weights.safetensors").open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        analyses = self.path / "analyses"
        if read_json(analyses / "weights.json") == digest:
            return
        shutil.rmtree(self.attributions, ignore_errors=True)
        if analyses.exists():
            analyses.rename(self.path / f"superseded-{uuid4().hex[:8]}")
        write_json(analyses / "weights.json", digest)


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
        history = self.folder.history()
        if epochs := self.entry.stopped_after:
            return TrialState(self, self._all(Status.STOPPED), history[:epochs])
        training = self.folder.training.state()
        if not training.result:
            return TrialState(self, self._all(Status.PLANNED) | {TRAINING: training}, history)
        analyses = {each.name: self.folder.analysis(each).state() for each in self.entry.analyses}
        needed = self.folder.model.exists() or not all(each.result for each in analyses.values())
        if needed and not intact(self.folder.model, training.result["weights"]):
            again = {TRAINING: self.folder.training.unfinished_state(self.folder.training.busy)}
            return TrialState(self, self._all(Status.PLANNED) | again, [], lacks_weights=True)
        return TrialState(self, {TRAINING: training, **analyses}, history)

    def _all(self, status: Status) -> dict[str, StepState]:
        names = (TRAINING, *(each.name for each in self.entry.analyses))
        return dict.fromkeys(names, StepState(status))


@dataclass(frozen=True)
class TrialState:
    """A snapshot of the files."""

    trial: Trial
    steps: dict[str, StepState]
    history: list[dict[str, Any]]
    lacks_weights: bool = False
    """It was trained, but its weights are damaged, or were freed and an analysis needs them."""

    @property
    def trained(self) -> bool:
        return self.steps[TRAINING].status == Status.FINISHED

    @property
    def status(self) -> Status:
        """A trial is finished once it is trained and scored, whatever its other analyses do."""
        return self.steps[SCORES if self.trained else TRAINING].status

    @property
    def complete(self) -> bool:
        """Whether running the sweep again would leave it alone."""
        return all(step.status in (Status.FINISHED, Status.STOPPED) for step in self.steps.values())

    @property
    def ended(self) -> bool:
        """Whether nothing more will happen to it unless it is run again."""
        over = (step.status in (Status.FINISHED, Status.FAILED) for step in self.steps.values())
        return self.status in (Status.FAILED, Status.STOPPED) or all(over)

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
