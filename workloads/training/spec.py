"""A trial's spec: all the settings that decide it, read and written as flat dotted keys."""

import os
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeGuard

from workloads.datasets import DataSettings
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.wordlists import NAMED_STOPWORDS
from workloads.errors import InputError, brief
from workloads.files import absolute
from workloads.models import DEFAULT_KIND, MODEL_KINDS
from workloads.models.base import ModelSettings
from workloads.models.lstm.vocabulary import NAMED_VECTORS
from workloads.penalties import PENALTIES
from workloads.penalties.base import PenaltySettings
from workloads.penalties.prior import PriorSettings
from workloads.registry import Better, MetricKind
from workloads.settings import Settings, refuse_unknown_keys
from workloads.text.examples import Dataset
from workloads.training.settings import TrainSettings

VERSION = 1
"""Raise it when the same spec and data would train another model."""

TRAINING_METRICS = {
    "train.seconds": MetricKind("Seconds of training", Better.LOWER, "training"),
    "train.kept_epoch": MetricKind("Kept epoch", None, "training"),
}

_SPLIT_FILES = frozenset({"data.train", "data.dev", "data.test"})
_PATHS = _SPLIT_FILES | {"data.file", "model.vectors", "model.encoder", "model.stopwords"}
_NAMES = {"model.vectors": NAMED_VECTORS, "model.stopwords": NAMED_STOPWORDS}


@dataclass(frozen=True)
class TrialSpec:
    data: DataSettings
    model: ModelSettings
    penalties: Mapping[str, PenaltySettings]  # only those that the config names
    train: TrainSettings
    seed: int
    given: frozenset[str] = field(default=frozenset(), compare=False)  # the keys that were set

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Check the settings, and fill in the defaults of those that are not given."""
        model = _model_kind(config)
        _refuse_other_keys(config, model)
        data = DataSettings.from_config("data", config)
        given = frozenset(config)
        if data.published:
            defaults = model.defaults(config, data.name)
        else:
            defaults = model.defaults(config, None) | {"train.ties": "dev_loss"}
        config = defaults | dict(config)
        seed = config.get("seed", 0)
        if type(seed) is not int or not 0 <= seed < 2**32:
            raise InputError(f"seeds should be whole numbers from 0 to 2³² − 1, not {brief(seed)}")
        sections = {key.partition(".")[0] for key in config}
        named = [name for name in PENALTIES if name in sections]
        return cls(
            data=data,
            model=model.from_config("model", config),
            penalties={name: PENALTIES[name].from_config(name, config) for name in named},
            train=TrainSettings.from_config("train", config),
            seed=seed,
            given=given,
        )

    def to_config(self, penalties: Collection[str] = ()) -> dict[str, Any]:
        """Return every setting, flat. Those of `penalties` that it lacks are at their defaults."""
        listed = {
            name: self.penalties.get(name) or each.from_config(name, {})
            for name, each in PENALTIES.items()
            if name in self.penalties or name in penalties
        }
        sections = {"data": self.data, "model": self.model, **listed, "train": self.train}
        config: dict[str, Any] = {}
        for name, section in sections.items():
            config |= section.to_config(name)
        return config | {"seed": self.seed}

    @property
    def active_penalties(self) -> dict[str, PenaltySettings]:
        disabled, penalties = self.model.disabled_penalties(), self.penalties.items()
        return {name: each for name, each in penalties if each.is_active and name not in disabled}

    @property
    def trained_attribution(self) -> str | None:
        prior = self.active_penalties.get("prior")
        return prior.attribution if isinstance(prior, PriorSettings) else None

    def penalties_in_effect(self, dataset: Dataset) -> dict[str, PenaltySettings]:
        active = self.active_penalties.items()
        return {name: each.in_effect(self.model, dataset) for name, each in active}

    def fitted_to(self, dataset: Dataset) -> Self:
        penalties = {name: each.fitted_to(dataset) for name, each in self.penalties.items()}
        train = self.train.fitted_to(dataset, own_data=not self.data.published)
        return replace(self, penalties=penalties, train=train)

    def needs_gold_classes(self, dataset: Dataset) -> bool:
        """Return whether dev lacks a class, which the F1 that picks an epoch must ignore."""
        return not self.data.published and dataset.dev.classes < len(dataset.labels)

    def identity(self, dataset: Dataset) -> dict[str, Any]:
        """Return what decides the trained model, apart from its data and pretrained files."""
        return {
            "version": VERSION,
            "model": self.model.identity(dataset),
            "train": self.fitted_to(dataset).train.identity(),
            "seed": self.seed,
            **({} if self.model.version == 1 else {"model_version": self.model.version}),
            **({"classes": "gold"} if self.needs_gold_classes(dataset) else {}),
            **{name: each.identity() for name, each in self.penalties_in_effect(dataset).items()},
        }

    def footprint(self) -> Hashable:
        return self.data, self.model.kind, self.model.footprint()

    def check(self, dataset: Dataset) -> None:
        if self.data.is_for_testing_only and not self.model.is_given:
            raise InputError(
                "data.test alone has nothing to train on; add data.train, or give data.file to "
                "have it split"
            )
        self.fitted_to(dataset).train.check(dataset)
        if reason := self.model.why_not_applicable(dataset):
            raise InputError(reason)
        for name, penalty in self.active_penalties.items():
            if reason := penalty.why_not_applicable(self.model, dataset):
                raise InputError(f"{penalty.dotted_keys(name)[0]} is above 0, but {reason}")

    def notes(self) -> Iterator[str]:
        for name, reason in self.model.disabled_penalties().items():
            if name in self.penalties and self.penalties[name].weight:
                yield f"{reason}."


def sections_of(model: type[ModelSettings]) -> dict[str, type[Settings]]:
    own = {"model": model, **model.other_sections}
    return {"data": DataSettings, **own, **PENALTIES, "train": TrainSettings}


def trial_keys() -> set[str]:
    """Return every trial setting that any kind of model has."""
    return {key for model in MODEL_KINDS.values() for key in _keys_of(model)}


def displaced_by(key: str) -> frozenset[str]:
    """Return the settings that `key` replaces, since data has either a name or files."""
    if key == "data.name":
        return frozenset(OwnFiles.dotted_keys("data"))
    if key == "data.file":
        return _SPLIT_FILES | {"data.name"}
    return frozenset({"data.name", "data.file"} if key in _SPLIT_FILES else ())


def may_be_a_path(key: str, value: Any) -> TypeGuard[str]:
    given = key in _PATHS and isinstance(value, str) and bool(value)
    return given and value not in _NAMES.get(key, ())


def anchored(key: str, value: Any, folder: Path) -> Any:
    """Return a setting's value, made absolute if it is a path relative to `folder`."""
    if not may_be_a_path(key, value):
        return value
    path = absolute(key, value, folder)
    return path if key != "model.encoder" or os.path.isdir(path) else value  # noqa: PTH112


