"""Control methods, whose scores ignore the model and so show what chance achieves."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from workloads.attributions.base import Method, generators
from workloads.models.base import Classifier
from workloads.text.batching import Batch


class Random(Method):
    """Random scores, which show what chance achieves."""

    name = "random"
    label = "random"
    passes: ClassVar[int] = 0
    is_control = True
    set_by_caller = ("seed",)

    seed: int = 0

    def scores(self, model: Classifier, batch: Batch) -> Tensor:
        each = zip(generators(batch, self.seed), batch.lengths, strict=True)
        draws = np.concatenate([generator.random(length) for generator, length in each])
        return torch.from_numpy(draws).to(model.device, torch.float32)


class Uniform(Method):
    """The same score for every token."""

    name = "uniform"
    label = "uniform"
    passes: ClassVar[int] = 0
    is_control = True

    def scores(self, model: Classifier, batch: Batch) -> Tensor:
        return torch.ones(len(batch.owners), device=model.device)
