"""A penalty is a term that is weighted and added to the cross-entropy."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

from torch import Tensor

from workloads.models.base import Classifier, ModelSettings, Output
from workloads.settings import Settings
from workloads.text.batching import Batch, Rows
from workloads.text.examples import Dataset


class Penalty(ABC):
    """A penalty runs in two parts: `prepare` on the host, and `compute` on the device."""

    capturable: ClassVar[bool] = False
    """Whether `compute` uses nothing of a batch but its tensors, and leaves its fillers out."""

    def attention_for(self, batch: Batch) -> list[int]:
        """Return the batch's examples whose attention the penalty reads."""
        return []

    def prepare(self, batch: Batch) -> Any:
        """Build on the host what `compute` needs: a tensor, or a dict or dataclass of them."""
        return None

    @abstractmethod
    def compute(self, batch: Batch, output: Output, prepared: Any) -> Tensor:
        """Return the unweighted mean over the batch, without reading from the device."""


class Cost(NamedTuple):
    """Roughly what a penalty adds to training."""

    passes: float = 0  # forward passes of one example, in an epoch
    activations: float = 0  # as a share of those that a step keeps without it


class PenaltySettings(Settings, ABC):
    name: ClassVar[str]  # its section in a sweep file
    version: ClassVar[int] = 1
    """Raise it when the same settings would train another model."""

    weight: float  # must be the first field

    @property
    def is_active(self) -> bool:
        """Whether the penalty applies. If not, none of its settings affects a trial."""
        return self.weight > 0

    @property
    def reads_rationales(self) -> bool:
        return False

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({} if self.version == 1 else {"version": self.version})

    def fitted_to(self, dataset: Dataset) -> Self:
        """Return the settings as they are reported for this data set."""
        return self

    def in_effect(self, model: ModelSettings, dataset: Dataset) -> Self:
        """Return the canonical settings for hashing, with unused fields at their defaults."""
        return self

    def cost(self, dataset: Dataset) -> Cost:
        return Cost()

    @abstractmethod
    def why_not_applicable(self, model: ModelSettings, dataset: Dataset) -> str | None:
        """Return why the penalty does not apply to this model and data, or None if it does."""

    @abstractmethod
    def build(self, model: Classifier, train: Rows) -> Penalty: ...
