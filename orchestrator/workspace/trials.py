"""A trial's folder and checkpoints, and the state of the trial as one sweep sees it."""

import hashlib
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from orchestrator.storage import Location
from orchestrator.workspace.records import SCORES, AnalysisEntry, TrialEntry
from orchestrator.workspace.tasks import Status, TaskFolder, TaskState, intact
from workloads.files import flush_to_disk

TRAINING = "training"
_WEIGHTS = "weights.safetensors"


class Work(NamedTuple):
    epochs: float  # of training
    passes: float  # of analyses: forward passes of one example


@dataclass(frozen=True)
class Checkpoints:
    """A running trial's last two checkpoints. The earlier is used if the later is damaged."""

    folder: Location

    def latest(self) -> str | None:
        return _latest_checkpoint(self.folder.names())

    def epochs(self) -> int | None:
        """Return how many whole epochs the latest checkpoint holds, if there is one."""
        return int(name.partition("-")[0]) if (name := self.latest()) else None

    def save(self, epochs: int, steps: int, write: Callable[[Path], None]) -> None:
        """Write a checkpoint before deleting older ones, so that a killed worker leaves two."""
        names, name = self.folder.names(), f"{epochs:06}-{steps:09}.safetensors"
        with (self.folder / name).writing() as temporary:
            write(temporary)
        others = [each for each in names if each != name]
        for stale in set(others) - {_latest_checkpoint(others)}:  # including half-written ones
            (self.folder / stale).remove_file()

    def restore(self, read: Callable[[Path], bool]) -> bool:
        """Restore from the latest checkpoint that `read` accepts, and delete any later ones."""
        while name := self.latest():
            with (self.folder / name).reading() as path:
                if read(path):
                    return True
            (self.folder / name).remove_file()
        return False

    def drop(self) -> None:
        with suppress(OSError):
            self.folder.remove_folder()


@dataclass(frozen=True)
class TrialFolder:
    """The files of one trial, which every sweep that has its key shares."""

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
        """Return the folder of the model that the trial's training record names."""
        files = (self.training.result() or {}).get("weights", ())
        attempts = (name.removesuffix(_WEIGHTS) for name in files if _WEIGHTS in name)
        return self.model / next(attempts, "")

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.location / "checkpoint")

    def analysis(self, entry: AnalysisEntry) -> TaskFolder:
        return TaskFolder(self.location / f"analyses/{entry.name}-{entry.key}")

    @property
    def attributions(self) -> Location:
        return self.location / "attributions"

    def added(self, test_digest: str) -> list[AnalysisEntry]:
        """Return the analyses on this test set that were added outside any sweep."""
        by_name = (self._added.read_json() or {}).get(test_digest, {})
        return [AnalysisEntry(**entry) for entry in by_name.values()]

    def add(
        self, test_digest: str, entries: Iterable[AnalysisEntry], replacing_tests: Container[str]
    ) -> None:
        earlier = self.added(test_digest)
        kept = (e for e in earlier if not (e.extra and e.extra.name in replacing_tests))
        added = self._added.read_json() or {}
        added[test_digest] = {each.name: each.model_dump() for each in (*kept, *entries)}
        self._added.write_json(added)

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
        """Save the model, with a spare copy of the record, and then write the record itself."""
        attempt = self.model.new_attempt()
        (self.model / attempt).remove_folder()
        with (self.model / attempt).editing() as folder:
            save_model(folder)
            weights = {attempt + path.name: path.stat().st_size for path in folder.iterdir()}
            for path in folder.iterdir():
                flush_to_disk(path)
            with (folder / _WEIGHTS).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        confirm_lock()  # the lock may expire during the upload
        self._set_aside_stale_analyses(digest)
        self.write_history(epochs)
        result = result | {"weights": weights, "files": {self._history.name: self._history.size()}}
        self._spare_record.write_json({"result": result, "history": epochs})
        self.training.finish(result)
        confirm_lock()
        self.model.drop_attempts(but=attempt)

    def recover_training(self) -> bool:
        """Restore a damaged record from its spare copy, if the weights are whole."""
        spare = self._spare_record.read_json()
        if not (spare and intact(self.model, spare["result"]["weights"])):
            return False
        self.write_history(spare["history"])
        self.training.finish(spare["result"])
        return True

    def drop_model(self) -> None:
        """Delete the model all at once, so that freed weights never look like damaged ones."""
        self.model.remove_folder()

    @property
    def _added(self) -> Location:
        return self.location / "added.json"

    @property
    def _history(self) -> Location:
        return self.location / "history.json"

    @property
    def _spare_record(self) -> Location:
        return self.model / "training.json"

    def _set_aside_stale_analyses(self, digest: str) -> None:
        """Set aside analyses of other weights. Retraining on other hardware may change them."""
        analyses = self.location / "analyses"
        if (analyses / "weights.json").read_json() == digest:
            return
        self.attributions.remove_folder()
        if analyses.exists():
            analyses.move_folder(self.location / f"superseded-{uuid4().hex[:8]}")
        (analyses / "weights.json").write_json(digest)


