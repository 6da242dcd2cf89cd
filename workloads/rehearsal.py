"""A small step of a trial on the CPU, to find what would go wrong and what it would cost."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workloads.examples import Dataset, Split
from workloads.inference import PASSES_PER_TRAINING_STEP
from workloads.models.base import Classifier
from workloads.objective import Objective
from workloads.rationales import Targets
from workloads.spec import TrialSpec
from workloads.training import make_optimiser

_SAMPLE = 128
_SHARE_OF_BUDGET = 0.25
_COPIES_OF_WEIGHTS = 5  # themselves, gradients, Adam's two moments and the kept epoch
_ALLOCATOR_SLACK = 2  # batches vary in size, and freed blocks are not all reused


@dataclass(frozen=True)
class Rehearsal:
    seconds_per_pass: float
    weight_bytes: int
    activation_bytes: float  # of one pass at the model's token budget
    notes: tuple[str, ...]

    @property
    def memory_bytes(self) -> float:
        return _COPIES_OF_WEIGHTS * self.weight_bytes + _ALLOCATOR_SLACK * self.activation_bytes


def rehearse(spec: TrialSpec, model: Classifier, dataset: Dataset) -> Rehearsal:
    """Costs are rough, and for the threads that torch has now. The model is spoilt."""
    rows = model.train().tokenise(dataset.train.sample(_SAMPLE, 0))
    objective = Objective(model, rows, spec.active_penalties)
    optimiser = make_optimiser(model, spec.train)
    budget, typical_length = model.token_budget["cpu"], float(rows.lengths.mean())
    fitting = np.flatnonzero(rows.offsets[:-1] < budget * _SHARE_OF_BUDGET)
    batch = rows.batch(fitting[: spec.train.batch_size], model.device)

    def backward() -> None:
        objective.losses(batch)["loss"].backward()

    with _saved_storages() as saved:
        backward()
    backward_seconds = _time(backward) * typical_length / sum(batch.lengths)
    optimiser.step()
    update_seconds = _time(optimiser.step) / spec.train.batch_size

    weights = {weight.data_ptr(): weight.nbytes for weight in model.parameters()}
    activations = sum(size for address, size in saved.items() if address not in weights)
    return Rehearsal(
        seconds_per_pass=(backward_seconds + update_seconds) / PASSES_PER_TRAINING_STEP,
        weight_bytes=sum(weights.values()),
        activation_bytes=activations * budget / sum(batch.lengths),
        notes=(
            *model.notes(),
            *_lost_rationales(model, {"train": dataset.train, "test": dataset.test}),
        ),
    )


def _time(warmed_up: Callable[[], object]) -> float:
    started = time.perf_counter()
    warmed_up()
    return time.perf_counter() - started


@contextmanager
def _saved_storages() -> Iterator[dict[int, int]]:
    """The size of everything that autograd keeps for the backward pass, by address."""
    sizes: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        sizes[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        yield sizes


def _lost_rationales(model: Classifier, splits: dict[str, Split]) -> Iterator[str]:
    for name, split in splits.items():
        annotated = split.take(split.annotated)
        if len(annotated) and (lost := Targets.of(model.tokenise(annotated)).lost):
            listed = ", ".join(lost[:5]) + (", …" if len(lost) > 5 else "")
            yield (
                f"{len(lost):,} of {len(annotated):,} {name} rationales mark nothing in the text "
                f"as it is cut, and count as unannotated (id {listed})."
            )
