"""Right for the right reasons (Ross, Hughes and Doshi-Velez 2017).

The prediction should not be sensitive to the words that people left out of their rationale.
The penalty is the squared gradient of the classes' summed log-probabilities on those words.
"""

import torch

import xstance


@xstance.penalty
def rrr(view):
    total = view.logits.log_softmax(1).sum()
    (gradient,) = torch.autograd.grad(total, view.embeddings, create_graph=True)
    irrelevant = view.mask & (view.rationale == 0) & view.annotated[:, None]
    return (gradient.square().sum(2) * irrelevant).sum(1)
