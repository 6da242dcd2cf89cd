"""Measure what takes space in a workspace, and free the parts that can be made again."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from orchestrator.storage import Location, OnDisk
from orchestrator.workspace import Workspace
from orchestrator.workspace.trials import Trial, TrialFolder
from workloads.errors import InputError, brief, unknown

_SHORTEST_PREFIX = 4  # of a key
_PARTS = {"model": "weights", "checkpoint": "checkpoints"}  # by their folder
_FOLDERS = ("data", "bases", "encoders", "inputs", "cache", "logs", "sweeps", "reports", "mlflow")
# The names of xstance's own cached copies. The same folders may hold a user's files too.
_COPY = re.compile(r"(\.[0-9a-f]{8}\.)?([0-9a-f]{16}){1,4}(\.arrow|\.lock|\.json)?")

Reason = Literal["busy", "shared", "unanalysed"]


class Usage(NamedTuple):
    """Sizes in bytes. A trial that two sweeps share counts for both."""

    sweeps: dict[str, dict[str, int]]
    workspace: dict[str, int]


@dataclass
class Cleanup:
    """What will be freed, and why the rest is kept."""

    bytes: int = 0
    kept: Counter[Reason] = field(default_factory=Counter)  # how many trials
    shared_with: set[str] = field(default_factory=set)
    _removals: list[Callable[[], None]] = field(default_factory=list)

    def add(self, folder: Location, remove: Callable[[], None]) -> None:
        self.bytes += sum(folder.files().values())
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
        trials: defaultdict[str, Counter[str]] = defaultdict(Counter)
        others = dict.fromkeys((*_FOLDERS, "other"), 0)
        for path, size in self._workspace.root.files().items():
            top, key, part, *_ = [*path.split("/"), "", ""]
            if top == "trials":
                trials[key][_PARTS.get(part, "results")] += size
            elif top.startswith("mlflow"):
                others["mlflow"] += size
            else:
                others[top if top in _FOLDERS else "other"] += size

        def total(keys: Sequence[str]) -> dict[str, int]:
            parts = (*_PARTS.values(), "results")
            return {part: sum(trials[key][part] for key in keys) for part in parts}

        sweeps = {}
        for name, own in self._trials.items():
            started = [key for key in own if key in trials]
            sweeps[name] = {"trials": len(started), **total(started)}
        return Usage(sweeps, total(list(trials)) | others)

    def cleanup(
        self,
        weights: Sequence[str],
        checkpoints: Sequence[str],
        profile: str | None,
        *,
        cache: bool,
    ) -> Cleanup:
        """Decide what to free. Nothing is removed yet, so a wrong name costs nothing."""
        weights, checkpoints = list(map(self._name, weights)), list(map(self._name, checkpoints))
        if profile and not self._trials.keys() & {*weights, *checkpoints}:
            raise InputError("--profile needs a sweep, named with --weights or --checkpoints")
        if weights or checkpoints:
            for name in self._trials:
                self._workspace.latest_of(name)  # a damaged record would hide what its sweep needs
        cleanup = Cleanup()
        freed = set()
        for folder, shared in self._chosen(weights, profile):
            if folder.model.exists() and self._may_go(folder, shared, cleanup, finished=True):
                cleanup.add(folder.model, partial(_unless_busy, folder, folder.drop_model))
                freed.add(folder.location.name)
        if freed:
            self._add_bases(cleanup, freed)
        for folder, shared in self._chosen(checkpoints, profile):
            saved = folder.checkpoints
            if saved.folder.exists() and self._may_go(folder, shared, cleanup, finished=False):
                cleanup.add(saved.folder, partial(_unless_busy, folder, saved.drop))
        if cache:
            self._add_copies(cleanup)
        return cleanup

    def _add_bases(self, cleanup: Cleanup, freed: Container[str]) -> None:
        """Free the frozen weights that no trial needs once the adapters in `freed` are gone."""
        bases, users = self._workspace.root / "bases", defaultdict(list)
        for own in self._trials.values():
            for trial in own.values():
                if trial.entry.pretrained:
                    users[trial.entry.pretrained.digest].append(trial)

        def is_done_with(trial: Trial) -> bool:
            return not (trial.folder.model.exists() or trial.folder.busy) and trial.state().complete

        def remove(digest: str) -> None:
            if all(map(is_done_with, users[digest])):
                (bases / f"{digest}.json").remove_file()
                (bases / digest).remove_folder()

        for digest in users.keys() & bases.names():
            if all(trial.key in freed or is_done_with(trial) for trial in users[digest]):
                cleanup.add(bases / digest, partial(remove, digest))

    def _add_copies(self, cleanup: Cleanup) -> None:
        workspace, root = self._workspace, self._workspace.root
        folders = map(workspace.trial_folder, workspace.started_keys())
        if busy := sum(root.each(lambda folder: folder.busy, folders)):
            raise InputError(
                f"--cache would free files that running trials read ({busy:,} now); "
                "try again when their sweep has ended"
            )
        for folder in (OnDisk(workspace.cache_folder), root / "encoders", root / "inputs"):
            for copy in (folder / name for name in folder.names() if _COPY.fullmatch(name)):
                if "." in copy.name:  # a file
                    cleanup.bytes += copy.size() or 0
                    cleanup.add(copy, copy.remove_file)
                else:
                    cleanup.add(copy, copy.remove_folder)

    def _name(self, given: str) -> str:
        """Return the name of a sweep given by its name or file. A trial's key stays as it is."""
        stem = Path(given).stem
        if not self._trials.keys() & {given, given.removesuffix("@1"), stem}:
            return given
        name = self._workspace.origins.find(given, list(self._trials))
        if given.removesuffix("@1") != name and given != stem:
            self._refuse_other_files_trials(name, given)
        return name

    def _refuse_other_files_trials(self, name: str, file: str) -> None:
        """Refuse trials of runs that recorded no file, which may be another of the same stem."""
        workspace, inherited = self._workspace, self._workspace.origins.inherited(name)
        latest, runs = workspace.latest_of(name), workspace.runs(name)
        own = (r for r in runs if workspace.record_file(name, r.started).name not in inherited)
        known = {entry.key for run in (latest, *own) for entry in run.trials}
        if doubtful := self._trials[name].keys() - known:
            raise InputError(
                f"{len(doubtful):,} of the trials of {brief(name)} are from runs that did not "
                f"record their file, which may not be {file}. Give "
                f"{workspace.argument_for(latest)} to free those too, or give trials' keys"
            )

    def _may_go(
        self, folder: TrialFolder, shared: list[str], cleanup: Cleanup, *, finished: bool
    ) -> bool:
        """Return whether the trial's files may be freed, and if not, count the reason."""
        key = folder.location.name
        in_sweeps = (own[key] for own in self._trials.values() if key in own)
        if folder.busy:
            cleanup.kept["busy"] += 1
        elif shared:
            cleanup.kept["shared"] += 1
            cleanup.shared_with.update(shared)
        elif finished and not all(trial.state().complete for trial in in_sweeps):
            cleanup.kept["unanalysed"] += 1
        else:
            return True
        return False

    def _chosen(
        self, names: Sequence[str], profile: str | None
    ) -> list[tuple[TrialFolder, list[str]]]:
        """Return each chosen trial and, unless its key was given, the other sweeps that use it."""
        sweeps = [name for name in names if name in self._trials]
        others = {name: own for name, own in self._trials.items() if name not in sweeps}
        chosen: dict[str, list[str]] = {}
        for name in sweeps:
            self._workspace.latest_of(name, profile)  # refuses a profile that it never had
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


def _unless_busy(folder: TrialFolder, remove: Callable[[], None]) -> None:
    if not folder.busy:  # a command may have started the trial since it was chosen
        remove()
