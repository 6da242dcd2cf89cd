"""The sparsity of attention, by the Gini index (Hurley and Rickard 2009).

It is 0 when every token of the text gets the same attention, and nears 1 when one gets all of it.
"""

import torch

import xstance


@xstance.metric(better="higher")
def sparsity(view, *, method: str = "maw"):
    shares = view.attribution(method).sort(1, descending=True).values  # padding comes last
    ranks = torch.arange(shares.size(1), device=shares.device) + 0.5
    return 1 - 2 * (shares * ranks).sum(1) / view.mask.sum(1)
