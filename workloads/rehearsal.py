"""A small step of a trial on the CPU, to find what would go wrong and what it would cost."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from workloads.examples import Dataset, Split
from workloads.inference import PASSES_PER_TRAINING_STEP
from workloads.models.base import Classifier
from workloads.rationales import Targets
from workloads.spec import TrialSpec
from workloads.training import Trainer

_SAMPLE = 128
_STEP_TOKENS = 512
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


def rehearse(spec: TrialSpec, dataset: Dataset) -> Rehearsal:
    """Costs are rough, and for the threads that torch has when this is called."""
    small = replace(dataset, train=dataset.train.sample(_SAMPLE, 0), dev=dataset.dev.sample(1, 0))
    trainer = Trainer(spec, small, torch.device("cpu"))
    rows, model = trainer.train_rows, trainer.model.train()
    batch = rows.batch(np.flatnonzero(rows.offsets[:-1] < _STEP_TOKENS), model.device)
    typical_examples = sum(batch.lengths) / float(rows.lengths.mean())

    with _saved_storages() as saved:
        loss = trainer.objective.losses(batch)["loss"]
    loss.backward()
    started = time.perf_counter()  # the step above was the warm-up
    trainer.objective.losses(batch)["loss"].backward()
    seconds = time.perf_counter() - started

    weights = {weight.data_ptr(): weight.nbytes for weight in model.parameters()}
    activations = sum(size for address, size in saved.items() if address not in weights)
    return Rehearsal(
        seconds_per_pass=seconds / typical_examples / PASSES_PER_TRAINING_STEP,
        weight_bytes=sum(weights.values()),
        activation_bytes=activations * model.token_budget["cpu"] / sum(batch.lengths),
        notes=tuple(_lost_rationales(model, {"train": dataset.train, "test": dataset.test})),
    )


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
