"""A small step of a trial on the CPU, to find what would go wrong and what it would cost."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workloads.models.base import Classifier, predict
from workloads.models.truncation import notes_on_cuts
from workloads.text.batching import Rows
from workloads.text.examples import Dataset
from workloads.text.rationales import Targets
from workloads.training.objective import Objective
from workloads.training.spec import TrialSpec

_SAMPLE = 128
_SHARE_OF_BUDGET = 0.25
_ALLOCATOR_SLACK = 2  # batches vary in size, and freed blocks are not all reused
_GRAPHS_SLACK = 1.5  # CUDA graphs have a pool of their own, beside that of the steps from Python
_SHARE_FOR_INPUT_GRADIENTS = 0.6  # of a training step's activations
_LEAST_GPU_BYTES = 2e9  # a frozen encoder's steps say nothing of its analyses


@dataclass(frozen=True)
class DryRun:
    """Times are in seconds on one core, for an example of the usual length."""

    forward: float  # as an analysis runs it
    preparing: float  # once for all epochs and seeds
    training: float
    evaluating: float
    update: float  # of the optimiser, for a whole batch
    weight_bytes: int
    learnt_bytes: int  # of the weights that are not frozen
    optimiser_bytes: int
    activation_bytes: float  # that a step keeps for each token, in float32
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
        """The more of what training and a gradient analysis take."""
        (mean, longest), budget = self.lengths, self.token_budget["cuda"]
        usual = longest if spec.train.batches == "similar_length" else mean
        tokens = min(budget, usual * spec.train.batch_size)
        copies = 2 * self.learnt_bytes + self.optimiser_bytes  # gradients, in graphs and outside
        training = copies + _GRAPHS_SLACK * self._activations(spec, dataset, tokens)
        analysing = _SHARE_FOR_INPUT_GRADIENTS * self.activation_bytes * budget
        return self.weight_bytes + max(training, analysing, _LEAST_GPU_BYTES)

    def _activations(self, spec: TrialSpec, dataset: Dataset, tokens: float) -> float:
        penalties = sum(each.cost(dataset).activations for each in spec.active_penalties.values())
        return _ALLOCATOR_SLACK * self.activation_bytes * tokens * (1 + penalties)

    @property
    def checkpoint_bytes(self) -> int:
        """At most: the kept epoch's weights are in it only when they are not the latest."""
        return 2 * self.learnt_bytes + self.optimiser_bytes


def dry_run(specs: Sequence[TrialSpec], model: Classifier, dataset: Dataset) -> DryRun:
    """Of trials that all start from this model, which is spoilt. Costs are rough."""
    annotated = {
        name: model.tokenise(split.take(split.annotated))
        for name, split in (("train", dataset.train), ("test", dataset.test))
        if len(split.annotated)
    }
    targets = {name: Targets.of(rows) for name, rows in annotated.items()}
    sample = model.tokenise(dataset.train.sample(_SAMPLE, 0))
    few, scale = _few(model, sample, specs[0].train.batch_size)
    marked = few
    if "train" in targets:
        usable = list(targets["train"].by_row)[:1] or [0]
        marked = model.tokenise(annotated["train"].examples.take(usable))
    for penalty in {each for spec in specs for each in spec.penalties_in_effect(dataset).values()}:
        penalty.build(model, marked)  # which refuses what it cannot do with this model

    cuts = [f"{specs[0].data.whole().title}: {note}" for note in notes_on_cuts(model, dataset)]
    predict(model, few)
    forward, started = _time(lambda: predict(model, few)), time.perf_counter()
    rows = model.fit(few)
    preparing, evaluating = time.perf_counter() - started, _time(lambda: predict(model, rows))
    objective, optimiser = Objective(model.train(), rows, {}), specs[0].train.optimiser_for(model)

    def backward() -> None:
        objective.backward(objective.pieces(np.arange(len(rows))))

    with _saved_storages() as saved:
        backward()
    training = _time(backward)
    optimiser.step()

    weights = {weight.data_ptr(): weight for weight in model.parameters()}
    activations = sum(size for address, size in saved.items() if address not in weights)
    lost = (_lost(name, len(annotated[name]), each.lost) for name, each in targets.items())
    return DryRun(
        forward=forward * scale,
        preparing=preparing * scale,
        training=training * scale,
        evaluating=evaluating * scale,
        update=_time(optimiser.step),
        weight_bytes=sum(weight.nbytes for weight in weights.values()),
        learnt_bytes=sum(weight.nbytes for weight in weights.values() if weight.requires_grad),
        optimiser_bytes=sum(t.nbytes for each in optimiser.state.values() for t in each.values()),
        activation_bytes=activations / rows.offsets[-1],
        lengths=(sample.lengths.mean(), sample.lengths.max()),
        token_budget=model.token_budget,
        notes=(*model.notes(), *cuts, *filter(None, lost)),
    )


def _few(model: Classifier, sample: Rows, most: int) -> tuple[Rows, float]:
    """Rows that are quick to run, and the share of their tokens that a usual example has."""
    fitting = np.flatnonzero(sample.offsets[:-1] < model.token_budget["cpu"] * _SHARE_OF_BUDGET)
    few = model.tokenise(sample.examples.take(fitting[:most]))
    return few, float(sample.lengths.mean() / few.offsets[-1])


def _time(warmed_up: Callable[[], object]) -> float:
    started = time.perf_counter()
    warmed_up()
    return time.perf_counter() - started


@contextmanager
def _saved_storages() -> Iterator[dict[int, int]]:
    """The size of everything that autograd keeps for the backward pass, by address."""
    sizes: dict[int, int] = {}
    held = []  # so that no address is used twice

    def note(tensor: Tensor) -> Tensor:
        held.append(storage := tensor.untyped_storage())
        sizes[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        yield sizes


def _lost(split: str, annotated: int, ids: list[str]) -> str | None:
    listed = ", ".join(ids[:5]) + (", …" if len(ids) > 5 else "")
    note = (
        f"{len(ids):,} of {annotated:,} {split} rationales mark nothing in the text as it is cut, "
        f"and count as unannotated (id {listed})."
    )
    return note if ids else None
