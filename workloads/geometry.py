"""Conicity: how closely vectors gather around their mean."""

import torch.nn.functional as F
from torch import Tensor

from workloads.batching import Batch


def conicity(batch: Batch, vectors: Tensor, mask: Tensor, *, signed: bool = False) -> Tensor:
    """[B]: the mean |cos(v, mean v)| of each example's vectors [T, width] that are in `mask`."""
    means = batch.mean_by_example(vectors, mask).index_select(0, batch.owners)
    cosines = F.cosine_similarity(vectors, means).unsqueeze(1)
    return batch.mean_by_example(cosines if signed else cosines.abs(), mask).squeeze(1)