def keys_of_other_kinds(config: Mapping[str, Any]) -> frozenset[str]:
    """Return the settings that only other kinds of model than the config's have."""
    return _foreign_to(_model_kind(config))


def check_value(key: str, value: Any) -> None:
    """Refuse a value that no trial could have, whatever its other settings."""
    section, _, name = key.partition(".")
    if key == "model.kind":
        _model_kind({key: value})
    kinds = (kind for kind in MODEL_KINDS.values() if key in _keys_of(kind))
    types = {sections_of(kind).get(section) for kind in kinds}
    problems = [each.why_invalid(section, name, value) for each in types if each]
    if problems and all(problems):
        raise InputError(min(map(str, problems)))


def _model_kind(config: Mapping[str, Any]) -> type[ModelSettings]:
    return MODEL_KINDS.named(config.get("model.kind", DEFAULT_KIND))


def _refuse_other_keys(config: Mapping[str, Any], model: type[ModelSettings]) -> None:
    if foreign := config.keys() & _foreign_to(model):
        key = min(foreign)
        owner = next(name for name, each in MODEL_KINDS.items() if key in _keys_of(each))
        raise InputError(f"{key} is a setting of the {owner}, but model.kind is {model.name}")
    refuse_unknown_keys(config, ["seed", *_keys_of(model)])


def _keys_of(model: type[ModelSettings]) -> list[str]:
    return [key for name, each in sections_of(model).items() for key in _section_keys(name, each)]


def _foreign_to(model: type[ModelSettings]) -> frozenset[str]:
    return frozenset().union(*map(_own_keys, MODEL_KINDS.values())) - _own_keys(model)


@cache
def _own_keys(model: type[ModelSettings]) -> frozenset[str]:
    sections = {"model": model, **model.other_sections}.items()
    return frozenset(key for name, each in sections for key in each.dotted_keys(name))


@cache
def _section_keys(name: str, section: type[Settings]) -> list[str]:
    """Return a section's dotted keys. Cached, because a grid asks at each of its points."""
    return section.dotted_keys(name)
