"""Time a training step against transformers' model on padded batches, and with each prior."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from workloads.benchmarks import timing
from workloads.benchmarks.baselines import BERT_BASE, LAMBDA, MINILM_L6, Baselines, padded_step
from workloads.benchmarks.synthetic import ANNOTATED, BATCH_SIZE, VAST_SIZES
from workloads.benchmarks.timing import OURS, Comparison, Contender, Say
from workloads.hardware.cuda_graphs import Recorder
from workloads.hardware.devices import best_device, best_precision, mixed_precision
from workloads.models.base import Classifier
from workloads.models.cpu_kernels import use_cpu_kernels
from workloads.penalties import PENALTIES
from workloads.penalties.base import PenaltySettings
from workloads.penalties.prior import PriorSettings
from workloads.plugins import registration
from workloads.text.batching import Rows
from workloads.text.examples import Indices
from workloads.training.objective import Objective
from workloads.training.steps import stepper_for

PADDED_LENGTH = 263  # 250 of text, 10 of topic and 3 special tokens
PRIOR = PriorSettings.model_validate({"lambda": LAMBDA})

_STEPS_OF_A_TRIAL = 20 * math.ceil(VAST_SIZES[0] / BATCH_SIZE)
_PLUGINS = """
from workloads.plugins import penalty

@penalty
def sharp(view):
    return view.attribution("maw").square().sum(1)

@penalty
def entropy(view):
    maps = (view.attention(layer).mean(1) for layer in range(view.layers))
    return sum((each * each.clamp(min=1e-12).log()).sum((1, 2)) for each in maps)
"""


def encoder_step(repeats: int | None, say: Say) -> list[Comparison]:
    if (device := best_device()).type == "cpu":
        say("With no GPU, the padded baselines take minutes and 17 GB of memory.")
    baselines = Baselines(BERT_BASE, device)
    eager, fused = baselines.plain("eager"), baselines.plain("sdpa")
    lengths = baselines.batch.lengths
    task = (
        f"BERT-base with the prior, forward and backward: {BATCH_SIZE} examples of "
        f"{np.mean(lengths):.0f} tokens on average, {ANNOTATED} annotated"
    )
    ours, dense = PackedStep.of(baselines, prior=PRIOR), _dense_step(baselines)
    fixed_length = padded_step(baselines, eager, PADDED_LENGTH)
    contenders: dict[str, Contender] = {
        OURS: ours,
        f"transformers, eager, padded to {PADDED_LENGTH}": fixed_length,
        f"the same, padded to the longest, {max(lengths)}": padded_step(baselines, eager),
        "the same, with SDPA and no prior": padded_step(baselines, fused, prior=False),
        "the dense layers alone, on real tokens": dense,
    }
    if device.type == "cuda":  # where launching the layers from Python may be the bottleneck
        recorder = Recorder()
        recorder.warm_up(dense)
        # A graph does not keep its inputs alive, so `dense` must outlive it.
        contenders["the same, as a CUDA graph"] = recorder.record(dense)[0]
    comparison = timing.compare(task, contenders, device, repeats, say)
    seconds = median(comparison.seconds[OURS])
    # Each multiply-add of the matrix products is 2 operations forward and 4 backward.
    encoder = baselines.model.encoder
    in_dense = sum(lengths) * sum(layer.weight.numel() for layer in _dense_layers(baselines))
    in_attention = 2 * encoder.depth * encoder.width * sum(n * n for n in lengths)
    rate, peak = 6 * (in_dense + in_attention) / seconds, _peak_rate(device)
    notes = (
        f"xstance does {rate / 1e9:,.0f} GFLOP/s, {rate / peak:.0%} of what this device "
        "reaches in one large matrix product.",
        f"20 epochs of VAST are {_STEPS_OF_A_TRIAL:,} such steps: "
        f"{_STEPS_OF_A_TRIAL * seconds / 60:,.1f} min, without the optimiser.",
        *timing.path_notes(ours.stepper),
    )
    return [replace(comparison, notes=notes)]


def priors(
    repeats: int | None, say: Say, others: Sequence[str] = ("rollout", "gi", "ig", "eg")
) -> list[Comparison]:
    """Time priors on MiniLM, where attention, and so a prior, weighs more than in BERT-base."""
    baselines = Baselines(MINILM_L6, device := best_device())
    contenders: dict[str, Contender] = {
        OURS: PackedStep.of(baselines, prior=PRIOR),
        "with no prior": PackedStep.of(baselines),
    }
    for name in others:
        prior = PRIOR.model_copy(update={"weight": 1, "attribution": name})
        contenders[f"with one on {name}"] = PackedStep.of(baselines, prior=prior)
    task = (
        f"MiniLM-L6 with the prior on MAW, forward and backward: {BATCH_SIZE} examples of VAST's "
        f"lengths, {ANNOTATED} annotated"
    )
    return [timing.compare(task, contenders, device, repeats, say)]


def maw_prior(repeats: int | None, say: Say) -> list[Comparison]:
    """Time the MAW prior against none, in many rounds, since they differ by a few percent."""
    return priors(repeats or 15, say, others=())


def plugin_penalty(repeats: int | None, say: Say) -> list[Comparison]:
    """Time plug-ins on every example's attention against no penalty, on MiniLM."""
    baselines = Baselines(MINILM_L6, device := best_device())
    task = (
        f"MiniLM-L6 with a plug-in on MAW, forward and backward: {BATCH_SIZE} VAST-length examples"
    )
    with TemporaryDirectory() as folder:
        contenders = plugin_steps(baselines, Path(folder))
        return [timing.compare(task, contenders, device, repeats or 15, say)]


