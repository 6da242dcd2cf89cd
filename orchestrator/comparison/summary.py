"""A sweep's results: each trial's state, means over seeds, and the majority baseline."""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean, stdev
from typing import Any, NamedTuple, Self

from orchestrator.workspace import Workspace
from orchestrator.workspace.records import SCORES, AnalysisEntry, Cell, SweepRun, TrialEntry
from orchestrator.workspace.tasks import Status
from orchestrator.workspace.trials import TRAINING, TrialState

# A larger sweep is compared and reported only on request, so that `sweep` stays quick.
MOST_TRIALS_UNASKED = 300
_ROUNDING = 1e-9


class Spread(NamedTuple):
    """The mean and standard deviation of `n` values."""

    mean: float
    sd: float | None  # the sample SD; None for a single value
    n: int

    @classmethod
    def of(cls, values: Collection[float]) -> Self | None:
        if not values:
            return None
        return cls(fmean(values), stdev(values) if len(values) > 1 else None, len(values))


@dataclass(frozen=True)
class Summary:
    run: SweepRun
    states: dict[str, TrialState]  # by key
    majority: dict[str, dict[str, float]]  # the majority baseline's scores, by key

    @classmethod
    def read(cls, workspace: Workspace, run: SweepRun) -> Self:
        states = workspace.states(workspace.trial(each) for each in run.trials if each.key)
        by_key = {state.trial.key: state for state in states}
        baseline = Majority(workspace)
        return cls(run, by_key, {key: baseline.scores(state) for key, state in by_key.items()})

    def learnt(self, key: str) -> bool | None:
        return has_learnt(self.states[key], self.majority.get(key, {}))

    def not_learnt(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if self.learnt(key) is False]

    def majority_of(self, cell: Cell, metric: str) -> float | None:
        """Return the majority baseline's score on a setting's data, which all its seeds share."""
        for first in cell.keys[:: cell.folds]:
            folds = [self.majority.get(key, {}) for key in cell.folds_of(first)]
            if all(metric in scores for scores in folds):
                return fmean(scores[metric] for scores in folds)
        return None

    def counts(self) -> Counter[Status]:
        return Counter(state.status for state in self.states.values())

    def recorded_metrics(self) -> list[str]:
        """Return the name of every metric that any trial has."""
        return list(dict.fromkeys(name for state in self.states.values() for name in state.metrics))

    def headlines(self) -> dict[str, list[str]]:
        """Return each analysis's headline metrics, if any trial has them."""
        names: dict[str, dict[str, None]] = {}
        for state in self.states.values():
            for task, result in state.results.items():
                for name in result.get("headline", []):
                    if name in result["metrics"]:
                        names.setdefault(task, {})[name] = None
        return {task: list(metrics) for task, metrics in names.items()}

    def trials(self, cell: Cell) -> list[TrialState]:
        return [self.states[key] for key in cell.keys]

    def values(self, cell: Cell, metric: str) -> dict[str, float]:
        """Return the metric for each seed that has it, by the key of the seed's trial.

        With cross-validation it is the mean over all the folds, by the key of the first.
        """
        found = {}
        for key in cell.keys[:: cell.folds]:
            folds = [self.states[fold].metrics for fold in cell.folds_of(key)]
            if all(metric in metrics for metrics in folds):
                found[key] = fmean(metrics[metric] for metrics in folds)
        return found

    def spread(self, cell: Cell, metric: str) -> Spread | None:
        return Spread.of(self.values(cell, metric).values())

    def document(self) -> dict[str, Any]:
        return {
            "sweep": self.run.name,
            "profile": self.run.profile,
            "notes": self.run.notes,
            "searches": [search.model_dump() for search in self.run.searches],
            "trials": list(map(self._trial_document, self.run.trials)),
        }

    def _trial_document(self, entry: TrialEntry) -> dict[str, Any]:
        state = self.states.get(entry.key or "")
        tasks, errors = (state.tasks, state.errors) if state else ({}, {})
        messages = [why if task == TRAINING else f"{task}: {why}" for task, why in errors.items()]
        return {
            "key": entry.key,
            "name": entry.name,
            "status": state.status if state else Status.PLANNED,
            "reused": entry.reused,
            "path": str(state.trial.folder.location) if state else None,
            "config": entry.config,
            "sizes": entry.data.sizes if entry.data else None,
            "metrics": state.metrics if state else {},
            "analyses": {name: task.status for name, task in tasks.items() if name != TRAINING}
            | dict.fromkeys(entry.skipped, "skipped"),
            "error": "; ".join(messages) or None,
            "learnt": self.learnt(entry.key) if entry.key else None,
            "majority": self.majority.get(entry.key or "", {}),
        }


class Majority:
    """The scores of the baseline that always predicts the most common class."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._of_table = lru_cache(None)(self._read)

    def scores(self, state: TrialState) -> dict[str, float]:
        """Return the baseline's scores under the names of the trial's own metrics."""
        found: dict[str, float] = {}
        for entry in state.trial.entry.analyses:
            if entry.analysis == SCORES and (result := state.results.get(entry.name)):
                found |= result.get("majority") or self._from_labels(state, entry)
        return {name: value for name, value in found.items() if name in state.metrics}

    def _from_labels(self, state: TrialState, entry: AnalysisEntry) -> dict[str, float]:
        """Compute the baseline for results of the first release, which did not store it."""
        data = state.trial.entry.data
        digests = data.digests if data else {}
        if entry.extra:
            digests = {"test": entry.extra.digest}
        return {
            entry.metric(f"{side}.{name}"): value
            for side in digests.keys() & {"dev", "test"}
            for name, value in self._of_table(digests[side]).items()
        }

    def _read(self, digest: str) -> dict[str, float]:
        import pyarrow as pa  # imported late, to keep `status` quick
        import pyarrow.parquet as pq

        from workloads.text.examples import Split
        from workloads.training.metrics import majority_scores

        with (
            suppress(FileNotFoundError, pa.ArrowInvalid),  # the sweep's next run restores it
            self._workspace.table_file(digest).open() as file,
        ):
            return majority_scores(Split(pq.ParquetFile(file).read(["label", "tags"])))
        return {}


def has_learnt(state: TrialState, majority: dict[str, float]) -> bool | None:
    """Return whether the trial beats the majority baseline and chance on dev; None if unscored."""
    if not majority.keys() & {"dev.macro_f1", "test.macro_f1"}:
        return None
    side = "dev" if majority.get("dev.accuracy", 1) < 1 else "test"  # dev may have just one class
    f1, accuracy = (state.metrics[f"{side}.{name}"] for name in ("macro_f1", "accuracy"))
    majority_f1, share = majority[f"{side}.macro_f1"], majority[f"{side}.accuracy"]
    if share == 1:
        return True  # with one class, there is nothing to beat
    if accuracy > share + _ROUNDING:
        return f1 > majority_f1 + _ROUNDING
    # Guessing can expect a macro-F1 of up to 1 / classes, and the majority baseline's is that
    # times 2 share / (1 + share).
    chance = majority_f1 * (1 + share) / (2 * share)
    return f1 > chance + _ROUNDING
