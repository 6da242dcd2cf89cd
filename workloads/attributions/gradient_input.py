"""GI: gradient × input, as a norm over the embedding's width and over every class's logit."""

import torch
from torch import Tensor

from workloads.batching import Batch
from workloads.models.base import Classifier


@torch.enable_grad()
def gradient_times_input(model: Classifier, batch: Batch, _seed: int) -> Tensor:
    embeddings = model.embed(batch).detach().requires_grad_()
    logits = model(batch, embeddings=embeddings).logits
    squares = embeddings.new_zeros(len(embeddings))
    # Examples never see each other, so one backward pass for a class serves them all.
    for class_total in logits.sum(0):
        (gradient,) = torch.autograd.grad(class_total, embeddings, retain_graph=True)
        squares += (gradient * embeddings.detach()).square().sum(1)
    return squares.sqrt()
