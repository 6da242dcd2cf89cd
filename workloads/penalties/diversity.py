"""Diversity training: the states of a text's tokens should not all point the same way."""

from pydantic import Field
from torch import Tensor

from workloads.batching import Batch, Part, Rows
from workloads.examples import Dataset
from workloads.geometry import conicity
from workloads.models.base import Classifier, ModelSettings, Output
from workloads.penalties.base import Penalty, PenaltySettings


class DiversitySettings(PenaltySettings):
    weight: float = Field(0.0, ge=0)

    def obstacle(self, model: ModelSettings, dataset: Dataset) -> str | None:
        return "a frozen encoder's states are not learnt" if model.is_frozen else None

    def build(self, model: Classifier, train: Rows) -> "Conicity":
        return Conicity()


class Conicity(Penalty):
    capturable = True

    def compute(self, batch: Batch, output: Output, prepared: None) -> Tensor:
        return batch.mean(conicity(batch, output.states, batch.parts == Part.TEXT))
