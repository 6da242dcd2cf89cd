"""A trial's folder, and the state of the trial as one sweep sees it."""

import hashlib
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from orchestrator.storage import Location
from orchestrator.workspace.checkpoints import Checkpoints
from orchestrator.workspace.records import SCORES, AnalysisEntry, TrialEntry
from orchestrator.workspace.tasks import Status, TaskFolder, TaskState, intact
from workloads.files import flush_to_disk

TRAINING = "training"
_WEIGHTS = "weights.safetensors"


class Work(NamedTuple):
    epochs: float  # of training
    passes: float  # of analyses: forward passes of one example


@dataclass(frozen=True)
class TrialFolder:
    location: Location

    def listed(self) -> "TrialFolder":
        return TrialFolder(self.location.listed())

    @property
    def training(self) -> TaskFolder:
        return TaskFolder(self.location)

    @property
    def busy(self) -> bool:
        """Whether some command is training or analysing the trial."""
        here = self.location.listed()
        analyses = [name for name in (here / "analyses").names() if "-" in name]
        return TaskFolder(here).busy or any(
            TaskFolder(here / f"analyses/{name}").busy for name in analyses
        )

    @property
    def model(self) -> Location:
        return self.location / "model"

    def kept_model(self) -> Location:
        """Of a trained trial: the folder of the attempt that its record names."""
        files = (self.training.result() or {}).get("weights", ())
        return self.model / next((n.removesuffix(_WEIGHTS) for n in files if _WEIGHTS in n), "")

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.location / "checkpoint")

    def analysis(self, entry: AnalysisEntry) -> TaskFolder:
        return TaskFolder(self.location / f"analyses/{entry.name}-{entry.key}")

    @property
    def attributions(self) -> Location:
        return self.location / "attributions"

    def added(self, test_digest: str) -> list[AnalysisEntry]:
        """The analyses that were asked for apart from any sweep's own, on this test set."""
        by_name = ((self.location / "added.json").read_json() or {}).get(test_digest, {})
        return [AnalysisEntry(**entry) for entry in by_name.values()]

    def add(
        self, test_digest: str, entries: Iterable[AnalysisEntry], replacing_tests: Container[str]
    ) -> None:
        earlier = self.added(test_digest)
        kept = (e for e in earlier if not (e.extra and e.extra.name in replacing_tests))
        added = (self.location / "added.json").read_json() or {}
        added[test_digest] = {each.name: each.model_dump() for each in (*kept, *entries)}
        (self.location / "added.json").write_json(added)

    def history(self) -> list[dict[str, Any]]:
        return self._history.read_json() or []

    def write_history(self, epochs: list[dict[str, Any]]) -> None:
        self._history.write_json(epochs)

    def finish_training(
        self,
        save_model: Callable[[Path], None],
        epochs: list[dict[str, Any]],
        result: dict[str, Any],
        confirm_lock: Callable[[], None],
    ) -> None:
        """The model's folder gets a copy of the record."""
        attempt = self.model.new_attempt()
        (self.model / attempt).remove_folder()
        with (self.model / attempt).editing() as folder:
            save_model(folder)
            weights = {attempt + path.name: path.stat().st_size for path in folder.iterdir()}
            for path in folder.iterdir():
                flush_to_disk(path)
            with (folder / _WEIGHTS).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        confirm_lock()  # an upload takes long enough to lose it
        self._set_aside_analyses_unless_of(digest)
        self.write_history(epochs)
        result = result | {"weights": weights, "files": {self._history.name: self._history.size()}}
        self._spare_record.write_json({"result": result, "history": epochs})
        self.training.finish(result)
        confirm_lock()
        self.model.drop_attempts(but=attempt)

    def recover_training(self) -> bool:
        """Mend a damaged record from its copy, if the weights are whole."""
        spare = self._spare_record.read_json()
        if not (spare and intact(self.model, spare["result"]["weights"])):
            return False
        self.write_history(spare["history"])
        self.training.finish(spare["result"])
        return True

    def drop_model(self) -> None:
        """In one step, so that freed weights are never taken for damaged ones."""
        self.model.remove_folder()

    @property
    def _history(self) -> Location:
        return self.location / "history.json"

    @property
    def _spare_record(self) -> Location:
        return self.model / "training.json"

    def _set_aside_analyses_unless_of(self, digest: str) -> None:
        """Weights that are trained again come out the same on one CPU, but may not elsewhere."""
        analyses = self.location / "analyses"
        if (analyses / "weights.json").read_json() == digest:
            return
        self.attributions.remove_folder()
        if analyses.exists():
            analyses.move_folder(self.location / f"superseded-{uuid4().hex[:8]}")
        (analyses / "weights.json").write_json(digest)


