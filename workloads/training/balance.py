"""Find the λ at which the prior weighs as much as the cross-entropy."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from workloads.hardware.devices import seed_generators
from workloads.models.base import Pretrained
from workloads.penalties.prior import PriorSettings
from workloads.text.examples import Dataset, Indices
from workloads.training.loop import Trainer
from workloads.training.objective import Objective
from workloads.training.spec import TrialSpec

_RANGE_FACTOR = 10  # the suggested range extends by this factor to either side


class Term(NamedTuple):
    loss: float  # the mean over batches
    gradient: float  # the root mean square of its norms


class Balance(NamedTuple):
    """The two terms before any training, the prior's at λ = 1."""

    task: Term
    prior: Term

    @property
    def equal_gradients(self) -> float:
        return self.task.gradient / self.prior.gradient

    @property
    def equal_losses(self) -> float:
        return self.task.loss / self.prior.loss

    @property
    def range(self) -> tuple[float, float]:
        """The λ values to sweep between, as powers of two: a few batches give nothing finer.

        Gradients alone mislead for untrained attention, which is nearly uniform and hardly moves.
        Its prior's gradient grows tenfold in the first steps, while the losses keep their ratio.
        """
        middle = min(self.equal_gradients, self.equal_losses)
        low, high = (middle * factor for factor in (1 / _RANGE_FACTOR, _RANGE_FACTOR))
        return 2.0 ** round(math.log2(low)), 2.0 ** round(math.log2(high))


class Scales:
    """Compares priors with the cross-entropy, on one model's first batches."""

    def __init__(
        self,
        spec: TrialSpec,
        dataset: Dataset,
        device: torch.device,
        pretrained: Pretrained | None,
        batches: int,
    ) -> None:
        task = replace(spec, penalties={})
        self._trainer = Trainer(task, dataset, device, pretrained, fast_paths=False)
        self._epoch = self._trainer.batches(np.random.default_rng(spec.seed))
        self._count = batches

    def balance(self, prior: PriorSettings) -> Balance:
        """Measure both terms. Batches with no rationale are skipped, and count as 0."""
        trainer = self._trainer
        objective = Objective(trainer.model, trainer.train_rows, {"prior": prior})
        annotated = list(prior.targets(trainer.train_rows).by_row)
        batches = [(np.intersect1d(each, annotated), len(each)) for each in self._epoch]
        batches = [(rows, size) for rows, size in batches if len(rows)]
        # Only a batch's annotated rows are run, so their mean is scaled to one over the batch.
        terms = [
            np.multiply(self._term(objective, rows, "prior"), len(rows) / size)
            for rows, size in batches[: self._count]
        ]
        return Balance(self._task, _over_batches(terms, len(batches) / len(self._epoch)))

    @cached_property
    def _task(self) -> Term:
        batches, objective = self._epoch[: self._count], self._trainer.objective
        return _over_batches([self._term(objective, each, "loss") for each in batches])

    def _term(self, objective: Objective, rows: Indices, name: str) -> Term:
        model = objective.model.train()
        seed_generators(int(rows[0]), model.device)
        losses = model.within_memory(lambda: objective.backward(objective.pieces(rows), name))
        gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients).item()
        model.zero_grad()
        return Term(losses[name].item(), norm)


def _over_batches(terms: ArrayLike, share: float = 1) -> Term:
    """Average some batches' terms, which stand for a `share` of all. The others are 0."""
    losses, norms = np.transpose(terms)
    return Term(float(share * losses.mean()), math.sqrt(share * np.square(norms).mean()))
