"""Merge a sweep's layers into a grid, and expand it into trials with `cases` and `exclude`."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from orchestrator.keys import canonical
from orchestrator.sweeps.layers import Config, Layer, as_list, flatten, is_range
from orchestrator.sweeps.question import AUTO
from orchestrator.sweeps.search import Search, SearchSettings
from workloads.datasets import extra
from workloads.errors import InputError, brief
from workloads.penalties import PENALTIES
from workloads.settings import refuse_unknown_keys
from workloads.training.spec import (
    TrialSpec,
    anchored,
    check_value,
    displaced_by,
    keys_of_other_kinds,
    trial_keys,
)

MAX_TRIALS = 20_000


@dataclass(frozen=True)
class Rule:
    """A filter that matches a trial if, for every key, the trial has one of the values."""

    section: str
    values: dict[str, list[Any]]

    @classmethod
    def read(cls, given: Any, layer: Layer, section: str) -> Self:
        settings = _rule_settings(given, layer, section, {*trial_keys(), "seed"})
        values = {key: _rule_values(key, each, layer) for key, each in settings.items()}
        try:
            for key, wanted in values.items():
                for value in wanted:
                    check_value(key, value)
        except InputError as error:
            raise InputError(f"{layer.origin}, {section}: {error}") from None
        return cls(section, values)

    def matches(self, *spellings: Mapping[str, Any]) -> bool:
        """Test one trial, whose settings may come both as written and as resolved."""
        wanted = self.values.items()
        return all(any(each.get(key) in values for each in spellings) for key, values in wanted)


@dataclass
class Case:
    """Settings that apply only to the trials that a rule matches. A list is an axis."""

    origin: str
    rule: Rule
    settings: dict[str, list[Any]]
    axes: list[str]

    @classmethod
    def read(cls, given: Any, layer: Layer) -> Self:
        origin = f"{layer.origin}, cases"
        if not (isinstance(given, Mapping) and given.keys() == {"if", "then"}):
            raise InputError(f"{origin}: {brief(given)} should have 'if' and 'then', and no more")
        then = _rule_settings(given["then"], layer, "cases", trial_keys())
        for key, value in then.items():
            if value == [] or is_range(value):
                raise InputError(f"{origin}: {key} should have a value, or a list of them")
        settings = {key: _rule_values(key, value, layer) for key, value in then.items()}
        axes = [key for key, value in then.items() if isinstance(value, list)]
        return cls(origin, Rule.read(given["if"], layer, "cases"), settings, axes)

    def forget(self, key: str) -> None:
        self.settings.pop(key, None)
        self.axes = [axis for axis in self.axes if axis != key]

    def applied_to(self, config: Config) -> Iterator[Config]:
        if not self.rule.matches(config):
            yield config
            return
        for values in itertools.product(*self.settings.values()):
            own = dict(zip(self.settings, values, strict=True))
            displaced = {other for key in own if own[key] for other in displaced_by(key)}
            yield {key: value for key, value in config.items() if key not in displaced} | own


@dataclass
class Grid:
    """A sweep's settings after the layers that have been applied so far."""

    fixed: Config = field(default_factory=dict)
    lists: dict[str, list[Any]] = field(default_factory=dict)
    ranges: dict[str, Config] = field(default_factory=dict)
    cases: list[Case] = field(default_factory=list)
    exclusions: list[Rule] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)  # the sweep-wide settings
    origins: dict[str, str] = field(default_factory=dict)

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys([*self.lists, *(a for case in self.cases for a in case.axes)]))

    def apply(self, layer: Layer) -> None:
        """Override earlier settings with the layer's. A list makes a setting an axis."""
        per_trial = trial_keys()
        for key, value in layer.settings.items():
            self.origins[key] = layer.origin
            if key == "exclude":
                self.exclusions = [Rule.read(each, layer, key) for each in as_list(value)]
            elif key == "cases" and value == []:
                self.cases = []
            elif key in per_trial:
                self._set(key, value, layer)
        handled = {*per_trial, "exclude", "cases"}
        own = {key: value for key, value in layer.settings.items() if key not in handled}
        self.options = extra.overridden(self.options, extra.anchored(own, layer.folder))
        for given in as_list(layer.settings.get("cases")):
            case = Case.read(given, layer)
            self.cases.append(case)
            self.origins |= dict.fromkeys(case.settings, case.origin)

    def expand(self, seeds: list[Any]) -> tuple[list[tuple[Config, TrialSpec]], int]:
        """Return the config and spec of each point that is kept, and the number excluded."""
        configs = _without_other_kinds(self._points(seeds))
        points = [(config, TrialSpec.from_config(config)) for config in configs]
        self._check_rules()
        kept = [(config, spec) for config, spec in points if not self._excludes(config, spec)]
        if not kept:
            raise InputError("exclude leaves no trials; add --set 'exclude=[]' to run them anyway")
        return kept, len(points) - len(kept)

    def search(self, configs: Sequence[Config]) -> Search | None:
        if not self.ranges:
            if given := sorted(self.options.keys() & SearchSettings.dotted_keys("search")):
                SearchSettings.from_config("search", self.options)
                raise InputError(f"{given[0]} is set, but no setting has a range to search")
            return None
        if self.options.get("seeds") == AUTO:
            raise InputError("seeds is auto, which a search cannot have; list its seeds")
        if "data.folds" in self.ranges or any(each.get("data.folds") for each in configs):
            raise InputError("data.folds is set, but a search judges each point by one trial")
        cells, axes = defaultdict(list), self.axes
        for config in configs:
            cells[repr([config.get(axis) for axis in axes])].append(config)
        search = Search.of(self.options, self.ranges, list(cells.values()))
        if search.most_trials > MAX_TRIALS:
            size = f"{search.most_trials:,} trials in {len(cells):,} cells of the grid"
            raise InputError(f"search.trials comes to {size}; the limit is {MAX_TRIALS:,}")
        return search

    @contextmanager
    def naming_origins(self, fallback: str) -> Iterator[None]:
        """Prefix an error, which begins with a setting's key, with where that key was set."""
        try:
            yield
        except InputError as error:
            key = str(error).split()[0].rstrip(":")
            origin = self.origins.get(key) or self.origins.get(key.rpartition(".")[0], fallback)
            raise InputError(f"{origin}: {error}") from None

    def _set(self, key: str, value: Any, layer: Layer) -> None:
        """Replace what earlier layers gave for the key, and for any that it displaces."""
        displaced = displaced_by(key) - layer.settings.keys() if value else set()
        for other in displaced:
            self.fixed.pop(other, None)
            self.lists.pop(other, None)
        for each in (*displaced, key):
            self.ranges.pop(each, None)
            for case in self.cases:
                case.forget(each)
        if not is_range(value):  # a search's baseline uses the value from before the range
            self.fixed.pop(key, None)
        if not isinstance(value, list):  # a new list keeps the old one's place among the axes
            self.lists.pop(key, None)

        if is_range(value):
            self.ranges[key] = dict(value)
            if isinstance(choices := value.get("choices"), list):
                self.ranges[key]["choices"] = [anchored(key, c, layer.folder) for c in choices]
        elif isinstance(value, list):
            self.lists[key] = [anchored(key, each, layer.folder) for each in value]
        else:
            self.fixed[key] = anchored(key, value, layer.folder)

    def _points(self, seeds: list[Any]) -> list[Config]:
        axes = {"seeds": seeds, **self.lists}
        for key, values in axes.items():
            if not values:
                raise InputError(f"{key} is an empty list, so the grid has no trials")
        if (size := math.prod(map(len, axes.values()))) > MAX_TRIALS:
            shape = " × ".join(f"{len(values):,} {key}" for key, values in axes.items())
            raise InputError(f"the grid has {size:,} trials ({shape}); the limit is {MAX_TRIALS:,}")
        # Seeds vary slowest, so that a sweep cut short has every setting at least once.
        configs = [
            self.fixed | dict(zip(["seed", *self.lists], point, strict=True))
            for point in itertools.product(*axes.values())
        ]
        for case in self.cases:
            configs = _expanded(configs, case.applied_to, "cases take")
        return _expanded(configs, _folds, "data.folds takes")

    def _check_rules(self) -> None:
        """Refuse rules that could never match, and cases that set a searched setting."""
        for rule in [*self.exclusions, *(case.rule for case in self.cases)]:
            for key in rule.values:
                if key in self.ranges:
                    raise InputError(f"{rule.section} names {key}, which has a range")
                if key == "seed" and self.options.get("seeds") == AUTO:
                    raise InputError(f"{rule.section} names a seed, but seeds is auto")
                if rule.section == "cases" and key not in (*self.origins, "seed"):
                    raise InputError(f"cases: 'if' names {key}, which the sweep does not set")
        if ranged := [key for case in self.cases for key in case.settings if key in self.ranges]:
            raise InputError(f"cases: 'then' sets {ranged[0]}, which has a range")

    def _excludes(self, given: Config, spec: TrialSpec) -> bool:
        resolved = canonical(spec.to_config(PENALTIES)) if self.exclusions else {}
        return any(rule.matches(resolved, resolved | given) for rule in self.exclusions)


