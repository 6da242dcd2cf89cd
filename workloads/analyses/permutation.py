"""Shuffle an example's attention over its states, and see how far the output moves."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from workloads import plotting
from workloads.analyses import figures
from workloads.analyses.base import Measured, ReweightingAnalysis
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure, Values
from workloads.models.base import Pooling
from workloads.registry import Better, MetricKind
from workloads.text.batching import Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BINS = 4


class Permutation(ReweightingAnalysis):
    """Does shuffling the attention change the output?

    An example's value is the median total variation distance (TVD) of the output over the shuffles.
    The figure sets it against the example's largest attention weight.

    It needs an LSTM whose attention is `tanh` or `last`.
    """

    name = "permutation"
    metrics: ClassVar = {
        "permutation.tvd": MetricKind("Permutation TVD", Better.HIGHER, is_median=True),
        "permutation.max_attention": MetricKind("Largest attention weight"),
    }

    shuffles: int = Field(100, gt=0, le=1000)
    """How many times each example's attention is shuffled."""

    def measure(self, context: Context, rows: Rows) -> Measured:
        distances, peaks = self.distances(context, rows)
        measures = [
            Measure("permutation.tvd", None, distances),
            Measure("permutation.max_attention", None, peaks),
        ]
        return Measured(measures, measures, {"permutation": _draw(distances, peaks)})

    @torch.no_grad()
    def distances(self, context: Context, rows: Rows) -> tuple[Values, Values]:
        """Return each example's median total variation distance and top attention weight."""
        distances, peaks = np.full((2, len(rows)), np.nan)
        for pooling in self.poolings(context, rows):
            orders = self.orders(pooling.attention.size(1)).to(pooling.attention.device)
            distances[pooling.indices] = np.median(_distances(pooling, orders).cpu(), axis=1)
            peaks[pooling.indices] = pooling.attention.amax(1).cpu()
        return distances, peaks

    def orders(self, length: int) -> Tensor:
        """Return permutations [shuffles, length], the same for a length in every batch."""
        rng = np.random.default_rng([self.seed, length])
        in_order = np.tile(np.arange(length), (self.shuffles, 1))
        return torch.from_numpy(rng.permuted(in_order, axis=1))


def _distances(pooling: Pooling, orders: Tensor) -> Tensor:
    """Return how far each shuffle moves the output, in total variation, [examples, shuffles]."""
    attention = pooling.attention
    weights = torch.cat([attention.unsqueeze(1), attention[:, orders]], dim=1)
    probabilities = pooling.decide(weights @ pooling.values).softmax(2)
    return (probabilities[:, 1:] - probabilities[:, :1]).abs().sum(2) / 2


def _draw(distances: Values, peaks: Values) -> "Figure":
    title = f"Change in the output when attention is shuffled, {len(peaks):,} test examples"
    figure, (axes,) = plotting.new_figure(title, width=6.5)
    bins = np.minimum(peaks * _BINS // 1, _BINS - 1)
    labels = []
    for number in range(_BINS):
        figures.violin(axes, number, distances[bins == number])
        span = f"{number / _BINS:g} to {(number + 1) / _BINS:g}"
        labels.append(f"{span}\nn = {(bins == number).sum():,}")
    axes.set_yticks(range(_BINS), labels)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.5, _BINS - 0.5), ylabel="Largest attention weight")
    axes.set_xlabel("An example's median total variation distance")
    axes.grid(axis="x", alpha=0.3)
    return figure
