"""What a trial's MLflow run should show."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from orchestrator.comparison.summary import Majority, has_learnt
from orchestrator.keys import key_of
from orchestrator.storage import Location
from orchestrator.workspace.records import SweepRun
from orchestrator.workspace.tasks import Status
from orchestrator.workspace.trials import TRAINING, TrialState

PASSING_TAGS = frozenset({"xstance.error", "xstance.stopped_after"})
"""Those that a later state of the trial may not have."""
SETTING_TAG = "xstance.setting"
GRID_TAGS = "xstance.grid."
_WITH_BASELINE = ("dev.macro_f1", "dev.accuracy", "test.macro_f1", "test.accuracy")


class Artifact(NamedTuple):
    folder: str | None  # in the run
    file: Location
    size: int


@dataclass(frozen=True)
class View:
    sweep: SweepRun
    state: TrialState
    majority: Majority
    over: bool  # whether the command that might go on with the trial has ended

    @property
    def key(self) -> str:
        return self.state.trial.key

    @property
    def setting(self) -> str | None:
        """None for a point that a search only tried."""
        return self.state.trial.entry.setting if self.key in self.sweep.keys_in_cells else None

    def refreshed(self) -> "View":
        return replace(self, state=self.state.trial.state())

    @cached_property
    def content(self) -> str:
        """A hash of it all, by which a run that is up to date is known."""
        return key_of({"is": [self.status, self.tags, self.metrics, len(self.state.history)]})

    @property
    def status(self) -> str:
        state = self.state
        if state.running or not (self.over or state.ended):
            return "RUNNING"
        return {Status.FINISHED: "FINISHED", Status.FAILED: "FAILED"}.get(state.status, "KILLED")

    @cached_property
    def tags(self) -> dict[str, str]:
        entry, results = self.state.trial.entry, self.state.results
        training, digests = results.get(TRAINING, {}), entry.data.digests if entry.data else {}
        errors = (f"{step}: {error}" for step, error in self.state.errors.items())
        baseline = self.majority.scores(self.state)
        tags = {
            "setting": self.setting,
            "learnt": {True: "yes", False: "no", None: None}[has_learnt(self.state, baseline)],
            **{f"majority.{name}": round(baseline.get(name, 0), 4) for name in _WITH_BASELINE},
            "error": "; ".join(errors)[:5000],
            "stopped_after": entry.stopped_after,
            **{f"data.{split}.digest": digest for split, digest in digests.items()},
            **{f"analysis.{name}": key for name, key in self.analyses.items()},
            **training.get("inputs", {}),
            **training.get("provenance", {}),
        }
        own = {f"xstance.{name}": str(value) for name, value in tags.items() if value}
        return tags_of(self.sweep) | own

    @cached_property
    def analyses(self) -> dict[str, str]:
        """The keys of those that are done."""
        results = self.state.results
        return {e.name: e.key for e in self.state.trial.entry.analyses if e.name in results}

    @cached_property
    def metrics(self) -> dict[str, float]:
        return self.state.metrics | self.swept_numbers | {"setting.seed": self.state.config["seed"]}

    @property
    def swept_numbers(self) -> dict[str, float]:
        """Parameters are only text to MLflow's charts, so these are metrics too."""
        swept = {axis: self.state.config.get(axis) for axis in self.sweep.axes}
        return {f"setting.{k}": float(v) for k, v in swept.items() if isinstance(v, int | float)}

    def artifacts(self) -> Iterator[Artifact]:
        """All but the weights. Figures go in no folder, or MLflow cannot compare them."""
        results, errors = self.state.results, self.state.errors
        for name, step in self.state.trial.steps.items():
            names = ["result.json", *results[name]["files"]] if name in results else []
            if name == TRAINING or name in errors:
                names.append(step.log.name)
            for file in (step.folder / each for each in names):
                if (size := file.size()) is not None:
                    yield Artifact(None if file.name.endswith(".png") else name, file, size)


def tags_of(sweep: SweepRun) -> dict[str, str]:
    """For each of its MLflow runs. One run may be in several grids."""
    return {grid_tag(sweep): "yes"} | ({"xstance.profile": sweep.profile} if sweep.profile else {})


def grid_tag(sweep: SweepRun) -> str:
    return f"{GRID_TAGS}{sweep.grid}"
