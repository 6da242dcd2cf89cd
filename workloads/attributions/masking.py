"""Methods that mask some of an example's tokens and watch the predicted class's probability."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from workloads.attributions.base import Method, generators
from workloads.models.base import Classifier
from workloads.text.batching import Batch, Part

_TYPICAL_TOKENS = 60  # in an example, for estimating the work
_KERNEL_WIDTH = 0.25  # in cosine distance; LIME's own for text


class MaskingMethod(Method):
    costly = True
    is_signed = True

    @abstractmethod
    def effects(self, model: Classifier, batch: Batch) -> list[NDArray[np.float64]]:
        """Return, for each example, what each of its ordinary tokens adds to the probability."""

    def signed_scores(self, model: Classifier, batch: Batch) -> Tensor:
        ordinary = batch.parts != Part.SPECIAL
        values = torch.from_numpy(np.concatenate(self.effects(model, batch)))
        values = values.to(ordinary.device, torch.float32)
        return values.new_zeros(len(ordinary)).masked_scatter(ordinary, values)

    def scores(self, model: Classifier, batch: Batch) -> Tensor:
        return self.signed_scores(model, batch).abs()


class Occlusion(MaskingMethod):
    """How far the predicted class's probability moves when this token alone is masked."""

    name = "occlusion"
    label = "occlusion"
    passes: ClassVar[int] = _TYPICAL_TOKENS

    def effects(self, model: Classifier, batch: Batch) -> list[NDArray[np.float64]]:
        effects = []
        for example, count in enumerate(_ordinary_counts(batch)):
            hidden = np.eye(count + 1, count, -1, dtype=np.bool_)  # nothing, then each token
            probabilities = _probabilities(model, batch, example, hidden)
            effects.append(probabilities[0] - probabilities[1:])
        return effects


class SamplingMethod(MaskingMethod):
    """A method that estimates each example's effects from masks drawn at random."""

    seed: int = 0

    def effects(self, model: Classifier, batch: Batch) -> list[NDArray[np.float64]]:
        each = enumerate(zip(_ordinary_counts(batch), generators(batch, self.seed), strict=True))
        return [
            self.estimate(model, batch, example, count, rng) if count else np.zeros(0)
            for example, (count, rng) in each
        ]

    @abstractmethod
    def estimate(
        self, model: Classifier, batch: Batch, example: int, count: int, rng: np.random.Generator
    ) -> NDArray[np.float64]:
        """Return the effects of one example's `count` ordinary tokens."""


class Shapley(SamplingMethod):
    """What unmasking a token adds to the probability, over random orders and their reverses."""

    name = "shapley"
    label = abbreviation = "Shapley"
    set_by_caller = ("shapley_orders", "seed")

    shapley_orders: int = 24

    @property
    def passes(self) -> int:
        return self.shapley_orders * _TYPICAL_TOKENS

    def estimate(
        self, model: Classifier, batch: Batch, example: int, count: int, rng: np.random.Generator
    ) -> NDArray[np.float64]:
        drawn = np.array([rng.permutation(count) for _ in range((self.shapley_orders + 1) // 2)])
        # The step at which each token is masked, [orders, tokens].
        turns = np.concatenate([drawn, count - 1 - drawn])[: self.shapley_orders]
        hidden = turns[:, None, :] < np.arange(count + 1)[:, None]  # [orders, steps, tokens]
        # Sorting also puts the mask that hides nothing first, as `_probabilities` needs.
        masks, places = np.unique(np.concatenate(hidden), axis=0, return_inverse=True)
        along = _probabilities(model, batch, example, masks)[places].reshape(len(turns), -1)
        falls = -np.diff(along)  # [orders, steps]
        return np.take_along_axis(falls, turns, 1).mean(0)


class Lime(SamplingMethod):
    """A token's weight in a ridge regression of the probability on which tokens are unmasked."""

    name = "lime"
    label = abbreviation = "LIME"
    set_by_caller = ("lime_samples", "seed")

    lime_samples: int = 500

    @property
    def passes(self) -> int:
        return self.lime_samples

    def estimate(
        self, model: Classifier, batch: Batch, example: int, count: int, rng: np.random.Generator
    ) -> NDArray[np.float64]:
        from sklearn.linear_model import Ridge

        how_many = rng.integers(1, count, (self.lime_samples, 1), endpoint=True)
        hidden = rng.permuted(np.arange(count) < how_many, axis=1)
        hidden[0] = False
        distances = 1 - np.sqrt(1 - hidden.mean(1))  # cosine, from the whole text
        closeness = np.exp(-((distances / _KERNEL_WIDTH) ** 2) / 2)
        probabilities = _probabilities(model, batch, example, hidden)
        changes = probabilities - probabilities[0]  # so that a constant gives exactly 0
        return Ridge().fit(1.0 - hidden, changes, sample_weight=closeness).coef_


def _probabilities(
    model: Classifier, batch: Batch, example: int, hidden: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Return the probability, under each mask, of the class predicted under the first."""
    probabilities = under_masks(model, batch, example, hidden)
    return probabilities[:, probabilities[0].argmax()]


@torch.no_grad()
def under_masks(
    model: Classifier, batch: Batch, example: int, hidden: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Return an example's class probabilities. `hidden` is [masks, its ordinary tokens]."""
    at_once = max(1, model.tokens_at_once // batch.lengths[example])
    logits = []
    for masks in torch.from_numpy(hidden).to(model.device).split(at_once):
        copies = batch.take(np.full(len(masks), example))
        ordinary = copies.parts != Part.SPECIAL
        masked = model.masked(copies, ordinary.masked_scatter(ordinary, masks))
        logits.append(model.logits(masked))
    return torch.cat(logits).double().softmax(1).cpu().numpy()  # single precision would saturate


def _ordinary_counts(batch: Batch) -> list[int]:
    return batch.sum_by_example((batch.parts != Part.SPECIAL).long()).tolist()
