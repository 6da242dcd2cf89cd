"""Predicting, and the unit in which all work is counted: a forward pass of one example."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from workloads.batching import Rows
from workloads.models.base import Classifier

Tick = Callable[[int], None]
"""Told how many passes were just done, so that a caller can show progress."""

PASSES_PER_TRAINING_STEP = 4
PASSES_PER_GRADIENT = 2


def no_tick(_passes: int) -> None:
    pass


@torch.no_grad()
def predict(model: Classifier, rows: Rows, tick: Tick = no_tick) -> NDArray[np.float32]:
    """Class probabilities, [examples, classes]. Leaves the model in evaluation mode."""
    model.eval()
    probabilities = []
    for batch in model.batches(rows):
        probabilities.append(model(batch).logits.softmax(1))
        tick(len(batch))
    return torch.cat(probabilities).cpu().numpy()
