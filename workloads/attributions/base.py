"""An attribution method gives each token of a batch a score of 0 or more."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from workloads.models.base import Classifier
from workloads.settings import Settings
from workloads.text.batching import Batch, Rows
from workloads.text.examples import Split


class Method(Settings, ABC):
    """A subclass's fields are its settings. They keep their defaults unless `set_by_caller`."""

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    label: ClassVar[str]  # in figures
    abbreviation: ClassVar[str | None] = None  # in tables, if it is not the name
    version: ClassVar[int | str] = 1
    """Raise it when the same settings would give other scores."""
    family: ClassVar[str | None] = None
    """Shared by methods that move together, so that a prior on one is judged by another family."""
    is_control: ClassVar[bool] = False
    is_signed: ClassVar[bool] = False
    """Whether it tells evidence for the predicted class from evidence against it."""
    costly: ClassVar[bool] = False
    """Whether it takes so many passes that an analysis should sample its examples by default."""
    needs_training_rows: ClassVar[bool] = False
    set_by_caller: ClassVar[tuple[str, ...]] = ()
    """The fields that each analysis or prior sets for itself, as in `faithfulness.steps`."""

    @property
    @abstractmethod
    def passes(self) -> int:
        """Roughly how many forward passes an example takes."""

    def why_not_applicable(self, model: Classifier) -> str | None:
        return None

    def prepared(self, model: Classifier, train: Split) -> Self:
        """Return the method with whatever it needs from the training rows, for reuse."""
        return self

    @abstractmethod
    def scores(self, model: Classifier, batch: Batch) -> Tensor:
        """Score each token, [T], in evaluation mode and independently of other examples."""

    def signed_scores(self, model: Classifier, batch: Batch) -> Tensor:
        """Return the scores before their absolute value is taken."""
        return self.scores(model, batch)


class Differentiable(Method):
    """A method whose scores are differentiable with respect to the model's weights."""

    trains_priors: ClassVar[bool] = True

    def training_cost(self, classes: int) -> tuple[float, float]:
        """Return the forward passes and the share of a step's activations that a prior on it adds.

        Both are for one annotated example. `xstance bench priors` measures them.
        """
        return 4 * self.passes, 1

    def for_training(self, train: Rows) -> Self:
        """Return the method as a prior uses it, which may draw on all the training rows."""
        return self

    @torch.no_grad()
    def scores(self, model: Classifier, batch: Batch) -> Tensor:
        return self.attribute(model, batch)

    @abstractmethod
    def attribute(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor:
        """Return the scores, which in grad mode are differentiable by the model's weights.

        A method that explains one class takes `classes`, [B], in place of the predicted ones.
        """


def generators(batch: Batch, seed: int) -> list[np.random.Generator]:
    """Seed a generator from each example's tokens, so that its draws are the same in any batch."""
    examples = batch.split(batch.ids_and_parts()[0])
    return [np.random.default_rng(np.append(ids, seed).astype(np.uint32)) for ids in examples]
