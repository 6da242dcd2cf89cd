"""Reduce a training set: sample its rows, or hold out some of its rationales."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from workloads.datasets.source import hold_out, labels_of
from workloads.errors import InputError
from workloads.text.examples import Dataset


def sample_training(dataset: Dataset, rows: int, seed: int, setting: str) -> Dataset:
    """Sample rows in the labels' proportions. With the same seed, samples are nested."""
    labels = pc.index_in(dataset.train.table["label"], pc.unique(dataset.train.table["label"]))
    labels, whole = labels.to_numpy(), len(dataset.train)
    sizes = np.bincount(labels)
    if rows > whole:
        raise InputError(f"{setting} is more than the {whole:,} training rows that there are")
    if rows < len(sizes):
        raise InputError(
            f"{setting} leaves {rows:,} of {whole:,} training rows, "
            f"too few for {len(sizes):,} labels"
        )
    shuffled = np.random.default_rng(seed).permutation(whole)
    by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
    ranks = np.arange(whole) - (np.cumsum(sizes) - sizes)[labels[by_label]]
    # Order the rows: the first of every label, then each label's others at even intervals.
    places = np.where(ranks, (ranks + 0.5) / sizes[labels[by_label]], 0)
    train = dataset.train.take(np.sort(by_label[np.argsort(places, kind="stable")[:rows]]))
    note = (
        f"{setting} is a sample drawn with data.seed {seed}: {rows:,} of {whole:,} training rows, "
        "in the labels' proportions."
    )
    return replace(dataset, train=train, notes=(*dataset.notes, note))


def sample_unannotated(dataset: Dataset, fraction: float, seed: int) -> Dataset:
    """Keep every annotated row, and sample the rest. With the same seed, samples are nested."""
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


def hold_out_rationales(dataset: Dataset, share: float) -> Dataset:
    """Hold out a share of the annotated texts, and drop all their rows from training."""
    setting = f"data.rationale_holdout {share:g}"
    annotated = dataset.train.take(dataset.train.annotated)
    texts = annotated.column("text")
    if len(set(texts)) < 2:
        raise InputError(f"{setting} needs two training texts with a rationale, or more")
    _, held_out = hold_out(annotated, share, setting, groups=texts)
    gone = pc.is_in(dataset.train.table["text"], held_out.table["text"]).to_numpy()
    train = dataset.train.take(np.flatnonzero(~gone))
    labels_of(train, setting)
    note = (
        f"{setting} holds out {len(held_out):,} of {len(annotated):,} annotated rows, and drops "
        f"{gone.sum() - len(held_out):,} unannotated rows of the same texts."
    )
    return replace(dataset, train=train, held_out=held_out, notes=(*dataset.notes, note))