def plugin_steps(baselines: Baselines, folder: Path) -> dict[str, Contender]:
    """Write the plug-ins into the folder, which must last as long as the steps."""
    (folder / "timed.py").write_text(_PLUGINS)
    registration.load([str(folder / "timed.py")])
    return {
        OURS: PackedStep.of(baselines, sharp=PENALTIES["sharp"](weight=1)),
        "with no penalty": PackedStep.of(baselines),
        "with one on every layer's whole maps": PackedStep.of(
            baselines, entropy=PENALTIES["entropy"](weight=1)
        ),
    }


class PackedStep:
    """A trial's step, on the host and the device, without the update. It returns the loss."""

    def __init__(
        self, model: Classifier, rows: Rows, indices: Indices, **penalties: PenaltySettings
    ) -> None:
        self._indices = indices
        objective = Objective(model, rows, penalties)
        self.stepper = stepper_for(objective, _NoUpdate(model.parameters(), {}))

    @classmethod
    def of(cls, baselines: Baselines, **penalties: PenaltySettings) -> Self:
        return cls(baselines.model, baselines.rows, baselines.batch.indices, **penalties)

    def __call__(self) -> Tensor:
        return self.stepper.step(self.stepper.prepare(self._indices), seed=0, rate=0)["loss"]


class _NoUpdate(torch.optim.Optimizer):
    def step(self, closure: Any = None) -> Any:
        pass


def _dense_step(baselines: Baselines) -> Contender:
    """Run the lower bound: dense layers, with no attention, activation, norm or dropout."""
    layers, device = _dense_layers(baselines), baselines.model.device
    precision = best_precision(device)
    noise = partial(torch.randn, device=device, dtype=getattr(torch, precision))
    widths = {layer.in_features for layer in layers}
    values = {width: noise(sum(baselines.batch.lengths), width) for width in widths}

    def step() -> None:
        for layer in layers:
            with mixed_precision(device, precision):
                output = layer(values[layer.in_features].detach().requires_grad_())
            output.backward(values[layer.out_features])
        baselines.model.zero_grad()

    return step


def _dense_layers(baselines: Baselines) -> list[nn.Linear]:
    blocks = baselines.model.encoder.transformer.encoder
    return [module for module in blocks.modules() if isinstance(module, nn.Linear)]


def _peak_rate(device: torch.device) -> float:
    size = 8192 if device.type == "cuda" else 4096
    layer = nn.Linear(size, size, device=device, dtype=getattr(torch, best_precision(device)))
    use_cpu_kernels(layer.requires_grad_(False))
    product = partial(layer, torch.randn_like(layer.weight))
    return 2 * size**3 / min(timing.seconds_of(product, device) for _ in range(5))
