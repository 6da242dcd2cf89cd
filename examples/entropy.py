"""Entropy-based attention regularisation (EAR; Attanasio et al. 2022).

A token that attends to few others is hardly put in context, so the model can overfit to it.
The penalty is the negative entropy of each token's attention, averaged over the tokens and summed
over the layers.
"""

import xstance


@xstance.penalty
def ear(view):
    total = 0
    for layer in range(view.layers or 1):  # an LSTM has none, and is refused
        attention = view.attention(layer).mean(1)  # over the heads: [examples, queries, keys]
        total += (attention * attention.clamp(min=1e-12).log()).sum((1, 2))
    return total / view.present.sum(1)
