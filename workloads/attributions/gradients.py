"""Methods that differentiate the logits by the word embeddings, at the input itself.

Examples never see each other, so one backward pass of a sum over the batch serves them all.
"""

import torch
from torch import Tensor

from workloads.attributions.base import Method
from workloads.batching import Batch
from workloads.examples import Split
from workloads.inference import PASSES_PER_GRADIENT
from workloads.models.base import Classifier


class GradientMethod(Method):
    hold_attention: bool = False

    @property
    def passes(self) -> int:
        return PASSES_PER_GRADIENT

    @torch.enable_grad()
    def gradient(
        self, model: Classifier, batch: Batch, at: Tensor, classes: Tensor | None = None
    ) -> Tensor:
        """Of each example's logit for its class, the predicted one by default; [T, width]."""
        at = at.detach().requires_grad_()
        logits = model(batch, embeddings=at, hold_attention=self.hold_attention).logits
        classes = logits.argmax(1) if classes is None else classes
        return torch.autograd.grad(logits.gather(1, classes.unsqueeze(1)).sum(), at)[0]


class Saliency(GradientMethod):
    """‖∇f‖, of the predicted class."""

    name = "saliency"
    label = "saliency"

    def scores(self, model: Classifier, batch: Batch, train: Split) -> Tensor:
        return self.gradient(model, batch, model.embed(batch)).norm(dim=1)


class Gradient(GradientMethod):
    """|∇f · e|, of the predicted class: what Mohankumar et al. call the gradient."""

    name = "gradient"
    label = "gradient"

    def scores(self, model: Classifier, batch: Batch, train: Split) -> Tensor:
        embeddings = model.embed(batch).detach()
        return (self.gradient(model, batch, embeddings) * embeddings).sum(1).abs()


class GradientTimesInput(GradientMethod):
    """Jayaram and Allaway's GI: the norm of ∇f ⊙ e over the embedding's width and all classes."""

    name = "gi"
    label = "gradient × input"

    @property
    def passes(self) -> int:
        return 2 * PASSES_PER_GRADIENT

    @torch.enable_grad()
    def scores(self, model: Classifier, batch: Batch, train: Split) -> Tensor:
        embeddings = model.embed(batch).detach().requires_grad_()
        logits = model(batch, embeddings=embeddings, hold_attention=self.hold_attention).logits
        if batch.candidates is not None:  # each example's candidates first; the rest are constant
            order = batch.candidates.argsort(dim=1, descending=True, stable=True)
            logits = logits.gather(1, order[:, : int(batch.candidates.sum(1).max())])
        squares = embeddings.new_zeros(len(embeddings))
        for class_total in logits.sum(0):
            (gradient,) = torch.autograd.grad(class_total, embeddings, retain_graph=True)
            squares += (gradient * embeddings.detach()).square().sum(1)
        return squares.sqrt()
