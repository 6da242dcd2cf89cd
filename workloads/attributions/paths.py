"""Methods that average one class's gradient along a path from a baseline."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import PrivateAttr
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from workloads.attributions.base import generators
from workloads.attributions.gradients import SignedGradientMethod
from workloads.hardware.devices import to_device
from workloads.models.base import PASSES_PER_GRADIENT, Classifier
from workloads.text.batching import Batch, Part, Rows, Tokens
from workloads.text.examples import Split

Baseline = Literal["zero", "mask"]

_BACKGROUND = 256  # training examples that an analysis draws its baselines from


class Step(NamedTuple):
    at: Tensor  # [T, width], the embeddings at which the gradient is taken
    delta: Tensor  # [T, width], the part of input − baseline that this gradient stands for


class PathMethod(SignedGradientMethod):
    costly = True
    set_by_caller: ClassVar[tuple[str, ...]] = ("hold_attention", "steps")

    steps: int = 50

    @property
    def passes(self) -> int:
        return 1 + self.steps * PASSES_PER_GRADIENT

    def training_cost(self, classes: int) -> tuple[float, float]:
        return 12 * self.steps, 2

    @abstractmethod
    def path(self, model: Classifier, batch: Batch) -> Iterator[Step]: ...

    def signed(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor:
        classes = model(batch).logits.argmax(1) if classes is None else classes

        def term(at: Tensor, delta: Tensor) -> Tensor:
            return (self.gradient(model, batch, at, classes) * delta).sum(1)

        def recomputed(at: Tensor, delta: Tensor) -> Tensor:
            """Rebuild the graph in the backward pass, so that memory does not grow with steps."""
            return checkpoint(term, at.requires_grad_(), delta, use_reentrant=True)

        each = recomputed if torch.is_grad_enabled() and self.steps > 1 else term
        return torch.stack([each(*step) for step in self.path(model, batch)]).sum(0)


class IntegratedGradients(PathMethod):
    """The gradient integrated from a baseline to the input, by Gauss-Legendre quadrature."""

    name = "ig"
    label = "integrated gradients"
    abbreviation = "IG"
    set_by_caller = ("hold_attention", "steps", "ig_baseline")

    ig_baseline: Baseline = "zero"

    def why_not_applicable(self, model: Classifier) -> str | None:
        lacks_it = self.ig_baseline == "mask" and model.mask_id is None
        return "its baseline is mask, and a decoder has no mask token" if lacks_it else None

    def path(self, model: Classifier, batch: Batch) -> Iterator[Step]:
        embeddings, special = model.embed(batch), batch.parts == Part.SPECIAL
        if self.ig_baseline == "mask":
            baseline = model.embed(model.masked(batch, ~special))
        else:  # zero, except that a prompt stays as it is
            baseline = embeddings * (special.unsqueeze(1) & model.has_prompt)
        difference = embeddings - baseline
        nodes, weights = np.polynomial.legendre.leggauss(self.steps)  # on [−1, 1]
        for node, weight in zip(nodes, weights, strict=True):
            yield Step(baseline + difference * ((node + 1) / 2), difference * (weight / 2))


class ExpectedGradients(PathMethod):
    """Integrated gradients from random baselines.

    Each step draws one of 256 training examples, cut or repeated to fit, and a point on the way
    from it to the input. So it needs the training data, which an export does not have.
    """

    name = "eg"
    label = "expected gradients"
    abbreviation = "EG"
    set_by_caller = ("hold_attention", "steps", "seed")
    needs_training_rows = True

    seed: int = 0
    _background: Rows = PrivateAttr()

    def prepared(self, model: Classifier, train: Split) -> Self:
        return self.for_training(model.tokenise(train.sample(_BACKGROUND, self.seed)))

    def for_training(self, train: Rows) -> Self:
        method = self.model_copy()
        method._background = train
        return method

    def path(self, model: Classifier, batch: Batch) -> Iterator[Step]:
        embeddings, background = model.embed(batch), self._background
        ids, parts = map(batch.split, batch.ids_and_parts())
        rngs = generators(batch, self.seed)
        for _ in range(self.steps):
            donors = [background[int(rng.integers(len(background)))] for rng in rngs]
            borrowed = np.concatenate(list(map(_borrow, ids, parts, donors)))
            on_host = {
                "ids": torch.tensor(borrowed).long(),
                "shares": torch.tensor([rng.random() for rng in rngs], dtype=embeddings.dtype),
            }
            drawn = to_device(on_host, batch.device)
            baseline = model.embed(batch.with_ids(drawn["ids"]))
            shares = drawn["shares"][batch.owners, None]
            yield Step(baseline.lerp(embeddings, shares), (embeddings - baseline) / self.steps)


def _borrow(ids: np.ndarray, parts: np.ndarray, donor: Tokens) -> np.ndarray:
    """Substitute the donor's text and topic, cut or repeated to fit, keeping special tokens."""
    borrowed = ids.copy()
    for part in (Part.TEXT, Part.TOPIC):
        if len(offered := donor.ids[donor.parts == part]):
            borrowed[parts == part] = np.resize(offered, (parts == part).sum())
    return borrowed
