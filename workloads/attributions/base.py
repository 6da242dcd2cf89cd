"""An attribution method gives each token of a batch a score of 0 or more."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from torch import Tensor

from workloads.batching import Batch
from workloads.examples import Split
from workloads.models.base import Classifier
from workloads.settings import Settings


class Method(Settings, ABC):
    """A subclass's fields are filled from the analysis's settings of the same names, if any."""

    name: ClassVar[str]
    label: ClassVar[str]  # in figures
    version: ClassVar[int] = 1
    """Raise it when the same settings would give other scores."""
    costly: ClassVar[bool] = False
    """Whether it takes so many passes that an analysis should sample its examples by default."""
    needs_training_rows: ClassVar[bool] = False

    @property
    @abstractmethod
    def passes(self) -> int:
        """Roughly how many forward passes an example takes."""

    @abstractmethod
    def scores(self, model: Classifier, batch: Batch, train: Split) -> Tensor:
        """[T], for a model in evaluation mode. No score depends on the batch's other examples."""


def generators(batch: Batch, seed: int) -> list[np.random.Generator]:
    """One for each example, seeded by its tokens: its draws are the same in any batch."""
    examples = np.split(batch.token_ids.cpu().numpy(), np.cumsum(batch.lengths)[:-1])
    return [np.random.default_rng(np.append(ids, seed).astype(np.uint32)) for ids in examples]
