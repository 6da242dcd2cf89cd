"""Read a sweep from the workspace, without reading a completed trial again at each poll."""

import time
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from orchestrator.comparison.metrics import slice_of
from orchestrator.comparison.summary import Majority, has_learnt
from orchestrator.keys import key_of
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SCORES, AnalysisEntry, SweepRun, TrialEntry
from orchestrator.workspace.tasks import Status
from orchestrator.workspace.trials import TRAINING, TrialState

GRID_PREFIX = "xstance.grid."
_SECONDS_FOR_WORKERS_TO_DIE = 10  # after their command is interrupted
_WITH_BASELINE = ("dev.macro_f1", "dev.accuracy", "test.macro_f1", "test.accuracy")


@dataclass(frozen=True)
class TrialSnapshot:
    """A trial's state in MLflow's terms: a status, tags and metrics."""

    sweep: SweepRun
    state: TrialState
    majority: Majority
    over: bool  # whether the command that might go on with the trial has ended

    @cached_property
    def content(self) -> str:
        """A hash that changes whenever the trial's run must."""
        metrics = self.state.metrics | self.metrics
        return key_of({"is": [self.status, self.tags, metrics, len(self.state.history)]})

    @property
    def setting(self) -> str | None:
        """The key of its setting, or None for a point that a search only tried."""
        entry = self.state.trial.entry
        return entry.setting if entry.key in self.sweep.keys_in_cells else None

    @cached_property
    def status(self) -> str:
        state = self.state
        if state.running or not (self.over or state.ended):
            return "RUNNING"
        return {Status.FINISHED: "FINISHED", Status.FAILED: "FAILED"}.get(state.status, "KILLED")

    @cached_property
    def analyses(self) -> dict[str, str]:
        """The key of each finished analysis, by its name."""
        results = self.state.results
        return {e.name: e.key for e in self.state.trial.entry.analyses if e.name in results}

    @cached_property
    def tags(self) -> dict[str, str]:
        entry, training = self.state.trial.entry, self.state.results.get(TRAINING, {})
        digests = entry.data.digests if entry.data else {}
        baseline = self.majority.scores(self.state)
        tags = {
            "name": entry.name,
            "setting": self.setting,
            "learnt": {True: "yes", False: "no", None: None}[has_learnt(self.state, baseline)],
            **{f"majority.{name}": round(baseline.get(name, 0), 4) for name in _WITH_BASELINE},
            "error": "; ".join(f"{task}: {why}" for task, why in self.state.errors.items())[:5000],
            "stopped_after": entry.stopped_after,
            **{f"data.{split}.digest": digest for split, digest in digests.items()},
            **{f"analysis.{name}": key for name, key in self.analyses.items()},
            **training.get("inputs", {}),
            **training.get("provenance", {}),
        }
        return sweep_tags(self.sweep) | {f"xstance.{k}": str(v) for k, v in tags.items() if v}

    @cached_property
    def metrics(self) -> dict[str, float]:
        charted = {name: self.state.metrics[name] for name in self.charted}
        return charted | self.swept_numbers | {"setting.seed": self.state.config["seed"]}

    @cached_property
    def charted(self) -> list[str]:
        """The results that are worth a chart, as MLflow draws one for each metric of a run."""
        asked = self.sweep.question.metrics if self.sweep.question else ()
        analyses = self.state.trial.entry.analyses
        scores = {TRAINING, *(each.name for each in analyses if each.analysis == SCORES)}
        return [
            name
            for task, result in self.state.results.items()
            for name in result["metrics"]
            if name in (*asked, *result.get("headline", ()))
            or (task in scores and not slice_of(name))
        ]

    @property
    def swept_numbers(self) -> dict[str, float]:
        """The numeric axes as metrics, because MLflow's charts treat parameters as text."""
        swept = {axis: self.state.config.get(axis) for axis in self.sweep.axes}
        return {f"setting.{k}": float(v) for k, v in swept.items() if isinstance(v, int | float)}


