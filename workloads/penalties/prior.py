"""The attribution prior: attributions should resemble the rationales of the annotated examples."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field
from torch import Tensor

from workloads.batching import Batch, Rows
from workloads.errors import InputError
from workloads.examples import Dataset
from workloads.models.base import ModelSettings, Output
from workloads.penalties.base import PenaltySettings
from workloads.rationales import Oracle, Targets, Weights


class PriorSettings(PenaltySettings):
    weight: float = Field(0.0, ge=0, alias="lambda")
    attribution: Literal["maw"] = "maw"
    loss: Literal["mse"] = "mse"
    weights: Weights = "binary"
    oracle: Oracle = "gold"

    def check(self, model: ModelSettings, dataset: Dataset) -> None:
        if obstacle := model.attention_obstacle():
            raise InputError(f"prior.lambda is above 0, but {obstacle}")
        if not len(dataset.train.annotated):
            raise InputError("prior.lambda is above 0, but no training example has a rationale")

    def build(self, train: Rows) -> "AttributionPrior":
        return AttributionPrior(Targets.of(train, self.weights, self.oracle))


@dataclass(frozen=True)
class AttributionPrior:
    targets: Targets

    def attention_for(self, batch: Batch) -> list[int]:
        return self.targets.annotated_in(batch)

    def __call__(self, batch: Batch, output: Output) -> Tensor:
        return self.targets.omega(batch, output.attention).mean()
