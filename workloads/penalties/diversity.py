"""Diversity training: the states of a text's tokens should not all point the same way."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from workloads.models.base import Classifier, ModelSettings, Output
from workloads.penalties.base import Penalty, PenaltySettings
from workloads.text.batching import Batch, Part, Rows
from workloads.text.examples import Dataset


class DiversitySettings(PenaltySettings):
    name = "diversity"

    weight: float = Field(0.0, ge=0)
    """The weight in the loss of the conicity of the text's hidden states, which for a transformer
    are those of its last layer. A frozen encoder cannot have it. The Diversity LSTM has 0.5 by
    default on most data, and the other two LSTMs ignore it."""

    def why_not_applicable(self, model: ModelSettings, dataset: Dataset) -> str | None:
        return "a frozen encoder's states are not learnt" if model.is_frozen else None

    def build(self, model: Classifier, train: Rows) -> "Conicity":
        return Conicity()


class Conicity(Penalty):
    capturable = True

    def compute(self, batch: Batch, output: Output, prepared: None) -> Tensor:
        return batch.mean(conicity(batch, output.states, batch.parts == Part.TEXT))


def conicity(batch: Batch, vectors: Tensor, mask: Tensor, *, signed: bool = False) -> Tensor:
    """Return each example's mean |cos(v, mean v)|, [B], over its vectors [T, width] in `mask`."""
    means = batch.mean_by_example(vectors, mask).index_select(0, batch.owners)
    cosines = F.cosine_similarity(vectors, means).unsqueeze(1)
    return batch.mean_by_example(cosines if signed else cosines.abs(), mask).squeeze(1)
