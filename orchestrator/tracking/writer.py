"""The one writer of MLflow: it makes experiments show what the workspace holds."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from orchestrator.keys import key_of
from orchestrator.storage import OnDisk
from orchestrator.tracking import database, local_database, local_uri
from orchestrator.tracking.experiment import Experiment
from orchestrator.tracking.view import View
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun
from orchestrator.workspace.trials import Trial

_SECONDS_FOR_ORPHANS = 10  # that the workers of an interrupted command take to die


class ReplacedError(Exception):
    """The SQLite file is not the one that this process opened, and MLflow never lets go of one."""


class Writer:
    def __init__(self, workspace: Workspace, uri: str, on_progress: Callable[[], None]) -> None:
        self._workspace = workspace
        self._uri = uri
        self._on_progress = on_progress
        self._inode: int | None = None
        self._experiments: dict[str, Experiment] = {}
        self._settled: dict[str, View] = {}  # the trials that will not change, by key

    def forget(self) -> None:
        """After a failure, nothing that was known of MLflow holds."""
        self._experiments.clear()
        self._settled.clear()

    def follow(self, sweep: SweepRun, *, over: bool) -> None:
        """Bring the run of a sweep up to date, while its command is at work or once it is over."""
        experiment = self._experiment(sweep)
        keys = self._workspace.started_keys()
        started = (self._workspace.trial(each) for each in sweep.trials if each.key in keys)
        states = self._workspace.states(trial for trial in started if not self._is_settled(trial))
        views = [View(sweep, state, over) for state in states]
        if over:
            deadline = time.monotonic() + _SECONDS_FOR_ORPHANS + self._workspace.root.lapse_seconds
            views = [_once_at_rest(view, deadline) for view in views]
        everything = self._settled | {view.key: view for view in views}
        content = key_of({key: view.content for key, view in everything.items()})
        with self._turn():
            if experiment.content == content:
                return
        self._update(experiment, views, check_artifacts=False)
        self._settled |= {view.key: view for view in views if view.state.complete}
        if over:
            with self._turn():
                experiment.end_abandoned_runs()
                experiment.content = content

    def rebuild(self, trials: Sequence[tuple[SweepRun, Trial]]) -> None:
        """Check every trial that a sweep ever had, down to its artifacts."""
        experiment = self._experiment(trials[0][0])
        views = (View(sweep, trial.state(), over=True) for sweep, trial in trials)
        self._update(experiment, views, check_artifacts=True)
        with self._turn():
            experiment.end_abandoned_runs()

    def _update(
        self, experiment: Experiment, views: Iterable[View], *, check_artifacts: bool
    ) -> None:
        for view in views:
            with self._turn():
                if not view.state.complete:  # another command's feed may have seen a later state
                    view = view.refreshed()
                experiment.update(view, check_artifacts=check_artifacts)

    def _is_settled(self, trial: Trial) -> bool:
        view = self._settled.get(trial.key)
        return view is not None and view.state.trial.entry == trial.entry

    def _experiment(self, sweep: SweepRun) -> Experiment:
        with self._turn():
            if sweep.name not in self._experiments:
                self._experiments[sweep.name] = Experiment(self._uri, self._workspace, sweep)
            return self._experiments[sweep.name]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Commands that share a workspace take turns, so that no trial gets two runs."""
        self._workspace.require_present()  # MLflow would make the folders of one that is away
        own = self._uri == local_uri(self._workspace)
        folder = OnDisk(self._workspace.local_folder) if own else self._workspace.root
        with (folder / "logs/.mlflow.lock").lock():
            if own:
                self._watch_the_database()
            yield
        self._on_progress()

    def _watch_the_database(self) -> None:
        path = local_database(self._workspace)
        if self._inode and not (path.exists() and path.stat().st_ino == self._inode):
            raise ReplacedError
        if not self._experiments:
            database.prepare(self._workspace)
        if self._inode not in (None, inode := path.stat().st_ino):
            raise ReplacedError
        self._inode = inode


def _once_at_rest(view: View, deadline: float) -> View:
    while view.state.running and time.monotonic() < deadline:
        time.sleep(view.state.trial.folder.location.poll_seconds / 2)
        view = view.refreshed()
    return view
