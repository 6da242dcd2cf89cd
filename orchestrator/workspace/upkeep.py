"""What takes space in a workspace, and freeing the parts that can be made again."""

import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.workspace import Workspace
from orchestrator.workspace.trials import Trial, TrialFolder
from workloads.errors import InputError, brief, unknown

_SHORTEST_PREFIX = 4  # of a key


class Usage(NamedTuple):
    """In bytes. A trial that two sweeps share counts for both."""

    sweeps: dict[str, dict[str, int]]
    workspace: dict[str, int]


@dataclass
class Clearance:
    bytes: int = 0
    kept: Counter[str] = field(default_factory=Counter)  # how many trials, by the reason
    _removals: list[Callable[[], None]] = field(default_factory=list)

    def add(self, path: Path, remove: Callable[[], None]) -> None:
        self.bytes += size_of(path)
        self._removals.append(remove)

    def carry_out(self) -> None:
        for remove in self._removals:
            remove()


class Inventory:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._trials = {
            name: {trial.key: trial for _, trial in workspace.every_trial(name)}
            for name in workspace.sweep_names()
        }

    def usage(self) -> Usage:
        root = self._workspace.root
        trials = {path.name: _parts(TrialFolder(path)) for path in root.glob("trials/*")}

        def total(keys: Sequence[str]) -> dict[str, int]:
            parts = ("weights", "checkpoints", "results")
            return {part: sum(trials[key][part] for key in keys) for part in parts}

        sweeps = {}
        for name, own in self._trials.items():
            started = [key for key in own if key in trials]
            sweeps[name] = {"trials": len(started), **total(started)}
        others = {name: size_of(root / name) for name in ("data", "cache", "logs", "sweeps")}
        mlflow = sum(map(size_of, root.glob("mlflow*")))
        return Usage(sweeps, total(list(trials)) | others | {"mlflow": mlflow})

    def clearance(
        self,
        weights: Sequence[str],
        checkpoints: Sequence[str],
        profile: str | None,
        *,
        cache: bool,
    ) -> Clearance:
        """Nothing is removed yet, so a name that is wrong costs nothing."""
        if profile and not self._trials.keys() & {*weights, *checkpoints}:
            raise InputError("--profile needs a sweep, named with --weights or --checkpoints")
        for name in self._trials if weights or checkpoints else ():
            self._workspace.latest_run(name)  # a damaged record would hide what its sweep needs
        clearance = Clearance()
        for folder, shared in self._chosen(weights, profile):
            if folder.model.exists() and self._may_go(folder, shared, clearance, finished=True):
                clearance.add(folder.model, partial(_unless_busy, folder, folder.drop_model))
        for folder, shared in self._chosen(checkpoints, profile):
            saved = folder.checkpoints
            if saved.folder.exists() and self._may_go(folder, shared, clearance, finished=False):
                clearance.add(saved.folder, partial(_unless_busy, folder, saved.drop))
        if cache:
            path = self._workspace.cache_folder
            clearance.add(path, partial(shutil.rmtree, path, ignore_errors=True))
        return clearance

    def _may_go(
        self, folder: TrialFolder, shared: list[str], clearance: Clearance, *, finished: bool
    ) -> bool:
        if folder.busy:
            clearance.kept["in use now"] += 1
        elif shared:
            clearance.kept[f"also in {', '.join(shared)}"] += 1
        elif finished and not all(trial.state().complete for trial in self._as_seen(folder)):
            clearance.kept["needed by an analysis that is not done"] += 1
        else:
            return True
        return False

    def _as_seen(self, folder: TrialFolder) -> list[Trial]:
        return [own[folder.path.name] for own in self._trials.values() if folder.path.name in own]

    def _chosen(
        self, names: Sequence[str], profile: str | None
    ) -> list[tuple[TrialFolder, list[str]]]:
        """Each named trial; if only a sweep names it, with the unnamed sweeps that have it too."""
        sweeps = [name for name in names if name in self._trials]
        others = {name: own for name, own in self._trials.items() if name not in sweeps}
        chosen: dict[str, list[str]] = {}
        for name in sweeps:
            self._workspace.latest_run(name, profile)  # refuses a profile that it never had
            for _, trial in self._workspace.every_trial(name, profile):
                chosen[trial.key] = [other for other, own in others.items() if trial.key in own]
        chosen |= {self._key(name): [] for name in names if name not in sweeps}
        return [(self._workspace.trial_folder(key), shared) for key, shared in chosen.items()]

    def _key(self, prefix: str) -> str:
        keys = {key for own in self._trials.values() for key in own if key.startswith(prefix)}
        if len(prefix) < _SHORTEST_PREFIX or not keys:
            raise InputError(unknown("sweep or trial", prefix, self._trials))
        if len(keys) > 1:
            raise InputError(
                f"{len(keys):,} trials' keys begin with {brief(prefix)}; give more of it"
            )
        return keys.pop()


def size_of(path: Path) -> int:
    try:
        return sum(map(size_of, path.iterdir())) if path.is_dir() else path.stat().st_size
    except FileNotFoundError:  # a running trial has just replaced it
        return 0


def _unless_busy(folder: TrialFolder, remove: Callable[[], None]) -> None:
    if not folder.busy:  # a command may have begun since the choice was made
        remove()


def _parts(folder: TrialFolder) -> dict[str, int]:
    weights, checkpoints = size_of(folder.model), size_of(folder.checkpoints.folder)
    results = size_of(folder.path) - weights - checkpoints
    return {"weights": weights, "checkpoints": checkpoints, "results": results}
