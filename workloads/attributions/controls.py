"""Scores that know nothing of the model, to show what chance achieves."""

import numpy as np
import torch
from torch import Tensor

from workloads.attributions.base import Method, generators
from workloads.models.base import Classifier
from workloads.text.batching import Batch


class Random(Method):
    name = "random"
    label = "random"
    is_control = True
    set_by_caller = ("seed",)

    seed: int = 0

    @property
    def passes(self) -> int:
        return 0

    def scores(self, model: Classifier, batch: Batch) -> Tensor:
        each = zip(generators(batch, self.seed), batch.lengths, strict=True)
        draws = np.concatenate([generator.random(length) for generator, length in each])
        return torch.from_numpy(draws).to(model.device, torch.float32)


class Uniform(Method):
    name = "uniform"
    label = "uniform"
    is_control = True

    @property
    def passes(self) -> int:
        return 0

    def scores(self, model: Classifier, batch: Batch) -> Tensor:
        return torch.ones(len(batch.owners), device=model.device)
