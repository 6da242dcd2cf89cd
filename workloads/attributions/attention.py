"""Attention as an explanation. An LSTM has one distribution, which every method here gives."""

from typing import ClassVar

from torch import Tensor

from workloads.attributions.base import Differentiable
from workloads.models.base import Classifier
from workloads.text.batching import Batch


class MeanAttention(Differentiable):
    """The attention that a token receives, averaged over layers, heads and queries.

    It is taken before dropout. In a decoder the only query is the last position, and the first
    token scores 0. For an LSTM this is simply its attention, as are `pooled` and `rollout`.
    """

    name = "maw"
    label = "mean attention weight (MAW)"
    passes: ClassVar[int] = 1
    aliases = ("attention",)
    abbreviation = "MAW"
    family = "attention"

    def training_cost(self, classes: int) -> tuple[float, float]:
        return 0, 0  # the pass that predicts gives it too

    def attribute(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor:
        return model(batch, attention_for=range(len(batch))).attention


class PooledAttention(Differentiable):
    """The last layer's attention from the tokens that the head reads, averaged over heads."""

    name = "pooled"
    label = abbreviation = "pooled attention"
    passes: ClassVar[int] = 1
    family = "attention"

    def training_cost(self, classes: int) -> tuple[float, float]:
        return 0, 0

    def attribute(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor:
        return model.pooled_attention(batch)


class Rollout(Differentiable):
    """The product over layers of ½(mean attention + I), read from the tokens that the head pools.

    It is refused for a decoder, because under a causal mask nearly all of it reaches the first
    token.
    """

    name = "rollout"
    label = "rollout"
    passes: ClassVar[int] = 1
    family = "attention"

    def why_not_applicable(self, model: Classifier) -> str | None:
        return model.why_no_rollout()

    def attribute(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor:
        return model.rollout(batch)
