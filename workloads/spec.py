"""Everything that decides one trial, read from and written as flat dotted keys."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, TypeGuard

import pyarrow.compute as pc
from pydantic import Field

from workloads.datasets import DataSettings
from workloads.datasets.own.settings import OwnFiles
from workloads.errors import InputError, brief, unknown
from workloads.examples import Dataset
from workloads.files import is_address
from workloads.models import MODEL_KINDS
from workloads.models.base import ModelSettings
from workloads.models.lstm.vectors import NAMED_VECTORS
from workloads.penalties import PENALTIES
from workloads.penalties.base import PenaltySettings
from workloads.settings import Settings, refuse_unknown_keys
from workloads.stopwords import NAMED_STOPWORDS

VERSION = 1
"""Raise it when the same spec and data would train another model."""

_SPLIT_FILES = frozenset({"data.train", "data.dev", "data.test"})
_PATHS = _SPLIT_FILES | {"data.file", "model.vectors", "model.encoder", "model.stopwords"}
_NAMES = {"model.vectors": NAMED_VECTORS, "model.stopwords": NAMED_STOPWORDS}


class TrainSettings(Settings):
    epochs: int = Field(20, ge=0, le=100_000)
    batch_size: int = Field(32, gt=0, le=1_000_000)
    batches: Literal["shuffled", "similar_length"] = "shuffled"
    learning_rate: float = Field(1e-5, gt=0)
    weight_decay: float = Field(0.0, ge=0)
    amsgrad: bool = False
    class_weights: Literal["equal", "balanced", "auto"] = "equal"
    select_by: Literal["macro_f1", "accuracy", "roc_auc", "auto"] = "macro_f1"

    def fitted_to(self, dataset: Dataset) -> Self:
        """With each `auto` decided: a single text with two classes is treated apart."""
        automatic = (
            {"class_weights": "balanced", "select_by": "roc_auc"}
            if dataset.single_binary
            else {"class_weights": "equal", "select_by": "accuracy"}
        )
        return self.model_copy(
            update={name: each for name, each in automatic.items() if getattr(self, name) == "auto"}
        )

    def check(self, dataset: Dataset) -> None:
        if self.select_by != "roc_auc":
            return
        if len(dataset.labels) != 2:
            raise InputError(
                f"train.select_by: roc_auc needs two classes, not {len(dataset.labels)}"
            )
        if len(present := pc.unique(dataset.dev.table["label"])) < 2:
            raise InputError(
                f"train.select_by: every dev row has the label {brief(present[0].as_py())}, so "
                "there is no ROC-AUC to choose an epoch by; set it to accuracy"
            )


@dataclass(frozen=True)
class TrialSpec:
    data: DataSettings
    model: ModelSettings
    penalties: Mapping[str, PenaltySettings]
    train: TrainSettings
    seed: int

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Check the settings, and fill in the defaults of those that are not given."""
        model = _model_kind(config)
        data = DataSettings.from_config("data", config)
        config = model.defaults(config, data.name) | dict(config)
        seed = config.get("seed", 0)
        if type(seed) is not int or not 0 <= seed < 2**32:
            raise InputError(f"seeds should be whole numbers from 0 to 2³² − 1, not {brief(seed)}")
        return cls(
            data=data,
            model=model.from_config("model", config),
            penalties={name: type_.from_config(name, config) for name, type_ in PENALTIES.items()},
            train=TrainSettings.from_config("train", config),
            seed=seed,
        )

    def to_config(self) -> dict[str, Any]:
        sections = {"data": self.data, "model": self.model, **self.penalties, "train": self.train}
        config: dict[str, Any] = {}
        for name, section in sections.items():
            config |= section.to_config(name)
        return config | {"seed": self.seed}

    @property
    def active_penalties(self) -> dict[str, PenaltySettings]:
        overruled = self.model.overruled()
        penalties = self.penalties.items()
        return {name: each for name, each in penalties if each.weight and name not in overruled}

    def fitted_to(self, dataset: Dataset) -> Self:
        return replace(self, train=self.train.fitted_to(dataset))

    def identity(self, dataset: Dataset) -> dict[str, Any]:
        """What decides the trained model, beside the content of its data and pretrained files."""
        return {
            "version": VERSION,
            "model": self.model.identity(dataset),
            "train": self.train.fitted_to(dataset).identity(),
            "seed": self.seed,
            **{name: penalty.identity() for name, penalty in self.active_penalties.items()},
        }

    def footprint(self) -> Hashable:
        return self.data, self.model.kind, self.model.footprint()

    def check(self, dataset: Dataset) -> None:
        self.train.fitted_to(dataset).check(dataset)
        for penalty in self.active_penalties.values():
            penalty.check(self.model, dataset)

    def notes(self) -> Iterator[str]:
        for name, reason in self.model.overruled().items():
            if self.penalties[name].weight:
                yield f"{reason}."


def trial_keys() -> set[str]:
    """Every setting that some kind of model has."""
    return {key for model in MODEL_KINDS.values() for key in _keys_of(model)}


def displaced_by(key: str) -> frozenset[str]:
    """The settings that stop applying once `key` overrides them: data has a name or files."""
    if key == "data.name":
        return frozenset(OwnFiles.dotted_keys("data"))
    if key == "data.file":
        return _SPLIT_FILES | {"data.name"}
    return frozenset({"data.name", "data.file"} if key in _SPLIT_FILES else ())


def may_be_a_path(key: str, value: Any) -> TypeGuard[str]:
    given = key in _PATHS and isinstance(value, str) and bool(value)
    return given and value not in _NAMES.get(key, ())


def anchored(key: str, value: Any, folder: Path) -> Any:
    """A setting's value, made absolute if it is a path relative to `folder`."""
    if not may_be_a_path(key, value) or is_address(value):
        return value
    try:
        path = (folder / Path(value).expanduser()).resolve()
        return str(path) if key != "model.encoder" or path.is_dir() else value
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"{key}: {brief(value)} is not a usable path") from None


def _model_kind(config: Mapping[str, Any]) -> type[ModelSettings]:
    kind = config.get("model.kind", "transformer")
    if not isinstance(kind, str) or kind not in MODEL_KINDS:
        raise InputError(unknown("model.kind", kind, MODEL_KINDS))
    known = {"seed", *_keys_of(MODEL_KINDS[kind])}
    for key in config.keys() - known:
        if owners := [name for name, each in MODEL_KINDS.items() if key in _keys_of(each)]:
            raise InputError(f"{key} is a setting of the {owners[0]}, but model.kind is {kind}")
    refuse_unknown_keys(config, known)
    return MODEL_KINDS[kind]


@cache
def _keys_of(model: type[ModelSettings]) -> list[str]:
    sections: dict[str, type[Settings]] = {"data": DataSettings, "model": model}
    sections |= {**PENALTIES, "train": TrainSettings}
    return [key for name, section in sections.items() for key in section.dotted_keys(name)]
