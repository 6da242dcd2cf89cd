"""The data sets, by name, and the settings that choose and reduce one."""

from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from workloads.datasets import sample, vast
from workloads.datasets.download import Observer, download_missing, unobserved
from workloads.datasets.own_files import read_own_files
from workloads.datasets.source import Source
from workloads.datasets.subsets import reduce_training
from workloads.errors import NotAtHandError, unknown
from workloads.examples import Dataset
from workloads.settings import Seed, Settings

DATASETS: dict[str, Source] = {
    "vast": vast.SOURCE,
    "sample": sample.SOURCE,
}


class DataSettings(Settings):
    name: str | None = None
    train: str | None = None
    dev: str | None = None
    test: str | None = None
    fraction: float = Field(1.0, gt=0, le=1)
    seed: Seed | None = None

    @field_validator("name")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        if name is not None and name not in DATASETS:
            raise ValueError(unknown("data set", name, DATASETS))
        return name

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        files = (self.train, self.dev, self.test)
        if any(files) if self.name else not all(files):
            raise ValueError("give either data.name, or all of data.train, data.dev and data.test")
        return self

    @property
    def title(self) -> str:
        name = self.name or Path(str(self.train)).name
        return name if self.fraction == 1 else f"{name} {self.fraction:.0%}"

    def whole(self) -> Self:
        """The same data, not reduced."""
        return self.model_copy(update={"fraction": 1.0, "seed": None})


class DataStore:
    """The data sets under one folder. Each is parsed once, however many subsets are asked for."""

    def __init__(self, root: Path, *, download: bool, observer: Observer = unobserved) -> None:
        self._root = root
        self.may_download = download
        self._observer = observer
        self._wholes: dict[DataSettings, Dataset] = {}

    def load(self, settings: DataSettings) -> Dataset:
        whole = self._whole(settings.whole())
        if settings.fraction == 1:
            return whole
        if settings.name and settings.seed is None:
            folder = self._root / settings.name
            if published := DATASETS[settings.name].published_subset(folder, settings.fraction):
                return replace(whole, train=published.train, notes=whole.notes + published.notes)
        return reduce_training(whole, settings.fraction, settings.seed or 0)

    def _whole(self, settings: DataSettings) -> Dataset:
        if settings not in self._wholes:
            self._wholes[settings] = self._read(settings)
        return self._wholes[settings]

    def _read(self, settings: DataSettings) -> Dataset:
        if settings.name is None:
            files = (settings.train, settings.dev, settings.test)
            return read_own_files(*(Path(str(file)) for file in files))
        source, folder = DATASETS[settings.name], self._root / settings.name
        if any(file.required and not file.find(folder) for file in source.files):
            if not self.may_download:
                raise NotAtHandError(f"the data set '{settings.name}' is not in {folder} yet")
            download_missing(source.files, folder, self._observer)
        return source.read(folder)
