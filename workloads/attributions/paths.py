"""Methods that average the predicted class's gradient along a path from a baseline."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from workloads.attributions.base import generators
from workloads.attributions.gradients import GradientMethod
from workloads.batching import Batch, Part, Tokens
from workloads.examples import Split
from workloads.inference import PASSES_PER_GRADIENT
from workloads.models.base import Classifier

_BACKGROUND = 256  # training examples that baselines are drawn from


class PathMethod(GradientMethod):
    costly = True

    steps: int = 50

    @property
    def passes(self) -> int:
        return 1 + self.steps * PASSES_PER_GRADIENT


class IntegratedGradients(PathMethod):
    name = "ig"
    label = "integrated gradients"

    def scores(self, model: Classifier, batch: Batch, train: Split) -> Tensor:
        return self.signed(model, batch).abs()

    @torch.no_grad()
    def signed(self, model: Classifier, batch: Batch) -> Tensor:
        """From all-zero embeddings, by Gauss-Legendre quadrature."""
        embeddings, classes = model.embed(batch), model(batch).logits.argmax(1)
        mean = torch.zeros_like(embeddings)
        for node, weight in zip(*np.polynomial.legendre.leggauss(self.steps), strict=True):
            gradient = self.gradient(model, batch, embeddings * (node + 1) / 2, classes)
            mean.add_(gradient, alpha=weight / 2)
        return (mean * embeddings).sum(1)


class ExpectedGradients(PathMethod):
    """Each step draws a training example as its baseline, and a point on the way from it."""

    name = "eg"
    label = "expected gradients"
    needs_training_rows = True

    seed: int = 0

    def scores(self, model: Classifier, batch: Batch, train: Split) -> Tensor:
        return self.signed(model, batch, train).abs()

    @torch.no_grad()
    def signed(self, model: Classifier, batch: Batch, train: Split) -> Tensor:
        background = model.tokenise(train.sample(_BACKGROUND, self.seed))
        embeddings, classes = model.embed(batch), model(batch).logits.argmax(1)
        bounds = np.cumsum(batch.lengths)[:-1]
        ids, parts = (np.split(x.cpu().numpy(), bounds) for x in (batch.token_ids, batch.parts))
        rngs = generators(batch, self.seed)
        total = embeddings.new_zeros(len(embeddings))
        for _ in range(self.steps):
            donors = [background[int(rng.integers(len(background)))] for rng in rngs]
            borrowed = np.concatenate(list(map(_borrow, ids, parts, donors)))
            baseline = model.embed(
                replace(batch, token_ids=torch.tensor(borrowed).to(model.device))
            )
            shares = embeddings.new_tensor([rng.random() for rng in rngs])[batch.owners, None]
            gradient = self.gradient(model, batch, baseline.lerp(embeddings, shares), classes)
            total += (gradient * (embeddings - baseline)).sum(1)
        return total / self.steps


def _borrow(ids: np.ndarray, parts: np.ndarray, donor: Tokens) -> np.ndarray:
    """The donor's text and topic, each cut or repeated to fit. Special tokens stay."""
    borrowed = ids.copy()
    for part in (Part.TEXT, Part.TOPIC):
        if len(offered := donor.ids[donor.parts == part]):
            borrowed[parts == part] = np.resize(offered, (parts == part).sum())
    return borrowed
