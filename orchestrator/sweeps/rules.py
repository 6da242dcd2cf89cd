"""The parts of a sweep file that single out some trials: `exclude` and `cases`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

from orchestrator.sweeps.layers import Config, Layer, as_list, flatten, is_range
from workloads.errors import InputError, brief
from workloads.settings import refuse_unknown_keys
from workloads.training.spec import anchored, check_value, displaced_by, trial_keys


@dataclass(frozen=True)
class Rule:
    """It matches a trial that has one of its values for each of its keys."""

    section: str
    values: dict[str, list[Any]]

    @classmethod
    def read(cls, given: Any, layer: Layer, section: str) -> Self:
        settings = _settings(given, layer, section, {*trial_keys(), "seed"})
        values = {key: _values(key, each, layer) for key, each in settings.items()}
        try:
            for key, wanted in values.items():
                for value in wanted:
                    check_value(key, value)
        except InputError as error:
            raise InputError(f"{layer.origin}, {section}: {error}") from None
        return cls(section, values)

    def matches(self, *spellings: Mapping[str, Any]) -> bool:
        """Each is one trial's settings: as they were given, or as they came out."""
        wanted = self.values.items()
        return all(any(each.get(key) in values for each in spellings) for key, values in wanted)


@dataclass
class Case:
    """Settings for the trials that a rule matches. Here too, a list is an axis."""

    origin: str
    rule: Rule
    settings: dict[str, list[Any]]
    axes: list[str]

    @classmethod
    def read(cls, given: Any, layer: Layer) -> Self:
        origin = f"{layer.origin}, cases"
        if not (isinstance(given, Mapping) and given.keys() == {"if", "then"}):
            raise InputError(f"{origin}: {brief(given)} should have 'if' and 'then', and no more")
        then = _settings(given["then"], layer, "cases", trial_keys())
        for key, value in then.items():
            if value == [] or is_range(value):
                raise InputError(f"{origin}: {key} should have a value, or a list of them")
        settings = {key: _values(key, value, layer) for key, value in then.items()}
        axes = [key for key, value in then.items() if isinstance(value, list)]
        return cls(origin, Rule.read(given["if"], layer, "cases"), settings, axes)

    def forget(self, key: str) -> None:
        self.settings.pop(key, None)
        self.axes = [axis for axis in self.axes if axis != key]

    def applied_to(self, config: Config) -> Iterator[Config]:
        if not self.rule.matches(config):
            yield config
            return
        for values in product(*self.settings.values()):
            own = dict(zip(self.settings, values, strict=True))
            displaced = {other for key in own if own[key] for other in displaced_by(key)}
            yield {key: value for key, value in config.items() if key not in displaced} | own


def _settings(given: Any, layer: Layer, section: str, known: set[str]) -> dict[str, Any]:
    origin = f"{layer.origin}, {section}"
    if not (settings := flatten(given, origin)):
        raise InputError(f"{origin}: the rule {brief(given)} names no setting")
    try:
        refuse_unknown_keys(settings, known)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return settings


def _values(key: str, given: Any, layer: Layer) -> list[Any]:
    return [anchored(key, each, layer.folder) for each in as_list(given) or [None]]
