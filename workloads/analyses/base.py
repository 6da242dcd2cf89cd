"""An analysis takes a trained model and its data, and gives metrics, tables and figures."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import pyarrow as pa

from workloads.examples import Dataset
from workloads.inference import Tick, no_tick
from workloads.metrics import Metrics
from workloads.models.base import Classifier
from workloads.settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Findings:
    metrics: Metrics
    headline: list[str]
    """The few metrics that a summary shows, where they are defined."""
    tables: dict[str, pa.Table] = field(default_factory=dict)
    figures: dict[str, "Figure"] = field(default_factory=dict)


class Analysis(Settings, ABC):
    """A subclass's fields are its settings, in the sweep file's section of the same name."""

    name: ClassVar[str]
    version: ClassVar[int]
    """Raise it when the same settings would give other results."""

    def obstacle(self, dataset: Dataset) -> str | None:
        """Why the analysis means nothing on this data, if so."""
        return None

    @abstractmethod
    def passes(self, dataset: Dataset) -> int:
        """Roughly how many forward passes of one example it takes: the sum of its ticks."""

    @abstractmethod
    def run(self, model: Classifier, dataset: Dataset, tick: Tick = no_tick) -> Findings: ...
