"""The training loss: cross-entropy plus weighted penalties.

A pass has two halves. `prepare` runs on the host, ahead of time, and builds every tensor that
depends on which examples are in the batch. `compute` runs on the device and never reads a value
back, so the host does not wait for it and it can be recorded as a CUDA graph.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from workloads.hardware.devices import CPU, Staged
from workloads.models.base import Classifier
from workloads.penalties.base import PenaltySettings
from workloads.text.batching import Batch, Rows
from workloads.text.examples import Indices

Losses = dict[str, Tensor]
"""The loss, and each of its terms before weighting, as means over a batch."""


@dataclass(frozen=True)
class Inputs:
    batch: Batch
    attention_for: list[int]
    for_model: Any
    for_penalties: dict[str, Any]
    masked: Batch | None = None  # for the cross-entropy, in place of `batch`


class Objective:
    def __init__(
        self,
        model: Classifier,
        rows: Rows,
        penalties: Mapping[str, PenaltySettings],
        balanced: bool = False,
        mask: Callable[[Batch], Batch] | None = None,
    ) -> None:
        self.mask = mask
        self.model = model
        self.rows = rows
        self.class_weights = None
        if balanced:  # each class gets the same total weight, and the examples a mean of 1
            counts = np.bincount(rows.labels, minlength=rows.classes)
            weights = len(rows) / (np.count_nonzero(counts) * counts.clip(min=1))
            self.class_weights = torch.from_numpy(weights).float().to(model.device)
        self.weights = {name: settings.weight for name, settings in penalties.items()}
        self.penalties = {name: settings.build(model, rows) for name, settings in penalties.items()}

    @property
    def capturable(self) -> bool:
        """Whether one CUDA graph of `compute` is valid for all inputs of the same shapes."""
        penalties = (each.capturable for each in self.penalties.values())
        return self.model.capturable and all(penalties) and not self.mask

    def prepare(self, indices: Indices, *, bucketed: bool = False) -> Staged[Inputs]:
        """Build the inputs of one pass. If `bucketed`, pad them to one of a few fixed shapes."""
        batch, penalties = self.rows.batch(indices, CPU), self.penalties
        if bucketed and self.model.fits(batch):
            batch = batch.filled(self.model.buckets_per_octave)
        watched = sorted({i for each in penalties.values() for i in each.attention_for(batch)})
        for_penalties = {name: penalty.prepare(batch) for name, penalty in penalties.items()}
        masked = self.mask(batch) if self.mask else None
        inputs = Inputs(batch, watched, self.model.prepare(batch, watched), for_penalties, masked)
        return Staged(inputs, self.model.device)

    def compute(self, inputs: Inputs) -> Losses:
        batch = inputs.batch
        # A penalty always sees the whole text, so a masked step with one takes two passes.
        if inputs.masked is None or self.penalties:
            output = self.model(
                batch, attention_for=inputs.attention_for, prepared=inputs.for_model
            )
        logits = output.logits if inputs.masked is None else self.model(inputs.masked).logits
        by_example = F.cross_entropy(logits, batch.labels, self.class_weights, reduction="none")
        cross_entropy = batch.mean(by_example)
        terms = {
            name: penalty.compute(batch, output, inputs.for_penalties[name])
            for name, penalty in self.penalties.items()
        }
        weighted = sum(self.weights[name] * term for name, term in terms.items())
        return {"loss": cross_entropy + weighted, "cross_entropy": cross_entropy, **terms}

    def pieces(self, indices: Indices) -> list[Staged[Inputs]]:
        """Split a batch into micro-batches that fit the token budget, and prepare each."""
        return list(map(self.prepare, self.rows.pieces(indices, self.model.tokens_at_once)))

    def backward(self, pieces: Sequence[Staged[Inputs]], term: str = "loss") -> Losses:
        """Accumulate the gradient of `term` over a batch's pieces, and return the mean losses."""
        means: defaultdict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        size = sum(piece.tree.batch.size for piece in pieces)
        for piece in pieces:
            share, losses = piece.tree.batch.size / size, self.compute(piece.send())
            (share * losses[term]).backward()
            for name, loss in losses.items():
                means[name] = means[name] + share * loss.detach()
        return dict(means)
