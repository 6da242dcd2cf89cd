"""The control: scores that know nothing of the model."""

import numpy as np
import torch
from torch import Tensor

from workloads.batching import Batch
from workloads.models.base import Classifier


def random_scores(_model: Classifier, batch: Batch, seed: int) -> Tensor:
    # Seeding by the tokens gives an example the same scores in any batch, in any order.
    examples = batch.token_ids.cpu().split(batch.lengths)
    scores = [np.random.default_rng([seed, *ids.tolist()]).random(len(ids)) for ids in examples]
    return torch.from_numpy(np.concatenate(scores)).to(batch.token_ids.device, torch.float32)
