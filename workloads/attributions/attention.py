"""Attention as an explanation. An LSTM has one distribution, which both methods give."""

import torch
from torch import Tensor

from workloads.attributions.base import Method
from workloads.batching import Batch
from workloads.examples import Split
from workloads.models.base import Classifier


class MeanAttention(Method):
    """The attention that a token receives, averaged over layers, heads and queries."""

    name = "maw"
    label = "attention (MAW)"

    @property
    def passes(self) -> int:
        return 1

    @torch.no_grad()
    def scores(self, model: Classifier, batch: Batch, train: Split) -> Tensor:
        return model(batch, attention_for=range(len(batch))).attention


class Rollout(Method):
    """Attention followed down through the layers from the tokens that the classifier reads."""

    name = "rollout"
    label = "rollout"

    @property
    def passes(self) -> int:
        return 1

    @torch.no_grad()
    def scores(self, model: Classifier, batch: Batch, train: Split) -> Tensor:
        return model.rollout(batch)
