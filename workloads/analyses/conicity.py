"""Measure conicity: how much the hidden states of a text's tokens point the same way."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch

from workloads import plotting
from workloads.analyses.base import ExampleAnalysis, Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure
from workloads.penalties.diversity import conicity
from workloads.registry import Better, MetricKind
from workloads.text.batching import Part, Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RANDOM_VECTORS = 256  # at least, for each length of text


class Conicity(ExampleAnalysis):
    """Do the hidden states of a text all point the same way?

    If they do, attention has little to choose between. Conicity is the mean of |cos(hₜ, mean h)|
    over a text's tokens, and then over examples. For a transformer it is of the last layer, and
    `conicity.layer_N` has every layer, with the embeddings as layer 0.

    The absolute value follows the authors' code, and gives the published figures. `conicity.signed`
    does without it, and `conicity.random` is that of Gaussian vectors of the same shape.
    """

    name = "conicity"
    metrics: ClassVar = {"conicity": MetricKind("Conicity", Better.LOWER)}

    def passes_per_example(self) -> int:
        return 1

    @torch.no_grad()
    def measure(self, context: Context, rows: Rows) -> Measured:
        order, by_batch = [], []
        for batch in context.batches(rows, passes=1):
            layers, text = context.model.layers(batch), batch.parts == Part.TEXT
            found = [conicity(batch, states, text).tolist() for states in layers]
            found.append(conicity(batch, layers[-1], text, signed=True).tolist())
            found.append([_by_chance(n, layers[-1].size(1), self.seed) for n in batch.text_lengths])
            order.append(batch.indices)
            by_batch.append(np.where(batch.text_lengths, found, np.nan))  # [layers + 2, B]
        *by_layer, signed, by_chance = np.hstack(by_batch)[:, np.argsort(np.concatenate(order))]

        last = Measure("conicity", None, by_layer[-1])
        random = Measure("conicity", "random", by_chance)
        headline = [last, Measure("conicity", "signed", signed), random]
        drawn = {"conicity": _draw_distribution(last, random)}
        if len(by_layer) == 1:
            return Measured(headline, headline, drawn)
        depths = [Measure("conicity", f"layer_{n}", each) for n, each in enumerate(by_layer)]
        drawn["conicity_by_layer"] = _draw_layers(depths, random)
        return Measured(headline + depths, headline, drawn)


@cache
def _by_chance(count: int, width: int, seed: int) -> float:
    """Return the mean conicity of `count` isotropic random vectors."""
    if not count:
        return np.nan
    shape = (math.ceil(_RANDOM_VECTORS / count), count, width)
    vectors = torch.from_numpy(np.random.default_rng([seed, count]).standard_normal(shape))
    return torch.cosine_similarity(vectors, vectors.mean(1, keepdim=True), 2).abs().mean().item()


def _draw_distribution(states: Measure, random: Measure) -> "Figure":
    figure, (axes,) = plotting.new_figure(f"Conicity of {len(states.values):,} test examples")
    looks: dict[str, tuple[Measure, dict[str, Any]]] = {
        "hidden states": (states, {"color": plotting.BLUE, "alpha": 0.7}),
        "random vectors": (random, {"color": "#444", "histtype": "step", "linestyle": "--"}),
    }
    for label, (measure, look) in looks.items():
        if len(values := measure.values[measure.defined].clip(0, 1)):
            caption = f"{label}: mean {values.mean():.3f}"
            axes.hist(values, bins=50, range=(0, 1), label=caption, **look)
    axes.set(xlabel="Conicity", ylabel="Examples", xlim=(0, 1))
    figure.legend(frameon=False, loc="outside lower center", ncols=2)
    return figure


def _draw_layers(depths: list[Measure], random: Measure) -> "Figure":
    title = f"Conicity by layer, {len(random.values):,} test examples: median and quartiles"
    figure, (axes,) = plotting.new_figure(title)
    low, middle, high = np.nanpercentile([each.values for each in depths], [25, 50, 75], axis=1)
    layers = range(len(depths))
    axes.fill_between(layers, low, high, color=plotting.BLUE, alpha=0.2, linewidth=0)
    axes.plot(layers, middle, "o-", color=plotting.BLUE, label="hidden states")
    axes.axhline(np.nanmedian(random.values), color="#444", linestyle="--", label="random vectors")
    axes.set(xlabel="Layer (0 is the embeddings)", ylabel="Conicity", xticks=layers, ylim=(0, 1))
    figure.legend(frameon=False, loc="outside lower center", ncols=2)
    return figure