@dataclass(frozen=True)
class Trial:
    """A trial's folder, with the analyses that one sweep asks of it."""

    entry: TrialEntry
    folder: TrialFolder

    @property
    def key(self) -> str:
        return self.folder.location.name

    @property
    def tasks(self) -> dict[str, TaskFolder]:
        """The folders of its training and analyses, in the order in which they run."""
        analyses = {entry.name: self.folder.analysis(entry) for entry in self.entry.analyses}
        return {TRAINING: self.folder.training, **analyses}

    def state(self) -> "TrialState":
        folder = self.folder.listed()
        history = folder.history()
        if epochs := self.entry.stopped_after:
            return TrialState(self, self._all(Status.STOPPED), history[:epochs])
        training = folder.training.state()
        if not training.result:
            tasks = self._all(Status.PLANNED) | {TRAINING: training}
            if training.status == Status.RUNNING:
                return TrialState(self, tasks, history)
            return TrialState(self, tasks, history, resumes_after=folder.checkpoints.epochs())
        analyses = {each.name: folder.analysis(each).state() for each in self.entry.analyses}
        # Weights that gc has freed are not missed until an analysis needs them.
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
    """A snapshot of a trial's files."""

    trial: Trial
    tasks: dict[str, TaskState]
    history: list[dict[str, Any]]
    lacks_weights: bool = False
    """It was trained, but its weights are damaged, or were freed and an analysis needs them."""
    resumes_after: int | None = None
    """The epochs in an interrupted trial's checkpoint, if it has one. Its history may be longer."""

    def outline(self) -> "TrialState":
        """Return a copy without the results, which is small enough to keep thousands of."""
        return TrialState(self.trial, {k: TaskState(v.status) for k, v in self.tasks.items()}, [])

    @property
    def trained(self) -> bool:
        return self.tasks[TRAINING].status == Status.FINISHED

    @property
    def status(self) -> Status:
        """A trial is finished once it is trained and scored, whatever its other analyses do."""
        return self.tasks[SCORES if self.trained else TRAINING].status

    @property
    def complete(self) -> bool:
        """Whether running the sweep again would leave it alone."""
        return all(task.status in (Status.FINISHED, Status.STOPPED) for task in self.tasks.values())

    @property
    def ended(self) -> bool:
        """Whether nothing more will happen to it unless it is run again."""
        over = (task.status in (Status.FINISHED, Status.FAILED) for task in self.tasks.values())
        return self.status in (Status.FAILED, Status.STOPPED) or all(over)

    @property
    def untouched(self) -> bool:
        return self.tasks[TRAINING].status == Status.PLANNED and not self.history

    @property
    def running(self) -> str | None:
        return next((n for n, task in self.tasks.items() if task.status == Status.RUNNING), None)

    @property
    def errors(self) -> dict[str, str]:
        return {name: task.error for name, task in self.tasks.items() if task.error}

    @property
    def results(self) -> dict[str, dict[str, Any]]:
        return {name: task.result for name, task in self.tasks.items() if task.result}

    @cached_property
    def metrics(self) -> dict[str, float]:
        results = self.results.values()
        return {name: value for result in results for name, value in result["metrics"].items()}

    @property
    def config(self) -> dict[str, Any]:
        return self.trial.entry.config

    @property
    def seconds(self) -> float:
        """How long its finished tasks took."""
        spans = {name: each["ended"] - each["started"] for name, each in self.results.items()}
        trained = max(spans.pop(TRAINING, 0), self.metrics.get("train.seconds", 0))  # if resumed
        return trained + sum(spans.values())

    def forget_failures(self) -> None:
        for name in self.errors:
            self.trial.tasks[name].forget_failure()

    def task_of(self, metric: str) -> str:
        return next(name for name, result in self.results.items() if metric in result["metrics"])

    def file(self, task: str, name: str) -> Location | None:
        """Return a finished task's file, whichever attempt wrote it."""
        paths = self.results.get(task, {}).get("files", ())
        found = (path for path in paths if path.rpartition("/")[2] == name)
        return next((self.trial.tasks[task].folder / path for path in found), None)

    @property
    def work_left(self) -> Work:
        epochs, analyses = self.config["train.epochs"], self.trial.entry.analyses
        training = self.tasks[TRAINING]
        interrupted = training.status in (Status.PLANNED, Status.FAILED)
        kept = (self.resumes_after or 0) if interrupted else len(self.history)
        done = max(epochs * training.share_done, kept)
        passes = sum(each.passes * (1 - self.tasks[each.name].share_done) for each in analyses)
        return Work(epochs - done, passes)


def _latest_checkpoint(names: list[str]) -> str | None:
    return max((name for name in names if name[0].isdigit()), default=None)
