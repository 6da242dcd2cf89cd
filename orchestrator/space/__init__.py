"""From a sweep file, a profile and `--set` to the checked spec of every trial."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from orchestrator.keys import canonical
from orchestrator.resources import ResourceSettings
from orchestrator.space.layers import Layer, SweepFile, command_line_layer, flatten, is_range
from orchestrator.space.search import Config, Search, SearchSettings
from workloads.analyses import ANALYSES
from workloads.analyses.base import Analysis
from workloads.errors import InputError, brief, unknown
from workloads.settings import refuse_unknown_keys
from workloads.spec import TrialSpec, anchored, displaced_by, trial_keys

MAX_TRIALS = 20_000

_TRIAL_KEYS = trial_keys()
OPTION_KEYS = {
    "analyses",
    *ResourceSettings.dotted_keys("resources"),
    *(key for name, analysis in ANALYSES.items() for key in analysis.dotted_keys(name)),
}
"""The settings that change no trial."""
_SEARCH_KEYS = set(SearchSettings.dotted_keys("search"))
_SWEEP_KEYS = {"seeds", "exclude", *OPTION_KEYS, *_SEARCH_KEYS}


@dataclass(frozen=True)
class Sweep:
    name: str
    description: str
    profile: str | None
    axes: tuple[str, ...]  # the grid's, then the settings that have a range
    specs: tuple[TrialSpec, ...]  # in a search, those at the extremes of its ranges
    analyses: tuple[Analysis, ...]
    resources: ResourceSettings
    options: dict[str, Any]  # as given; the two above are made from them
    profiles: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    overridden: tuple[str, ...] = ()
    """The trial settings that `--set` fixed: with the axes, they tell a trial from its kin."""
    excluded: int = 0
    search: Search | None = None


def load_sweep(sweep: str, profile: str | None = None, overrides: Sequence[str] = ()) -> Sweep:
    file = SweepFile.read(sweep)
    if profile is not None and profile not in file.profiles:
        raise InputError(f"{sweep}: {unknown('profile', profile, file.profiles)}")
    own, command_line = (file.defaults, file.grid, file.ranges), command_line_layer(overrides)
    for layer in (*own, *file.profiles.values(), command_line):
        try:
            refuse_unknown_keys(layer.settings, _TRIAL_KEYS | _SWEEP_KEYS)
        except InputError as error:
            raise InputError(f"{layer.origin}: {error}") from None

    space = _Space()
    for layer in (*own, *([file.profiles[profile]] if profile else [])):
        space.apply(layer)
    space.apply(command_line)
    with space.naming_origins(fallback=sweep):
        trials, excluded = space.expand()
        specs, search = tuple(spec for _, spec in trials), space.search([c for c, _ in trials])
        if search:
            specs = tuple(spec for cell in search.cells for spec in search.extremes(cell[0]))
        return Sweep(
            name=file.name,
            description=file.description,
            profile=profile,
            profiles=tuple(file.profiles),
            axes=(*space.axes, *space.ranges),
            overridden=tuple(
                key
                for key in command_line.settings
                if key in space.fixed and key not in space.ranges
            ),
            specs=specs,
            excluded=excluded,
            search=search,
            overrides=tuple(overrides),
            options={key: value for key, value in space.options.items() if key in OPTION_KEYS},
            analyses=chosen_analyses(space.options),
            resources=ResourceSettings.from_config("resources", space.options),
        )


def chosen_analyses(options: Mapping[str, Any]) -> tuple[Analysis, ...]:
    configured = {name: each.from_config(name, options) for name, each in ANALYSES.items()}
    names = list(map(str, _as_list(options.get("analyses"))))
    for name in names:
        if name not in configured:
            raise InputError(f"analyses: {unknown('analysis', name, configured)}")
    return tuple(configured[name] for name in dict.fromkeys(names))


@dataclass
class _Space:
    fixed: dict[str, Any] = field(default_factory=dict)
    axes: dict[str, list[Any]] = field(default_factory=dict)
    ranges: dict[str, Config] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # of the sweep, not of a trial
    origins: dict[str, str] = field(default_factory=dict)
    rules: list[dict[str, Any]] = field(default_factory=list)

    def apply(self, layer: Layer) -> None:
        """Let the layer's settings override those before it. A list makes a setting an axis."""
        for key, value in layer.settings.items():
            for displaced in displaced_by(key) - layer.settings.keys() if value else ():
                self.fixed.pop(displaced, None)
                self.axes.pop(displaced, None)
            self.origins[key] = layer.origin
            self.ranges.pop(key, None)
            if key == "exclude":
                self.rules = [_rule(rule, layer) for rule in _as_list(value)]
            elif key in _SWEEP_KEYS:
                self.options[key] = value
            elif is_range(value):  # a value that was fixed earlier stays, as the baseline's
                self.axes.pop(key, None)
                self.ranges[key] = dict(value)
                if isinstance(choices := value.get("choices"), list):
                    self.ranges[key]["choices"] = [anchored(key, c, layer.folder) for c in choices]
            elif isinstance(value, list):
                self.fixed.pop(key, None)
                self.axes[key] = [anchored(key, each, layer.folder) for each in value]
            else:
                self.axes.pop(key, None)
                self.fixed[key] = anchored(key, value, layer.folder)

    def expand(self) -> tuple[list[tuple[Config, TrialSpec]], int]:
        """Every point that no rule excludes, as given and checked; and how many the rules did."""
        seeds = _as_list(self.options.get("seeds", 0))
        axes = {"seeds": seeds, **self.axes}
        for key, values in axes.items():
            if not values:
                raise InputError(f"{key} is an empty list, so the grid has no trials")
        if (size := math.prod(map(len, axes.values()))) > MAX_TRIALS:
            shape = " × ".join(f"{len(values):,} {key}" for key, values in axes.items())
            raise InputError(f"the grid has {size:,} trials ({shape}); the limit is {MAX_TRIALS:,}")
        # Seeds vary slowest, so that a sweep cut short has every setting at least once.
        configs = (
            self.fixed | dict(zip(["seed", *self.axes], point, strict=True))
            for point in itertools.product(*axes.values())
        )
        points = ((config, TrialSpec.from_config(config)) for config in configs)
        self._check_rules(self.fixed | {key: values[0] for key, values in self.axes.items()})
        kept = [(config, spec) for config, spec in points if not self._excludes(spec)]
        if not kept:
            raise InputError("exclude leaves no trials; add --set 'exclude=[]' to run them anyway")
        return kept, size - len(kept)

    def search(self, configs: Sequence[Config]) -> Search | None:
        if not self.ranges:
            if given := sorted(self.options.keys() & _SEARCH_KEYS):
                SearchSettings.from_config("search", self.options)
                raise InputError(f"{given[0]} is set, but no setting has a range to search")
            return None
        if ruled := sorted(key for rule in self.rules for key in rule if key in self.ranges):
            raise InputError(f"exclude names {ruled[0]}, which has a range: narrow that instead")
        cells = defaultdict(list)
        for config in configs:
            cells[repr([config[axis] for axis in self.axes])].append(config)
        search = Search.of(self.options, self.ranges, list(cells.values()))
        if search.most_trials > MAX_TRIALS:
            size = f"{search.most_trials:,} trials in {len(cells):,} cells of the grid"
            raise InputError(f"search.trials comes to {size}; the limit is {MAX_TRIALS:,}")
        return search

    @contextmanager
    def naming_origins(self, fallback: str) -> Iterator[None]:
        """An error about a setting begins with its key: add where that key was set."""
        try:
            yield
        except InputError as error:
            key = str(error).split()[0].rstrip(":")
            origin = self.origins.get(key) or self.origins.get(key.rpartition(".")[0], fallback)
            raise InputError(f"{origin}: {error}") from None

    def _check_rules(self, config: Config) -> None:
        """A value that no trial could have, such as a misspelt one, would exclude nothing."""
        TrialSpec.from_config(config)
        for key, values in (item for rule in self.rules for item in rule.items()):
            for value in (each for each in values if each not in self.axes.get(key, ())):
                try:
                    TrialSpec.from_config(config | {key: value})
                except InputError as error:
                    if str(error).startswith(key) and "is a setting of" not in str(error):
                        raise InputError(f"exclude: {error}") from None

    def _excludes(self, spec: TrialSpec) -> bool:
        config = canonical(spec.to_config()) if self.rules else {}
        return any(
            all(config.get(key) in values for key, values in rule.items()) for rule in self.rules
        )


def _rule(rule: Any, layer: Layer) -> dict[str, list[Any]]:
    origin = f"{layer.origin}, exclude"
    settings = flatten(rule, origin)
    if not settings:
        raise InputError(f"{origin}: the rule {brief(rule)} names no setting")
    try:
        refuse_unknown_keys(settings, {*_TRIAL_KEYS, "seed"})
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return {
        key: [anchored(key, each, layer.folder) for each in _as_list(value) or [None]]
        for key, value in settings.items()
    }


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]
