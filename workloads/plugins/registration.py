"""Put a set of plug-ins in the registries, in place of the set before it."""

import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import numpy as np
import torch

from workloads.analyses import ANALYSES
from workloads.analyses.scores import Scores
from workloads.attributions import METHODS
from workloads.datasets import DATASETS
from workloads.errors import InputError
from workloads.penalties import PENALTIES
from workloads.plugins import DECLARED, Declaration
from workloads.plugins.components import PluginMethod, component, plugins_in
from workloads.plugins.data_files import read_on_import, watching
from workloads.plugins.dependencies import dependencies_of
from workloads.plugins.function import Function
from workloads.plugins.source import Source, digest_of, forget, import_plugins, strings_reached_by
from workloads.registry import Registry
from workloads.settings import Settings
from workloads.text.examples import without
from workloads.text.tags import FEW_SHOT, PHENOMENA, ZERO_SHOT

MAX_BYTES = 50_000_000

_REGISTRIES: dict[str, Registry[Any]] = {
    "penalty": PENALTIES,
    "attribution": METHODS,
    "metric": ANALYSES,
    "dataset": DATASETS,
}
_RESERVED = {
    *("data", "model", "train", "search", "resources", "seed", "seeds", "analyses", "plugins"),
    *("cases", "exclude", "extra_tests", "scores", "training", "dev", "test", "extra", "loss"),
    *("cross_entropy", "seconds", "kept_epoch", "all", "right", "wrong", "examples", "undefined"),
    *(ZERO_SHOT, FEW_SHOT, *PHENOMENA, *map(without, PHENOMENA)),
}
"""The sections of a sweep file, and the words that have a meaning in metrics' names."""


@dataclass
class Plugins:
    source: Source = field(default_factory=lambda: Source([]))
    functions: dict[str, Function] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """The keys of methods and data sets, such as `norm.order`, which hold for a whole sweep."""

    def sections(self) -> dict[str, type[Settings]]:
        """Return the settings of the methods and data sets, by name."""
        return {
            name: function.section(Settings)
            for name, function in self.functions.items()
            if function.declaration.kind in ("attribution", "dataset")
        }

    def configure(self, options: Mapping[str, Any]) -> None:
        """Register the functions, with any settings of methods and data sets among `options`."""
        given = {
            name: section.from_config(name, options).model_dump(exclude_defaults=True)
            for name, section in self.sections().items()
        }
        self.settings = {f"{name}.{k}": v for name, own in given.items() for k, v in own.items()}
        for name, function in self.functions.items():
            _REGISTRIES[function.declaration.kind][name] = component(function, given.get(name, {}))
        for method in METHODS.values():  # only now, since one method may read another
            if issubclass(method, PluginMethod) and method.function.dependencies:
                method.version = method().call.code()

    @cached_property
    def versions(self) -> dict[str, str]:
        """A digest of each function's own code. A data set is known by its rows instead."""
        return {
            name: each.dependencies.digest[:24]
            for name, each in self.functions.items()
            if each.dependencies and each.declaration.kind != "dataset"
        }

    def used_by(self, *components: Settings) -> dict[str, str]:
        """Return the versions of the functions that some penalties or analyses call."""
        names: set[str] = set()
        for each in components if self.functions else ():
            for plugin in plugins_in(each):
                names |= {plugin.function.name, *(method.name for method in plugin.call.methods())}
        return {name: version for name, version in self.versions.items() if name in names}

    def has_changed(self, versions: Mapping[str, str]) -> list[str]:
        """Return the names of the functions whose code has changed since those versions."""
        return [name for name, then in versions.items() if self.versions.get(name, then) != then]

    @cached_property
    def files(self) -> dict[str, bytes]:
        """What a worker needs, by relative path: the modules, and the files that they name."""
        return self.copy(self.versions)

    @cached_property
    def digest(self) -> str:
        return digest_of(self.files)

    def copy(self, names: Iterable[str]) -> dict[str, bytes]:
        """Return the modules, with the files that importing them or these functions may read."""
        named = read_on_import(self.source)
        for dependencies in filter(None, (self.functions[name].dependencies for name in names)):
            named |= dependencies.files
        inside = {file: copy for file, copy in named.items() if copy}
        if (size := sum(file.stat().st_size for file in inside)) > MAX_BYTES:
            largest = max(inside, key=lambda file: file.stat().st_size)
            raise InputError(
                f"plugins: the files that they name, such as {largest}, come to {size:,} bytes, "
                f"and at most {MAX_BYTES:,} go with the code; name large ones by absolute paths"
            )
        texts = self.source.texts.items()
        files = {self.source.relative_path_of(name).as_posix(): text for name, text in texts}
        return files | {copy.as_posix(): file.read_bytes() for file, copy in inside.items()}


