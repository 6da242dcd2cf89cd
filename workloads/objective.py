"""The loss that training descends: cross-entropy plus weighted penalties."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from workloads.batching import Batch, Rows
from workloads.examples import Indices
from workloads.models.base import Classifier
from workloads.penalties.base import PenaltySettings


class Objective:
    def __init__(
        self,
        model: Classifier,
        rows: Rows,
        penalties: Mapping[str, PenaltySettings],
        balanced: bool = False,
    ) -> None:
        self.model = model
        self.rows = rows
        self.class_weights = _balancing(rows).to(model.device) if balanced else None
        self.weights = {name: settings.weight for name, settings in penalties.items()}
        self.penalties = {name: settings.build(model, rows) for name, settings in penalties.items()}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The loss, and each of its terms before weighting, as means over the batch."""
        watched = {i for penalty in self.penalties.values() for i in penalty.attention_for(batch)}
        output = self.model(batch, attention_for=sorted(watched))
        cross_entropy = F.cross_entropy(
            output.logits, batch.labels, self.class_weights, reduction="none"
        ).mean()
        terms = {name: penalty(batch, output) for name, penalty in self.penalties.items()}
        weighted = sum(self.weights[name] * term for name, term in terms.items())
        return {"loss": cross_entropy + weighted, "cross_entropy": cross_entropy, **terms}

    def backward(self, indices: Indices, term: str = "loss") -> dict[str, Tensor]:
        """Add a batch's gradient to the model's, in as many pieces as memory calls for."""
        means: defaultdict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        for piece in self.model.batches(self.rows, indices):
            share, losses = len(piece) / len(indices), self.losses(piece)
            (share * losses[term]).backward()
            for name, loss in losses.items():
                means[name] = means[name] + share * loss.detach()
        return means


def _balancing(rows: Rows) -> Tensor:
    """Class weights that give each class the same total, and the examples a mean of 1."""
    counts = np.bincount(rows.labels, minlength=rows.classes)
    return torch.from_numpy(len(rows) / (np.count_nonzero(counts) * counts.clip(min=1))).float()
