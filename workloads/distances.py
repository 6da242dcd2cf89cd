"""How far attributions lie from an oracle.

Each function takes the attributions, the oracle and the weights γ, all [T] and 0 outside the texts.
It gives a loss for each example, [B], which is 0 for one whose oracle and γ are all 0.
"""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from workloads.batching import Batch, Part

Loss = Literal["mse", "mae", "kl", "order"]

_LEAST_SHARE = 1e-12  # keeps logarithms and ratios finite


def squared_error(batch: Batch, shares: Tensor, oracle: Tensor, gamma: Tensor) -> Tensor:
    """Σ γ (a − s)² / Σ γ."""
    return _weighted_mean(batch, (shares - oracle).square(), gamma)


def absolute_error(batch: Batch, shares: Tensor, oracle: Tensor, gamma: Tensor) -> Tensor:
    """Σ γ |a − s| / Σ γ."""
    return _weighted_mean(batch, (shares - oracle).abs(), gamma)


def divergence(batch: Batch, shares: Tensor, oracle: Tensor, _gamma: Tensor) -> Tensor:
    """KL(s ‖ a) = Σ s log(s / a)."""
    terms = torch.xlogy(oracle, oracle) - oracle * shares.clamp(min=_LEAST_SHARE).log()
    return batch.sum_by_example(terms)


def disorder(batch: Batch, shares: Tensor, oracle: Tensor, _gamma: Tensor) -> Tensor:
    """Σ min(a / m − 1, 0)² over the rationale's tokens, where m is the largest a of the others."""
    marked = oracle > 0
    others = shares * (~marked & (batch.parts == Part.TEXT))
    largest = shares.new_zeros(len(batch)).scatter_reduce(0, batch.owners, others, "amax")
    rivals = largest.index_select(0, batch.owners)
    shortfalls = (shares - rivals).clamp(max=0) / rivals.clamp(min=_LEAST_SHARE)
    return batch.sum_by_example(shortfalls.square() * marked)


def _weighted_mean(batch: Batch, errors: Tensor, gamma: Tensor) -> Tensor:
    totals = batch.sum_by_example(gamma)
    return batch.sum_by_example(gamma * errors) / totals.where(totals > 0, 1)


DISTANCES: dict[Loss, Callable[[Batch, Tensor, Tensor, Tensor], Tensor]] = {
    "mse": squared_error,
    "mae": absolute_error,
    "kl": divergence,
    "order": disorder,
}
