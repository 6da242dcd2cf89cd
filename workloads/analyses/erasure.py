"""Erase hidden states, the most attended first, until the decision flips."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from workloads.analyses import figures
from workloads.analyses.base import Measured, ReweightingAnalysis
from workloads.analyses.context import Context
from workloads.analyses.measures import Values, by_method
from workloads.attributions.controls import Random
from workloads.models.base import Pooling
from workloads.registry import Better, MetricKind
from workloads.text.batching import Rows


class Erasure(ReweightingAnalysis):
    """How many hidden states must be erased before the decision flips?

    States lose their attention one by one, and the rest is renormalised; once none is left, the
    remaining states count alike. An example's value is the share of its states that were gone when
    the predicted class changed, or 1 if it never did. `erasure.attention` erases the most attended
    first, and `erasure.random` is the control. This removes states, whereas `faithfulness` changes
    the input.

    It needs an LSTM whose attention is `tanh` or `last`.
    """

    name = "erasure"
    metrics: ClassVar = {
        "erasure": MetricKind("Share erased to flip", Better.LOWER, is_median=True)
    }

    def measure(self, context: Context, rows: Rows) -> Measured:
        shares = self.shares(context, rows)
        measures = by_method("erasure", shares, shares.values())
        title = f"States erased before the decision flips, {len(rows):,} test examples"
        panels = {"Share of the states (1 if it never flips)": measures}
        return Measured(measures, measures, {"erasure": figures.boxes(title, panels, [(0, 1)])})

    @torch.no_grad()
    def shares(self, context: Context, rows: Rows) -> dict[str, Values]:
        draws = context.attributions(Random(seed=self.seed), rows)
        shares = {order: np.full(len(rows), np.nan) for order in ("attention", "random")}
        for pooling in self.poolings(context, rows):
            attention = pooling.attention
            places = rows.offsets[pooling.indices, None] + np.arange(attention.size(1))
            random = torch.from_numpy(draws[places]).to(attention.device)
            for order, scores in {"attention": attention, "random": random}.items():
                shares[order][pooling.indices] = share_to_flip(pooling, scores).cpu()
        return shares


def share_to_flip(pooling: Pooling, scores: Tensor) -> Tensor:
    """Return the share of states erased before each decision flips, [examples].

    States are erased in the order of `scores` [examples, n], highest first.
    """
    order = scores.argsort(dim=1, descending=True, stable=True)
    weights = pooling.attention.gather(1, order).unsqueeze(2)  # [examples, n, 1]
    values = pooling.values.take_along_dim(order.unsqueeze(2), 1)  # [examples, n, k]

    # Position i of each is what is left once the first i states have been erased.
    length = order.size(1)
    attention_left = _suffix_sums(weights)
    states_left = torch.arange(length, 0, -1, device=order.device).unsqueeze(1)
    renormalised = _suffix_sums(weights * values) / attention_left
    uniform = _suffix_sums(values) / states_left
    classes = pooling.decide(renormalised.where(attention_left > 0, uniform)).argmax(2)

    flipped = classes != classes[:, :1]
    return torch.where(flipped.any(1), flipped.byte().argmax(1), length).double() / length


def _suffix_sums(values: Tensor) -> Tensor:
    """Sum from the far end, since subtracting from the total would lose a tiny remainder."""
    return values.flip(1).cumsum(1).flip(1)
