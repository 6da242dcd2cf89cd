"""Methods that differentiate the logits by the word embeddings, at the input itself.

Examples never see each other, so one backward pass of a sum over the batch serves them all.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor

from workloads.attributions.base import Differentiable
from workloads.models.base import PASSES_PER_GRADIENT, Classifier
from workloads.text.batching import Batch


class GradientMethod(Differentiable):
    family = "gradient"
    set_by_caller: ClassVar[tuple[str, ...]] = ("hold_attention",)

    hold_attention: bool = False

    @property
    def passes(self) -> int:
        return PASSES_PER_GRADIENT

    def gradient(
        self, model: Classifier, batch: Batch, at: Tensor, classes: Tensor | None = None
    ) -> Tensor:
        """Return the gradient [T, width] of each example's logit, by default the predicted."""
        logits, gradient_of = self.linearised(model, batch, at)
        return gradient_of(logits.argmax(1) if classes is None else classes)

    def linearised(
        self, model: Classifier, batch: Batch, at: Tensor
    ) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return the logits at `at`, and a function from classes [B] to their gradient."""
        twice = torch.is_grad_enabled()  # a prior differentiates the gradient by the weights
        at = at if twice and at.requires_grad else at.detach().requires_grad_()
        with model.differentiating(twice=twice):
            logits = model(batch, embeddings=at, hold_attention=self.hold_attention).logits

        def gradient_of(classes: Tensor) -> Tensor:
            chosen = torch.zeros_like(logits).scatter_(1, classes.unsqueeze(1), 1)
            return torch.autograd.grad(logits, at, chosen, retain_graph=True, create_graph=twice)[0]

        return logits, gradient_of


class Saliency(GradientMethod):
    """The norm of the gradient, ‖∇f‖."""

    name = "saliency"
    label = "saliency"
    trains_priors = False

    def attribute(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor:
        return self.gradient(model, batch, model.embed(batch), classes).norm(dim=1)


class SignedGradientMethod(GradientMethod):
    is_signed = True

    @abstractmethod
    def signed(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor: ...

    def attribute(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor:
        return self.signed(model, batch, classes).abs()

    @torch.no_grad()
    def signed_scores(self, model: Classifier, batch: Batch) -> Tensor:
        return self.signed(model, batch)


class Gradient(SignedGradientMethod):
    """The dot product ∇f · e, which is what Mohankumar et al. call the gradient."""

    name = "gradient"
    label = "gradient"
    trains_priors = False

    def signed(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor:
        embeddings = model.embed(batch)
        return (self.gradient(model, batch, embeddings, classes) * embeddings).sum(1)


class GradientTimesInput(GradientMethod):
    """Jayaram and Allaway's GI, `√(Σ_c Σ_k (∂f_c/∂e_k · e_k)²)`, over classes and dimensions."""

    name = "gi"
    label = "gradient × input"
    abbreviation = "GI"

    @property
    def passes(self) -> int:
        return 2 * PASSES_PER_GRADIENT

    def training_cost(self, classes: int) -> tuple[float, float]:
        return 5 + 7 * classes, 1 + classes

    def attribute(self, model: Classifier, batch: Batch, classes: Tensor | None = None) -> Tensor:
        embeddings = model.embed(batch)
        _, gradient_of = self.linearised(model, batch, embeddings)
        # Unlike a square root of squares, a norm has a gradient at 0.
        norms = [(gradient_of(each) * embeddings).norm(dim=1) for each in _classes(model, batch)]
        return torch.stack(norms).norm(dim=0)


def _classes(model: Classifier, batch: Batch) -> Tensor:
    """List the classes that each example can have, [rounds, B]. Other logits are constant."""
    if batch.candidates is None:
        return torch.arange(len(model.labels), device=batch.device)[:, None].expand(-1, len(batch))
    order = batch.candidates.argsort(dim=1, descending=True, stable=True)
    return order[:, : batch.most_candidates].T