@dataclass(frozen=True)
class Trial:
    entry: TrialEntry
    folder: TrialFolder

    @property
    def key(self) -> str:
        return self.folder.location.name

    @property
    def steps(self) -> dict[str, TaskFolder]:
        """In the order in which they run."""
        analyses = {entry.name: self.folder.analysis(entry) for entry in self.entry.analyses}
        return {TRAINING: self.folder.training, **analyses}

    def state(self) -> "TrialState":
        folder = self.folder.listed()
        history = folder.history()
        if epochs := self.entry.stopped_after:
            return TrialState(self, self._all(Status.STOPPED), history[:epochs])
        training = folder.training.state()
        if not training.result:
            steps = self._all(Status.PLANNED) | {TRAINING: training}
            if training.status == Status.RUNNING:
                return TrialState(self, steps, history)
            return TrialState(self, steps, history, resumes_after=folder.checkpoints.epochs())
        analyses = {each.name: folder.analysis(each).state() for each in self.entry.analyses}
        needed = folder.model.exists() or not all(each.result for each in analyses.values())
        if needed and not intact(folder.model, training.result["weights"]):
            again = {TRAINING: folder.training.unfinished_state(folder.training.busy)}
            return TrialState(self, self._all(Status.PLANNED) | again, [], lacks_weights=True)
        return TrialState(self, {TRAINING: training, **analyses}, history)

    def _all(self, status: Status) -> dict[str, TaskState]:
        names = (TRAINING, *(each.name for each in self.entry.analyses))
        return dict.fromkeys(names, TaskState(status))


@dataclass(frozen=True)
class TrialState:
    """A snapshot of the files."""

    trial: Trial
    steps: dict[str, TaskState]
    history: list[dict[str, Any]]
    lacks_weights: bool = False
    """It was trained, but its weights are damaged, or were freed and an analysis needs them."""
    resumes_after: int | None = None
    """The epochs in an interrupted trial's checkpoint, if it has one. Its history may be longer."""

    def outline(self) -> "TrialState":
        """Without the results, for keeping thousands."""
        return TrialState(self.trial, {k: TaskState(v.status) for k, v in self.steps.items()}, [])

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

    @cached_property
    def metrics(self) -> dict[str, float]:
        results = self.results.values()
        return {name: value for result in results for name, value in result["metrics"].items()}

    @property
    def config(self) -> dict[str, Any]:
        return self.trial.entry.config

    def step_of(self, metric: str) -> str:
        return next(step for step, result in self.results.items() if metric in result["metrics"])

    def file(self, step: str, name: str) -> Location | None:
        """Of a finished step, whichever attempt wrote it."""
        paths = self.results.get(step, {}).get("files", ())
        found = (path for path in paths if path.rpartition("/")[2] == name)
        return next((self.trial.steps[step].folder / path for path in found), None)

    @property
    def work_left(self) -> Work:
        epochs, analyses = self.config["train.epochs"], self.trial.entry.analyses
        training = self.steps[TRAINING]
        interrupted = training.status in (Status.PLANNED, Status.FAILED)
        kept = (self.resumes_after or 0) if interrupted else len(self.history)
        done = max(epochs * training.share_done, kept)
        passes = sum(each.passes * (1 - self.steps[each.name].share_done) for each in analyses)
        return Work(epochs - done, passes)
