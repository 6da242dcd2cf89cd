"""Scarce data: every annotated training example, and a seeded share of the rest."""

from dataclasses import replace

import numpy as np

from workloads.datasets.assembly import labels_of
from workloads.errors import InputError
from workloads.examples import Dataset


def reduce_training(dataset: Dataset, fraction: float, seed: int) -> Dataset:
    """With one seed, a smaller share lies inside a larger one."""
    annotated = dataset.train.annotated
    rest = np.setdiff1d(np.arange(len(dataset.train)), annotated)
    drawn = np.random.default_rng(seed).permutation(rest)[: round(fraction * len(rest))]
    train = dataset.train.take(np.union1d(annotated, drawn))
    if not len(train):
        raise InputError(f"data.fraction {fraction:g} leaves none of {len(rest):,} training rows")
    labels_of(train, f"data.fraction {fraction:g}")
    note = (
        f"data.fraction {fraction:g} is a sample drawn with data.seed {seed}: "
        f"all {len(annotated):,} annotated rows and {len(drawn):,} of the other {len(rest):,}."
    )
    return replace(dataset, train=train, notes=(*dataset.notes, note))
