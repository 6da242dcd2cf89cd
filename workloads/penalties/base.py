"""A penalty is a term that is weighted and added to the cross-entropy."""

from abc import ABC, abstractmethod
from typing import Protocol

from torch import Tensor

from workloads.batching import Batch, Rows
from workloads.examples import Dataset
from workloads.models.base import ModelSettings, Output
from workloads.settings import Settings


class Penalty(Protocol):
    def attention_for(self, batch: Batch) -> list[int]:
        """The batch's examples whose attention the penalty reads."""

    def __call__(self, batch: Batch, output: Output) -> Tensor:
        """The penalty's mean over the batch, before weighting."""


class PenaltySettings(Settings, ABC):
    weight: float
    """At zero the penalty, and every other setting of it, plays no part in a trial."""

    def check(self, model: ModelSettings, dataset: Dataset) -> None:
        """Raise an `InputError` if the penalty would mean nothing for this model and data."""

    @abstractmethod
    def build(self, train: Rows) -> Penalty: ...
