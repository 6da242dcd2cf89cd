"""Methods that mask some of an example's tokens and watch the predicted class's probability."""

from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from workloads.attributions.base import Method, generators
from workloads.models.base import Classifier
from workloads.text.batching import Batch, Part

_TYPICAL_TOKENS = 60
_KERNEL_WIDTH = 0.25  # in cosine distance; LIME's own for text


class Occlusion(Method):
    """How far the probability moves when one token is masked."""

    name = "occlusion"
    label = "occlusion"
    passes: ClassVar[int] = _TYPICAL_TOKENS
    costly = True

    def scores(self, model: Classifier, batch: Batch) -> Tensor:
        effects = []
        for example, count in enumerate(_ordinary_counts(batch)):
            hidden = np.eye(count + 1, count, -1, dtype=np.bool_)
            probabilities = _probabilities(model, batch, example, hidden)
            effects.append(probabilities[0] - probabilities[1:])
        return _as_scores(batch, effects)


class Lime(Method):
    """The weights of a ridge regression of the probability on which tokens are left."""

    name = "lime"
    label = abbreviation = "LIME"
    set_by_caller = ("lime_samples", "seed")
    costly = True

    lime_samples: int = 500
    seed: int = 0

    @property
    def passes(self) -> int:
        return self.lime_samples

    def scores(self, model: Classifier, batch: Batch) -> Tensor:
        each = enumerate(zip(_ordinary_counts(batch), generators(batch, self.seed), strict=True))
        weights = [self._weights(model, batch, example, *rest) for example, rest in each]
        return _as_scores(batch, weights)

    def _weights(
        self, model: Classifier, batch: Batch, example: int, count: int, rng: np.random.Generator
    ) -> NDArray[np.float64]:
        from sklearn.linear_model import Ridge

        if not count:
            return np.zeros(0)
        how_many = rng.integers(1, count, (self.lime_samples, 1), endpoint=True)
        hidden = rng.permuted(np.arange(count) < how_many, axis=1)
        hidden[0] = False
        distances = 1 - np.sqrt(1 - hidden.mean(1))
        closeness = np.exp(-((distances / _KERNEL_WIDTH) ** 2) / 2)
        probabilities = _probabilities(model, batch, example, hidden)
        changes = probabilities - probabilities[0]  # so that a constant gives exactly 0
        return Ridge().fit(1.0 - hidden, changes, sample_weight=closeness).coef_


@torch.no_grad()
def _probabilities(
    model: Classifier, batch: Batch, example: int, hidden: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Return the probability, under each mask, of the class predicted under the first.

    `hidden` is [masks, ordinary tokens].
    """
    at_once = max(1, model.tokens_at_once // batch.lengths[example])
    logits = []
    for masks in torch.from_numpy(hidden).to(model.device).split(at_once):
        copies = batch.take(np.full(len(masks), example))
        ordinary = copies.parts != Part.SPECIAL
        masked = model.masked(copies, ordinary.masked_scatter(ordinary, masks))
        logits.append(model.logits(masked))
    probabilities = torch.cat(logits).double().softmax(1)  # single precision would saturate
    return probabilities[:, probabilities[0].argmax()].cpu().numpy()


def _ordinary_counts(batch: Batch) -> list[int]:
    return batch.sum_by_example((batch.parts != Part.SPECIAL).long()).tolist()


def _as_scores(batch: Batch, effects: list[NDArray[np.float64]]) -> Tensor:
    ordinary = batch.parts != Part.SPECIAL
    values = torch.from_numpy(np.concatenate(effects)).to(ordinary.device, torch.float32)
    return values.new_zeros(len(ordinary)).masked_scatter(ordinary, values.abs())