def _expanded(
    configs: list[Config], expand: Callable[[Config], Iterator[Config]], cause: str
) -> list[Config]:
    """Expand each config, and stop as soon as there are too many."""
    lazily = itertools.chain.from_iterable(map(expand, configs))
    expanded = list(itertools.islice(lazily, MAX_TRIALS + 1))
    if len(expanded) > MAX_TRIALS:
        raise InputError(f"{cause} the grid past the limit of {MAX_TRIALS:,} trials")
    return expanded


def _folds(config: Config) -> Iterator[Config]:
    """Yield a config for each fold of a cross-validation, unless it names one fold."""
    if (folds := config.get("data.folds")) is None or config.get("data.fold"):
        yield config
        return
    check_value("data.folds", folds)
    yield from (config | {"data.fold": fold} for fold in range(1, folds + 1))


def _without_other_kinds(configs: list[Config]) -> list[Config]:
    """Drop from each config the settings of other model kinds, then drop duplicate configs."""
    foreign = [keys_of_other_kinds(config) for config in configs]
    unused = frozenset.intersection(*foreign)  # kept, so that validation refuses them
    own = (
        {key: value for key, value in config.items() if key not in others or key in unused}
        for config, others in zip(configs, foreign, strict=True)
    )
    return list({repr(sorted(config.items())): config for config in own}.values())


def _rule_settings(given: Any, layer: Layer, section: str, known: set[str]) -> dict[str, Any]:
    origin = f"{layer.origin}, {section}"
    if not (settings := flatten(given, origin)):
        raise InputError(f"{origin}: the rule {brief(given)} names no setting")
    refuse_unknown_keys(settings, known, origin)
    return settings


def _rule_values(key: str, given: Any, layer: Layer) -> list[Any]:
    return [anchored(key, each, layer.folder) for each in as_list(given) or [None]]
