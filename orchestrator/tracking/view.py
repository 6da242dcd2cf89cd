"""What a trial's MLflow run should show."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from orchestrator.keys import key_of
from orchestrator.storage import Location
from orchestrator.workspace.records import SweepRun
from orchestrator.workspace.steps import Status
from orchestrator.workspace.trials import TRAINING, TrialState

PASSING_TAGS = frozenset({"xstance.error", "xstance.stopped_after"})
"""Those that a later state of the trial may not have."""


@dataclass(frozen=True)
class View:
    sweep: SweepRun
    state: TrialState
    over: bool  # whether the command that might go on with the trial has ended

    @property
    def key(self) -> str:
        return self.state.trial.key

    def refreshed(self) -> "View":
        return View(self.sweep, self.state.trial.state(), self.over)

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
        tags = {
            "profile": self.sweep.profile,
            "error": "; ".join(errors)[:5000],
            "stopped_after": entry.stopped_after,
            **{f"data.{split}.digest": digest for split, digest in digests.items()},
            **{
                f"analysis.{each.name}": each.key for each in entry.analyses if each.name in results
            },
            **training.get("inputs", {}),
            **training.get("provenance", {}),
        }
        return {f"xstance.{name}": str(value) for name, value in tags.items() if value}

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Parameters are only text to MLflow's charts, so the swept numbers are metrics too."""
        config = self.state.trial.entry.config
        swept = {axis: config.get(axis) for axis in (*self.sweep.axes, "seed")}
        numbers = {f"setting.{k}": float(v) for k, v in swept.items() if isinstance(v, int | float)}
        return self.state.metrics | numbers

    def artifacts(self) -> Iterator[tuple[str, Location, int]]:
        """Each with its folder in the run, and its size. Weights stay in the workspace."""
        results, errors = self.state.results, self.state.errors
        for name, step in self.state.trial.steps.items():
            names = ["result.json", *results[name]["files"]] if name in results else []
            if name == TRAINING or name in errors:
                names.append(step.log.name)
            for file in (step.folder / each for each in names):
                if (size := file.size()) is not None:
                    yield name, file, size