@dataclass(frozen=True)
class Snapshot:
    """One recorded run of a sweep, with its trials by key."""

    sweep: SweepRun
    trials: dict[str, TrialSnapshot]
    over: bool

    @cached_property
    def begun(self) -> dict[str, TrialSnapshot]:
        return {key: trial for key, trial in self.trials.items() if not trial.state.untouched}

    @property
    def ended(self) -> bool:
        return sum(trial.state.ended for trial in self.trials.values()) == len(self.sweep.trials)

    @cached_property
    def content(self) -> str:
        trials = {key: trial.content for key, trial in self.begun.items()}
        return key_of({"trials": trials, "cells": [cell.keys for cell in self.sweep.cells]})


class Reader:
    """Takes snapshots of one sweep, and caches whatever can no longer change."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._majority = workspace, Majority(workspace)
        self._complete: dict[str, TrialSnapshot] = {}
        self._record_names: list[str] = []
        self._later_runs: list[SweepRun] = []
        self._ended_analyses: set[tuple[str | None, str, str]] = set()

    def snapshot(self, sweep: SweepRun, *, over: bool, live: bool) -> Snapshot:
        """Read a sweep's trials. For a `live` command, skip those that have no folder yet."""
        workspace = self._workspace
        started = workspace.started_keys() if live else None
        entries = {str(e.key): e for e in sweep.trials if started is None or e.key in started}
        trials = {k: self._complete[k] for k, e in entries.items() if self._is_cached(sweep, e)}
        unread = (workspace.trial(entry) for key, entry in entries.items() if key not in trials)
        states = workspace.states(unread)
        deadline = time.monotonic() + _SECONDS_FOR_WORKERS_TO_DIE + workspace.root.lapse_seconds
        for state in states:
            while live and over and state.running and time.monotonic() < deadline:
                time.sleep(workspace.root.poll_seconds / 2)
                state = state.trial.state()
            trials[state.trial.key] = trial = TrialSnapshot(sweep, state, self._majority, over)
            if state.complete:
                self._complete[state.trial.key] = trial
        return Snapshot(sweep, {key: trials[key] for key in entries}, over)

    def with_added_analyses(self, sweep: SweepRun) -> SweepRun:
        """Add the analyses that later commands, such as `analyze`, have finished or failed."""
        names = (self._workspace.root / f"sweeps/{sweep.name}").names()
        if names != self._record_names:
            runs = takewhile(lambda r: r.started > sweep.started, self._workspace.runs(sweep.name))
            self._record_names, self._later_runs = names, [r for r in runs if r.grid == sweep.grid]
        for later in reversed(self._later_runs):
            asked, trials = {entry.key: entry.analyses for entry in later.trials}, []
            for entry in sweep.trials:
                new = (each for each in asked.get(entry.key, ()) if each not in entry.analyses)
                ended = (each for each in new if self._has_ended(entry, each))
                analyses = {each.name: each for each in (*entry.analyses, *ended)}
                trials.append(entry.model_copy(update={"analyses": tuple(analyses.values())}))
            notes = tuple(dict.fromkeys(sweep.notes + later.notes))
            sweep = sweep.model_copy(update={"trials": tuple(trials), "notes": notes})
        return sweep

    def _has_ended(self, entry: TrialEntry, analysis: AnalysisEntry) -> bool:
        if (task := (entry.key, analysis.name, analysis.key)) not in self._ended_analyses:
            status = self._workspace.trial(entry).folder.analysis(analysis).state().status
            if status in (Status.FINISHED, Status.FAILED):
                self._ended_analyses.add(task)
        return task in self._ended_analyses

    def _is_cached(self, sweep: SweepRun, entry: TrialEntry) -> bool:
        """A completed trial is read again if it gains an analysis, or a search confirms it."""
        if not (trial := self._complete.get(str(entry.key))):
            return False
        now = entry, sweep.grid, entry.key in sweep.keys_in_cells
        return now == (trial.state.trial.entry, trial.sweep.grid, bool(trial.setting))


def sweep_tags(sweep: SweepRun) -> dict[str, str]:
    """Return the tags that a sweep gives to its trials', settings' and summary's runs."""
    return {grid_tag(sweep): "yes"} | ({"xstance.profile": sweep.profile} if sweep.profile else {})


def grid_tag(sweep: SweepRun) -> str:
    return GRID_PREFIX + sweep.grid
