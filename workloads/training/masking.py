"""Masked fine-tuning (Madsen et al. 2024), after which a masked text is no shock to a model."""

import numpy as np
import torch
from numpy.typing import NDArray

from workloads.models.base import Classifier
from workloads.text.batching import Batch, Part, Rows

_EXAMPLES_PER_DRAW = 256  # fixed, so that the draws do not depend on the device's token budget


def randomly_masked(model: Classifier, batch: Batch, share: float, seed: int) -> Batch:
    """Mask a share of the examples, each at a rate of its own from 0 to 1.

    The draws depend on which examples the batch has, so a resumed trial repeats them.
    """
    rng, size = np.random.default_rng([seed, *batch.indices]), len(batch)
    chosen = rng.permutation(size) + rng.random() < share * size  # which rounds at random
    rates = np.repeat(rng.random(size) * chosen, batch.lengths)
    hidden = torch.from_numpy(rng.random(len(rates)) < rates).to(batch.device)
    return model.masked(batch, hidden & (batch.parts != Part.SPECIAL))


def predict_masked(model: Classifier, rows: Rows, *, wholly: bool = False) -> NDArray[np.float32]:
    """Return class probabilities with every example masked: at random, or in all its tokens."""
    logits = []
    for start in range(0, len(rows), _EXAMPLES_PER_DRAW):
        indices = np.arange(start, min(start + _EXAMPLES_PER_DRAW, len(rows)))
        batch = rows.batch(indices, model.device)
        if wholly:
            masked = model.masked(batch, batch.parts != Part.SPECIAL)
        else:
            masked = randomly_masked(model, batch, share=1, seed=0)
        for piece in rows.pieces(indices, model.tokens_at_once):
            logits.append(model.eval().logits(masked.take(piece - start)))
    return torch.cat(logits).softmax(1).cpu().numpy()
