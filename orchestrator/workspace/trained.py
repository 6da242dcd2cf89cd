"""Load one trained model, from a workspace, an exported folder or the Hugging Face Hub."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import hexdigits
from typing import Self

from orchestrator.storage import Location, locate
from orchestrator.workspace import Workspace, data, plugins
from orchestrator.workspace.records import PluginsEntry
from orchestrator.workspace.trials import Trial, TrialState
from workloads.attributions import METHODS, method_named
from workloads.attributions.base import Method
from workloads.attributions.explanations import Explanation, explain
from workloads.errors import InputError, brief, headline
from workloads.hardware.devices import best_device
from workloads.models import load_classifier
from workloads.models.base import Classifier, Pretrained
from workloads.models.transformer.finished import load_finished
from workloads.models.transformer.hub import ADAPTER_CONFIG
from workloads.plugins import registration
from workloads.text.examples import Example, Split

_DESCRIPTION = "model.json"


@dataclass(frozen=True)
class Trained:
    name: str
    model: Classifier
    origin: tuple[Workspace, TrialState] | None  # None for an export or a classifier
    root: Location | None  # of the workspace or the export
    trust_remote_code: bool

    @classmethod
    def find(cls, trial: str, root: str, *, trust_remote_code: bool = False) -> Self:
        """Load a trial by its key, a prefix of that or its folder; an export; or a classifier."""
        path = Path(trial).expanduser()
        if os.path.isfile(path / _DESCRIPTION):  # noqa: PTH113 (pathlib raises on a long name)
            model = _load(path, trust_remote_code)
            return cls(path.resolve().name, model, None, locate(path), trust_remote_code)
        has_config = any(map(os.path.isfile, (path / "config.json", path / ADAPTER_CONFIG)))
        if has_config or not (set(trial) <= set(hexdigits) or path.parent.name == "trials"):
            model = _load_finished(trial, path if has_config else None, trust_remote_code)
            return cls(path.name, model, None, None, trust_remote_code)
        workspace = Workspace.open_used(root)
        state = _by_prefix(workspace, path.name).state()
        return cls.of_trial(workspace, state, trust_remote_code=trust_remote_code)

    @classmethod
    def of_trial(
        cls, workspace: Workspace, state: TrialState, *, trust_remote_code: bool = False
    ) -> Self:
        folder, name = state.trial.folder, f"{state.trial.entry.name} ({state.trial.key})"
        if not (state.lacks_weights or state.trained):
            raise InputError(f"the trial {name} is {state.status}, so it has no model yet")
        if state.lacks_weights or not folder.model.exists():
            raise InputError(
                f"the weights of the trial {name} are damaged or were freed; "
                "a run of its sweep with a new analysis trains it again"
            )
        with folder.kept_model().reading() as saved:
            model = _load(saved, trust_remote_code, data.base_of(workspace, state.trial.entry))
        return cls(name, model, (workspace, state), workspace.root, trust_remote_code)

    def explain(self, examples: Split, method: Method) -> Iterator[Explanation]:
        model = self.model.placed_on(best_device())
        return explain(model, examples, method, self.training_rows(method))

    def method(self, name: str, files: Sequence[Path] = ()) -> Method:
        """Find a method: built in, installed, in the given `files`, or of the trial's sweeps."""
        if name in METHODS and name not in registration.active().functions:
            return method_named(name)
        names = [*registration.installed(), *(str(file.absolute()) for file in files)]
        entry = next((e for e in self.plugin_entries() if e.kinds.get(name) == "attribution"), None)
        if not (entry and self.root):
            registration.load(names, Path.cwd())
        elif not files and (self.trust_remote_code or plugins.is_trusted(self.root, entry)):
            plugins.load_recorded(self.root, entry)
        elif name not in registration.load(names, Path.cwd()).functions:
            raise plugins.untrusted(self.root, entry, name)
        return method_named(name)

    def plugin_entries(self) -> Iterator[PluginsEntry]:
        """Yield the plug-ins of each run that had the trial, the latest first."""
        if not self.origin:
            if self.root and (exported := (self.root / plugins.EXPORTED).read_json()):
                yield PluginsEntry(**exported)
            return
        workspace, state = self.origin
        for name in reversed(workspace.sweep_names()):
            for run in workspace.runs(name):
                if run.plugins and any(entry.key == state.trial.key for entry in run.trials):
                    yield run.plugins

    def training_rows(self, method: Method) -> Split | None:
        """Return the training split, if the method needs it and a workspace has it."""
        return self.split("train") if self.origin and method.needs_training_rows else None

    def rows(self, ids: Sequence[str]) -> Split:
        """Find rows of its data by their ids, in test, or else in dev, or else in train."""
        found: dict[str, Example] = {}
        missing = set(ids)
        for side in ("test", "dev", "train"):
            if missing:
                split = self.split(side)
                rows = [row for row, id_ in enumerate(split.column("id")) if id_ in missing]
                found |= {example.id: example for example in split.take(rows)}
                missing -= found.keys()
        if missing:
            raise InputError(
                f"the data of {self.name} has no row with the id {brief(min(missing))}"
            )
        return Split.of(found[id_] for id_ in dict.fromkeys(ids))

    def split(self, name: str) -> Split:
        if not self.origin:
            raise InputError(f"{self.name} is not in a workspace, so it has no {name} rows")
        workspace, state = self.origin
        assert state.trial.entry.data
        return data.load_split(workspace, state.trial.entry.data.digests[name])


def _by_prefix(workspace: Workspace, prefix: str) -> Trial:
    found = {
        trial.key: trial
        for name in workspace.sweep_names()
        for _, trial in workspace.every_trial(name)
        if trial.key.startswith(prefix)
    }
    if prefix and len(found) == 1:
        return found.popitem()[1]
    problem = f"{len(found):,} trials' keys begin" if found else "no trial's key begins"
    raise InputError(
        f"{problem} with {brief(prefix)} in the workspace {workspace.root}; "
        "xstance status --trials lists them"
    )


def _load_finished(given: str, folder: Path | None, trust_remote_code: bool) -> Classifier:
    """Load a classifier from its folder or the Hub. Errors name options, not a sweep's keys."""
    try:
        return load_finished(str(folder or given), trust_remote_code=trust_remote_code)
    except InputError as error:
        reason = str(error).removeprefix("model.encoder: ")
        reason = reason.replace("model.trust_remote_code: true", "--trust-remote-code")
        if not folder:
            reason = f"{given} is not a key or an exported folder. As a classifier, {reason}"
        raise InputError(reason) from None


def _load(
    folder: Path, trust_remote_code: bool, base: Callable[[], Pretrained] | None = None
) -> Classifier:
    try:
        return load_classifier(folder, trust_remote_code=trust_remote_code, base=base)
    except InputError:
        raise
    except Exception as error:  # each of its files fails in its own way
        raise InputError(f"{folder} is not a whole saved model ({headline(error)})") from error
