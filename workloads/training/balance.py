"""Find the λ at which the prior's gradient is as large as the cross-entropy's."""

import math
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from workloads.hardware.devices import seed_generators
from workloads.models.base import Pretrained
from workloads.penalties.prior import PriorSettings
from workloads.text.examples import Dataset, Indices
from workloads.training.loop import Trainer
from workloads.training.objective import Objective
from workloads.training.spec import TrialSpec

_RANGE_FACTOR = 10  # the suggested range extends by this factor to either side


class Balance(NamedTuple):
    """Gradient norms before any training, as root mean squares over batches."""

    task: float
    prior: float  # at λ = 1

    @property
    def weight(self) -> float:
        return self.task / self.prior

    @property
    def range(self) -> tuple[float, float]:
        """The λ values to sweep between, as powers of two: a few batches give nothing finer."""
        low, high = (self.weight * factor for factor in (1 / _RANGE_FACTOR, _RANGE_FACTOR))
        return 2.0 ** round(math.log2(low)), 2.0 ** round(math.log2(high))


class GradientNorms:
    """Compares priors' gradient norms with the cross-entropy's, on one model's first batches."""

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
        """Measure both norms. Batches with no rationale are skipped, and count as 0."""
        trainer = self._trainer
        objective = Objective(trainer.model, trainer.train_rows, {"prior": prior})
        annotated = list(prior.targets(trainer.train_rows).by_row)
        having = [(np.intersect1d(each, annotated), len(each)) for each in self._epoch]
        having = [(rows, size) for rows, size in having if len(rows)]
        squares = (
            (self._norm(objective, rows, "prior") * len(rows) / size) ** 2
            for rows, size in having[: self._count]
        )
        return Balance(self._task, math.sqrt(fmean(squares) * len(having) / len(self._epoch)))

    @cached_property
    def _task(self) -> float:
        batches, objective = self._epoch[: self._count], self._trainer.objective
        return math.sqrt(fmean(self._norm(objective, each, "loss") ** 2 for each in batches))

    def _norm(self, objective: Objective, rows: Indices, term: str) -> float:
        model = objective.model.train()
        seed_generators(int(rows[0]), model.device)
        model.within_memory(lambda: objective.backward(objective.pieces(rows), term))
        gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients).item()
        model.zero_grad()
        return norm
