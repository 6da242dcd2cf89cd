"""A penalty is a term that is weighted and added to the cross-entropy."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

from torch import Tensor

from workloads.models.base import Classifier, ModelSettings, Output
from workloads.settings import Settings
from workloads.text.batching import Batch, Rows
from workloads.text.examples import Dataset


class Penalty(ABC):
    """Like a whole step, a penalty has a half for the host and a half for the device."""

    capturable: ClassVar[bool] = False
    """Whether `compute` uses nothing of a batch but its tensors, and leaves its fillers out."""

    def attention_for(self, batch: Batch) -> list[int]:
        """The batch's examples whose attention the penalty reads."""
        return []

    def prepare(self, batch: Batch) -> Any:
        """On the host: what else `compute` needs, as a tensor or a dict or dataclass of them."""
        return None

    @abstractmethod
    def compute(self, batch: Batch, output: Output, prepared: Any) -> Tensor:
        """On the device, reading no value back: the mean over the batch, before weighting."""


class Cost(NamedTuple):
    """Roughly what a penalty adds to training."""

    passes: float = 0  # forward passes of one example, in an epoch
    activations: float = 0  # as a share of those that a step keeps without it


class PenaltySettings(Settings, ABC):
    name: ClassVar[str]  # of its section in a sweep file
    version: ClassVar[int] = 1
    """Raise it when the same settings would train another model."""

    weight: float  # the first of its settings

    @property
    def is_active(self) -> bool:
        """If not, none of its settings plays a part in a trial."""
        return self.weight > 0

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({} if self.version == 1 else {"version": self.version})

    def fitted_to(self, dataset: Dataset) -> Self:
        """As it is reported for this data."""
        return self

    def in_effect(self, model: ModelSettings, dataset: Dataset) -> Self:
        """The one way of saying it that a key holds: settings that play no part are at defaults."""
        return self

    def cost(self, dataset: Dataset) -> Cost:
        return Cost()

    @abstractmethod
    def why_not_applicable(self, model: ModelSettings, dataset: Dataset) -> str | None:
        """Why the penalty would mean nothing for this model and data, if so."""

    @abstractmethod
    def build(self, model: Classifier, train: Rows) -> Penalty: ...