_active = Plugins()


def active() -> Plugins:
    return _active


def installed() -> list[str]:
    """Return the modules that installed packages name in the entry-point group xstance.plugins."""
    return sorted({each.module for each in entry_points(group="xstance.plugins")})


def load(
    names: Sequence[str] = (), folder: Path | None = None, *, is_a_copy: bool = False
) -> Plugins:
    """Import plug-ins as `import_plugins` does, and make them the active ones."""
    empty = _activate(Plugins(), [])
    if not names:
        return empty
    with _seeded(), watching() as opened:
        source = import_plugins(names, folder, is_a_copy=is_a_copy)
    source.opened = opened
    try:
        functions = [Function(each, dependencies_of(source, each)) for each in source.declarations]
        return _activate(Plugins(source), functions)
    except BaseException:
        _activate(Plugins(), [])
        forget(source)
        raise


def adopt(declaration: Declaration) -> Function:
    """Activate a function of this very process, with the decorated methods that it names."""
    methods = {each.name: each for each in DECLARED if each.kind == "attribution"}
    chosen = [declaration]
    for each in chosen:  # which grows, since a method may name another
        named = methods.keys() & strings_reached_by(each.function)
        chosen += [methods[name] for name in named - {known.name for known in chosen}]
    return _activate(Plugins(), map(Function, chosen)).functions[declaration.name]


@contextmanager
def _seeded() -> Iterator[None]:
    """Give a constant that is drawn at random, such as a projection, one value in every process."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([]):
        random.seed(0)
        np.random.seed(0)
        torch.set_rng_state(torch.Generator().manual_seed(0).get_state())
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def _activate(plugins: Plugins, functions: Iterable[Function]) -> Plugins:
    global _active
    for name, function in _active.functions.items():
        _REGISTRIES[function.declaration.kind].pop(name, None)
    forget(_active.source)
    _active = plugins
    for function in functions:
        _refuse_taken_name(function.declaration)
        plugins.functions[function.name] = function
    plugins.configure({})
    return plugins


def _refuse_taken_name(declaration: Declaration) -> None:
    name = declaration.name
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
        raise declaration.error("needs a name of ASCII letters, digits and _, with a letter first")
    owners = dict.fromkeys(_RESERVED, "xstance")
    families = [*Scores.metrics, *(family for each in ANALYSES.values() for family in each.metrics)]
    owners |= {family.partition(".")[0]: "a built-in metric" for family in families}
    for registry in _REGISTRIES.values():
        if registry is not DATASETS or declaration.kind == "dataset":
            for each in registry.values():
                names = each.name, *getattr(each, "aliases", ())
                owners |= dict.fromkeys(names, f"a built-in {registry.noun}")
    owners |= {n: f"the plug-in at {e.declaration.place}" for n, e in _active.functions.items()}
    if declaration.kind == "metric" and name in ("key", "name", "status", "path", "error"):
        owners[name] = "a column of xstance.results"
    if name.startswith("class_") and declaration.kind == "attribution":
        owners[name] = "the slices of metrics by class"
    if name in owners:
        raise declaration.error(f"has a name that is taken by {owners[name]}; rename the function")
