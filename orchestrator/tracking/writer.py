"""The one writer of MLflow: it makes experiments show what the workspace holds."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from orchestrator.keys import key_of
from orchestrator.storage import OnDisk
from orchestrator.summary import MOST_TRIALS_UNASKED, Summary
from orchestrator.tracking import charts, database, links, local_database, local_uri
from orchestrator.tracking.experiment import Experiment
from orchestrator.tracking.setting_runs import SettingRuns, SettingView
from orchestrator.tracking.summary_run import SummaryRun
from orchestrator.tracking.trial_runs import TrialRuns
from orchestrator.tracking.view import View
from orchestrator.tracking.watchdog import Watchdog
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SweepRun
from orchestrator.workspace.trials import Trial

_SECONDS_FOR_ORPHANS = 10  # that the workers of an interrupted command take to die


class ReplacedError(Exception):
    """The SQLite file is not the one that this process opened, and MLflow never lets go of one."""


class _Runs(NamedTuple):
    experiment: Experiment
    trials: TrialRuns
    settings: SettingRuns


class Writer:
    def __init__(self, workspace: Workspace, uri: str, watchdog: Watchdog) -> None:
        self._workspace = workspace
        self._uri = uri
        self._watchdog = watchdog
        self._inode: int | None = None
        self._experiments: dict[str, _Runs] = {}
        self._settled: dict[str, View] = {}  # the trials that will not change, by key

    def forget(self) -> None:
        """After a failure, nothing that was known of MLflow holds."""
        self._experiments.clear()
        self._settled.clear()

    def follow(self, sweep: SweepRun, *, over: bool) -> None:
        """Bring the run of a sweep up to date, while its command is at work or once it is over."""
        runs = self._runs(sweep)
        keys = self._workspace.started_keys()
        started = (self._workspace.trial(each) for each in sweep.trials if each.key in keys)
        states = self._workspace.states(trial for trial in started if not self._is_settled(trial))
        views = [View(sweep, state, over) for state in states]
        if over:
            deadline = time.monotonic() + _SECONDS_FOR_ORPHANS + self._workspace.root.lapse_seconds
            views = [_once_at_rest(view, deadline) for view in views]
        everything = self._settled | {view.key: view for view in views}
        content = _content(sweep, everything)
        with self._turn():
            if runs.experiment.content == content:
                return
        everything |= self._update_trials(runs, views, check_artifacts=False)
        self._settled |= {view.key: view for view in views if view.state.complete}
        self._update_settings(runs, list(SettingView.all(sweep, everything, over)))
        if views or over:
            self._update_charts(runs, sweep, everything)
        if not over:
            return
        with self._turn():
            runs.trials.end_abandoned(self._workspace)
        ended = [view for view in everything.values() if view.state.ended]
        if sweep.cells and len(ended) == len(sweep.trials):  # Ctrl-C must not wait for a report
            self._update_summary(runs, sweep, content, len(ended) <= MOST_TRIALS_UNASKED)
        with self._turn():
            runs.experiment.content = content

    def rebuild(self, name: str) -> None:
        """Check every trial that a sweep ever had, down to its artifacts."""
        if not (trials := self._workspace.every_trial(name)):
            return
        runs = self._runs(trials[0][0])
        latest = (View(sweep, trial.state(), over=True) for sweep, trial in trials)
        views = self._update_trials(runs, latest, check_artifacts=True)
        settings, grids = set[str](), set[str]()
        for sweep in self._workspace.runs(name):
            own_settings = {views[key].setting for key in sweep.keys_in_cells}
            if sweep.grid in grids and own_settings <= settings:  # a later run has said it all
                continue
            states = self._workspace.states(map(self._workspace.trial, sweep.trials))
            own = {s.trial.key: View(sweep, s, over=True) for s in states if not s.untouched}
            new = (each for each in SettingView.all(sweep, own, True) if each.id not in settings)
            self._update_settings(runs, new, check_artifacts=True)
            if sweep.grid not in grids:
                self._update_charts(runs, sweep, own)
                self._update_summary(runs, sweep, _content(sweep, own), True, check_artifacts=True)
            settings, grids = settings | own_settings, grids | {sweep.grid}
        with self._turn():
            runs.trials.end_abandoned(self._workspace)

    def _update_trials(
        self, runs: _Runs, views: Iterable[View], *, check_artifacts: bool
    ) -> dict[str, View]:
        written = {}
        for view in views:
            with self._turn():
                if not view.state.complete:  # another command's feed may have seen a later state
                    view = view.refreshed()
                runs.trials.update(view, check_artifacts=check_artifacts)
            written[view.key] = view
        return written

    def _update_settings(
        self, runs: _Runs, settings: Iterable[SettingView], *, check_artifacts: bool = False
    ) -> None:
        for setting in settings:
            if check_artifacts or not runs.settings.shows(setting):
                with self._turn():
                    runs.settings.update(setting.refreshed(), check_artifacts=check_artifacts)

    def _update_charts(self, runs: _Runs, sweep: SweepRun, views: Mapping[str, View]) -> None:
        with self._turn():
            charts.save(runs.experiment, Summary(sweep, {k: v.state for k, v in views.items()}))

    def _update_summary(
        self,
        runs: _Runs,
        sweep: SweepRun,
        content: str,
        with_report: bool,
        *,
        check_artifacts: bool = False,
    ) -> None:
        run = SummaryRun(runs.experiment, sweep, content, with_report)
        with self._turn():
            if run.is_up_to_date(check_artifacts=check_artifacts):
                return
        with TemporaryDirectory(prefix="xstance-") as folder:
            with self._watchdog.paused():
                note = run.prepare(self._workspace, Path(folder))
            with self._turn():
                run.write(note, Path(folder), self._watchdog.heard)

    def _is_settled(self, trial: Trial) -> bool:
        view = self._settled.get(trial.key)
        return view is not None and view.state.trial.entry == trial.entry

    def _runs(self, sweep: SweepRun) -> _Runs:
        with self._turn():
            if sweep.name not in self._experiments:
                experiment = Experiment(self._uri, self._workspace, sweep)
                links.remember(self._workspace, self._uri, sweep.name, experiment.id)
                settings = SettingRuns(experiment)
                trials = TrialRuns(experiment, settings)
                self._experiments[sweep.name] = _Runs(experiment, trials, settings)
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
        self._watchdog.heard()

    def _watch_the_database(self) -> None:
        path = local_database(self._workspace)
        if self._inode and not (path.exists() and path.stat().st_ino == self._inode):
            raise ReplacedError
        if not self._experiments:
            database.prepare(self._workspace)
        if self._inode not in (None, inode := path.stat().st_ino):
            raise ReplacedError
        self._inode = inode


def _content(sweep: SweepRun, views: Mapping[str, View]) -> str:
    trials = {key: view.content for key, view in views.items() if not view.state.untouched}
    return key_of({"trials": trials, "cells": [cell.keys for cell in sweep.cells]})


def _once_at_rest(view: View, deadline: float) -> View:
    while view.state.running and time.monotonic() < deadline:
        time.sleep(view.state.trial.folder.location.poll_seconds / 2)
        view = view.refreshed()
    return view
