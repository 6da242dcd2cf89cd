"""Everything that decides one trial, read from and written as flat dotted keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from workloads.datasets import DataSettings
from workloads.errors import InputError, brief, unknown
from workloads.examples import Dataset
from workloads.models import MODEL_KINDS
from workloads.models.base import ModelSettings
from workloads.penalties import PENALTIES
from workloads.penalties.base import PenaltySettings
from workloads.settings import Settings, refuse_unknown_keys

VERSION = 1
"""Raise it when the same spec and data would train another model."""

_DATA_FILES = frozenset({"data.train", "data.dev", "data.test"})


class TrainSettings(Settings):
    epochs: int = Field(20, ge=0, le=100_000)
    batch_size: int = Field(32, gt=0, le=1_000_000)
    learning_rate: float = Field(1e-5, gt=0)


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
        kind = config.get("model.kind", "transformer")
        if not isinstance(kind, str) or kind not in MODEL_KINDS:
            raise InputError(unknown("model.kind", kind, MODEL_KINDS))
        refuse_unknown_keys(config, ["seed", *_keys_of(MODEL_KINDS[kind])])
        seed = config.get("seed", 0)
        if type(seed) is not int or not 0 <= seed < 2**32:
            raise InputError(f"seeds should be whole numbers from 0 to 2³² − 1, not {brief(seed)}")
        return cls(
            data=DataSettings.from_config("data", config),
            model=MODEL_KINDS[kind].from_config("model", config),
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
        return {name: penalty for name, penalty in self.penalties.items() if penalty.weight}

    def identity(self) -> dict[str, Any]:
        """What decides the trained model, beside the content of its data and pretrained files."""
        return {
            "version": VERSION,
            "model": self.model.identity(),
            "train": self.train.model_dump(),
            "seed": self.seed,
            **{name: penalty.model_dump() for name, penalty in self.active_penalties.items()},
        }

    def check(self, dataset: Dataset) -> None:
        for penalty in self.active_penalties.values():
            penalty.check(dataset)


def trial_keys() -> set[str]:
    """Every setting that some kind of model has."""
    return {key for model in MODEL_KINDS.values() for key in _keys_of(model)}


def displaced_by(key: str) -> frozenset[str]:
    """The settings that stop applying once `key` overrides them: data has a name or files."""
    if key == "data.name":
        return _DATA_FILES
    return frozenset({"data.name"} if key in _DATA_FILES else ())


def anchored(key: str, value: Any, folder: Path) -> Any:
    """A setting's value, made absolute if it is a path relative to `folder`."""
    if not isinstance(value, str) or not value or key not in {*_DATA_FILES, "model.encoder"}:
        return value
    try:
        path = (folder / Path(value).expanduser()).resolve()
        return str(path) if key in _DATA_FILES or path.is_dir() else value
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"{key}: {brief(value)} is not a usable path") from None


def _keys_of(model: type[ModelSettings]) -> list[str]:
    sections: dict[str, type[Settings]] = {"data": DataSettings, "model": model}
    sections |= {**PENALTIES, "train": TrainSettings}
    return [key for name, section in sections.items() for key in section.dotted_keys(name)]
