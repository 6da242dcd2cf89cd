"""MAW: the attention that a token receives, averaged over layers, heads and queries."""

import torch
from torch import Tensor

from workloads.batching import Batch
from workloads.models.base import Classifier


@torch.no_grad()
def mean_attention(model: Classifier, batch: Batch, _seed: int) -> Tensor:
    return model(batch, attention_for=range(len(batch))).attention
