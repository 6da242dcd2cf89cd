"""The one writer of MLflow: it makes experiments show what the workspace holds."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from orchestrator.comparison.summary import MOST_TRIALS_UNASKED, Majority, Summary
from orchestrator.keys import key_of
from orchestrator.storage import OnDisk
from orchestrator.tracking import charts, database, links, local_database, local_uri, study_runs
from orchestrator.tracking.experiment import Experiment
from orchestrator.tracking.setting_runs import SettingRuns
from orchestrator.tracking.setting_view import SettingView
from orchestrator.tracking.summary_run import SummaryRun
from orchestrator.tracking.trial_runs import TrialRuns
from orchestrator.tracking.view import View, grid_tag
from orchestrator.tracking.watchdog import Watchdog
from orchestrator.workspace import Workspace, studies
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
        self._majority = Majority(workspace)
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
        states = self._workspace.states(
            trial for trial in started if not self._is_settled(trial, sweep)
        )
        views = [View(sweep, state, self._majority, over) for state in states]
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
        self._update_settings(runs, SettingView.all(sweep, everything, over=over))
        if views or over:
            self._update_charts(runs, sweep, everything)
        if not over:
            return
        with self._turn():
            runs.trials.end_abandoned(self._workspace)
        ended = [view for view in everything.values() if view.state.ended]
        if len(ended) == len(sweep.trials):  # Ctrl-C must not wait for a report
            with_report = len(ended) <= MOST_TRIALS_UNASKED
            self._update_summary(SummaryRun(runs.experiment, sweep, content, with_report))
        with self._turn():
            runs.experiment.content = content

    def rebuild(self, name: str) -> None:
        """Check every trial that a sweep ever had, down to its artifacts.

        A trial, a setting and a grid each follow the latest of the sweep's runs that began them.
        """
        if not (trials := self._workspace.every_trial(name)):
            return
        runs = self._runs(trials[0][0])
        latest = (View(sweep, trial.state(), self._majority, over=True) for sweep, trial in trials)
        written = self._update_trials(runs, latest, check_artifacts=True)
        begun = {key for key, view in written.items() if not view.state.untouched}
        with self._turn():
            runs.trials.end_abandoned(self._workspace)
        settings_done, grids_done = set[str | None](), set[str]()
        for sweep in self._workspace.runs(name):
            entries = [entry for entry in sweep.trials if entry.key in begun]
            new = {e.setting for e in entries if e.key in sweep.keys_in_cells} - settings_done
            if not new and sweep.grid in grids_done:
                continue
            states = self._workspace.states(map(self._workspace.trial, entries))
            views = {s.trial.key: View(sweep, s, self._majority, over=True) for s in states}
            settings = list(SettingView.all(sweep, views, over=True))
            self._update_settings(runs, (s for s in settings if s.id in new), check_artifacts=True)
            self._fill_grid(runs, sweep, views.values(), settings)
            if sweep.grid not in grids_done:
                self._update_charts(runs, sweep, views)
                summary = SummaryRun(
                    runs.experiment, sweep, _content(sweep, views), with_report=True
                )
                self._update_summary(summary, check_artifacts=True)
            settings_done |= new
            grids_done.add(sweep.grid)

    def _fill_grid(
        self, runs: _Runs, sweep: SweepRun, trials: Iterable[View], settings: list[SettingView]
    ) -> None:
        """With the runs that it shares with a later grid, which wrote them."""
        members = {runs.trials.id_of(view): view for view in trials}
        members |= {runs.settings.id_of(setting): setting.first for setting in settings}
        experiment, tags = runs.experiment, {grid_tag(sweep): "yes"}
        with self._turn():
            held = {
                run.info.run_id for run in experiment.search(f"tags.`{grid_tag(sweep)}` = 'yes'")
            }
        for run_id in members.keys() - held:
            with self._turn():
                run = experiment.client.get_run(run_id)
                experiment.add(run, {}, members[run_id].swept_numbers, tags)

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
                    runs.settings.update(
                        setting.refreshed(self._workspace), check_artifacts=check_artifacts
                    )

    def _update_charts(self, runs: _Runs, sweep: SweepRun, views: Mapping[str, View]) -> None:
        states = {key: view.state for key, view in views.items()}
        with self._turn():
            charts.save(runs.experiment, Summary(sweep, states, majority={}))

    def _update_summary(self, run: SummaryRun, *, check_artifacts: bool = False) -> None:
        if rated := studies.rated_in(self._workspace, run.sweep):
            with self._turn():
                study_runs.update(run.experiment, rated)
            run = replace(run, of_ratings=tuple(each.content for each in rated))
        with self._turn():
            if not run.sweep.cells or run.is_up_to_date(check_artifacts=check_artifacts):
                return
        with TemporaryDirectory(prefix="xstance-") as folder:
            with self._watchdog.paused():
                note = run.prepare(self._workspace, Path(folder))
            with self._turn():
                run.write(note, Path(folder))

    def _is_settled(self, trial: Trial, sweep: SweepRun) -> bool:
        """A search may yet want more of a trial, or put it in a cell."""
        if not (view := self._settled.get(trial.key)):
            return False
        in_a_cell = trial.key in sweep.keys_in_cells
        return view.state.trial.entry == trial.entry and bool(view.setting) == in_a_cell

    def _runs(self, sweep: SweepRun) -> _Runs:
        with self._turn():
            if sweep.name not in self._experiments:
                experiment = Experiment(self._uri, self._workspace, sweep, self._watchdog.heard)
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
