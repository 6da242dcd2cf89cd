"""Run a small training step on the CPU, to catch errors early and estimate a trial's cost."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workloads.models.base import Classifier, predict
from workloads.models.truncation import notes_on_cuts
from workloads.text.examples import Dataset
from workloads.text.rationales import Targets
from workloads.training.objective import Objective
from workloads.training.spec import TrialSpec

_SAMPLE = 128
_SHARE_OF_BUDGET = 0.25
_ALLOCATOR_SLACK = 2  # batches vary in size, and freed blocks are not all reused
_GRAPHS_SLACK = 1.5  # CUDA graphs have their own memory pool, besides that of plain steps
_SHARE_FOR_INPUT_GRADIENTS = 0.6  # of a training step's activations
_LEAST_GPU_BYTES = 2e9  # a frozen encoder's analyses need far more than its training steps


@dataclass(frozen=True)
class DryRun:
    """What a dry run measured. Times are seconds on one core, per example of the mean length."""

    forward: float  # a full forward pass, as an analysis runs it
    preparing: float  # caching a frozen encoder's features, once for all epochs and seeds
    training: float
    evaluating: float
    update: float  # the optimiser's update, for a whole batch
    weight_bytes: int
    learnt_bytes: int  # of the weights that are not frozen
    saved_bytes: int  # of the weights that a finished trial stores
    optimiser_bytes: int
    activation_bytes: float  # saved for the backward pass, per token, in float32
    lengths: tuple[float, int]  # the mean and the longest, in tokens
    token_budget: Mapping[str, int]
    notes: tuple[str, ...]

    def epoch_seconds(self, spec: TrialSpec, dataset: Dataset) -> float:
        penalties = sum(each.cost(dataset).passes for each in spec.active_penalties.values())
        steps = len(dataset.train) * (self.training + self.update / spec.train.batch_size)
        return steps + penalties * self.forward + len(dataset.dev) * self.evaluating

    def memory_bytes(self, spec: TrialSpec, dataset: Dataset) -> float:
        copies = 2 * self.learnt_bytes + self.optimiser_bytes  # gradients, and the kept epoch
        activations = self._activations(spec, dataset, self.token_budget["cpu"])
        return self.weight_bytes + copies + activations

    def gpu_memory_bytes(self, spec: TrialSpec, dataset: Dataset) -> float:
        """Estimate the peak GPU memory of training or of a gradient analysis, whichever is more."""
        (mean, longest), budget = self.lengths, self.token_budget["cuda"]
        usual = longest if spec.train.batches == "similar_length" else mean
        tokens = min(budget, usual * spec.train.batch_size)
        copies = 2 * self.learnt_bytes + self.optimiser_bytes  # gradients, in graphs and outside
        training = copies + _GRAPHS_SLACK * self._activations(spec, dataset, tokens)
        analysing = _SHARE_FOR_INPUT_GRADIENTS * self.activation_bytes * budget
        weights = (self.weight_bytes + self.saved_bytes) / 2  # the others are frozen, in bfloat16
        return weights + max(training, analysing, _LEAST_GPU_BYTES)

    def _activations(self, spec: TrialSpec, dataset: Dataset, tokens: float) -> float:
        penalties = sum(each.cost(dataset).activations for each in spec.active_penalties.values())
        return _ALLOCATOR_SLACK * self.activation_bytes * tokens * (1 + penalties)

    @property
    def checkpoint_bytes(self) -> int:
        """An upper bound: the kept epoch's weights are saved only when they are not the latest."""
        return 2 * self.learnt_bytes + self.optimiser_bytes


def dry_run(specs: Sequence[TrialSpec], model: Classifier, dataset: Dataset) -> DryRun:
    """Roughly measure trials that all start from `model`. This changes the model's weights."""
    annotated = {
        name: model.tokenise(split.take(split.annotated))
        for name, split in (("train", dataset.train), ("test", dataset.test))
        if len(split.annotated)
    }
    targets = {name: Targets.of(rows) for name, rows in annotated.items()}
    sample = model.tokenise(dataset.train.sample(_SAMPLE, 0))
    # Time a few rows only, and scale their times to one example of the mean length.
    fitting = np.flatnonzero(sample.offsets[:-1] < model.token_budget["cpu"] * _SHARE_OF_BUDGET)
    few = model.tokenise(sample.examples.take(fitting[: specs[0].train.batch_size]))
    larger = model.scale  # how much larger the real model is, if this is its miniature
    scale = float(sample.lengths.mean() / few.offsets[-1]) * larger.arithmetic

    marked = few
    if "train" in targets:
        usable = list(targets["train"].by_row)[:1] or [0]
        marked = model.tokenise(annotated["train"].examples.take(usable))
    for penalty in {each for spec in specs for each in spec.penalties_in_effect(dataset).values()}:
        penalty.build(model, marked)  # raises if the penalty cannot work on this model

    cuts = [f"{specs[0].data.whole().title}: {note}" for note in notes_on_cuts(model, dataset)]
    predict(model, few)  # to warm up
    forward = _time(lambda: predict(model, few))
    started = time.perf_counter()
    rows = model.fit(few)
    preparing = time.perf_counter() - started
    evaluating = _time(lambda: predict(model, rows))
    objective, optimiser = Objective(model.train(), rows, {}), specs[0].train.optimiser_for(model)

    def backward() -> None:
        objective.backward(objective.pieces(np.arange(len(rows))))

    with _saved_storages() as saved:
        backward()
    training = _time(backward)
    optimiser.step()

    weights = {weight.data_ptr(): weight for weight in model.parameters()}
    activations = sum(size for address, size in saved.items() if address not in weights)
    weight_bytes = round(sum(weight.nbytes for weight in weights.values()) * larger.weights)
    learnt_bytes = round(sum(w.nbytes for w in weights.values() if w.requires_grad) * larger.learnt)
    moments = sum(t.nbytes for each in optimiser.state.values() for t in each.values())
    lost = [
        _note_on_lost(name, each.lost, len(annotated[name]))
        for name, each in targets.items()
        if each.lost
    ]
    return DryRun(
        forward=forward * scale,
        preparing=preparing * scale,
        training=training * scale,
        evaluating=evaluating * scale,
        update=_time(optimiser.step) * larger.learnt,
        weight_bytes=weight_bytes,
        learnt_bytes=learnt_bytes,
        saved_bytes=learnt_bytes if model.settings.keeps_base else weight_bytes,
        optimiser_bytes=round(moments * larger.learnt),
        activation_bytes=activations / rows.offsets[-1] * larger.activations,
        lengths=(sample.lengths.mean(), sample.lengths.max()),
        token_budget=model.token_budget,
        notes=(*model.notes(), *cuts, *lost),
    )


def _note_on_lost(split: str, ids: Sequence[str], annotated: int) -> str:
    shown = ", ".join(ids[:5]) + (", …" if len(ids) > 5 else "")
    return (
        f"{len(ids):,} of {annotated:,} {split} rationales mark nothing in the text as it is cut, "
        f"and count as unannotated (id {shown})."
    )


def _time(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@contextmanager
def _saved_storages() -> Iterator[dict[int, int]]:
    """Collect the size of every storage that autograd saves for the backward pass, by address."""
    sizes: dict[int, int] = {}
    held = []  # keeps every storage alive, so that no address is reused

    def note(tensor: Tensor) -> Tensor:
        held.append(storage := tensor.untyped_storage())
        sizes[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        yield sizes
