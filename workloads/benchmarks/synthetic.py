"""Made-up sentiment data with a real data set's lengths and vocabulary size."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

from workloads.examples import Dataset, Example, Split
from workloads.models.base import Pretrained
from workloads.spec import TrialSpec
from workloads.training import Trainer


class Shape(NamedTuple):
    name: str
    vocabulary: int
    deciles: tuple[int, ...]  # of the training texts' lengths in words, from least to most


SST = Shape("sst", 13_700, (6, 9, 11, 13, 16, 18, 20, 23, 26, 30, 48))


def made_up(shape: Shape, size: int) -> Split:
    """Words follow Zipf's law, so that an epoch updates the embeddings as unevenly as text does."""
    rng = np.random.default_rng(size)
    lengths = np.interp((np.arange(size) + 0.5) / size, np.linspace(0, 1, 11), shape.deciles)
    ranks = (shape.vocabulary ** rng.random(round(length)) for length in rng.permutation(lengths))
    texts = (" ".join(f"w{int(rank)}" for rank in each) for each in ranks)
    return Split.of(Example(str(n), text, "ab"[n % 2]) for n, text in enumerate(texts))


def lstm_trainer(
    shape: Shape, variant: str, dataset: Dataset, device: torch.device, **model: object
) -> Trainer:
    """With the paper's settings for the data set, and random embeddings."""
    settings = {"kind": "lstm", "variant": variant, "vectors": None, **model}
    config = {"data.name": shape.name, **{f"model.{k}": v for k, v in settings.items()}}
    words = pa.table({"word": [f"w{rank}" for rank in range(shape.vocabulary)]})
    return Trainer(TrialSpec.from_config(config), dataset, device, Pretrained("", table=words))
