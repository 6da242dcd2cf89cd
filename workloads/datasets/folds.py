"""Cross-validation: pool a data set's splits, and deal the rows into folds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workloads.datasets import DataSettings
from workloads.datasets.files import tagged_by_shot
from workloads.datasets.files.splitting import DEV, TRAIN, draw_sides
from workloads.datasets.overlaps import text_hashes
from workloads.datasets.source import labels_of
from workloads.errors import InputError
from workloads.text.examples import Dataset, Indices, Split
from workloads.text.tags import FEW_SHOT, ZERO_SHOT


def fold_of(whole: Dataset, settings: DataSettings) -> Dataset:
    """Test on one fold, and draw dev from the others. No text is on two sides."""
    assert settings.folds
    rows, unit = _pooled(whole), settings.split_unit
    texts = text_hashes(rows.table["text"], settings.split_seed)
    groups = texts if unit == "text" else text_hashes(rows.table[unit], settings.split_seed)
    if (distinct := len(np.unique(groups))) < settings.folds + 2:
        raise InputError(
            f"data.folds is {settings.folds}, too many for {distinct} distinct {unit}s"
        )
    in_test = _dealt(groups, rows, settings.folds) + 1 == settings.fold
    rest = rows.take(np.flatnonzero(~np.isin(texts, texts[in_test])))
    try:
        sides = draw_sides(rest, settings, (settings.dev_share, 0))
    except InputError as error:
        raise InputError(f"data.folds is {settings.folds}: {error}") from None
    train, dev = (rest.take(np.flatnonzero(sides == side)) for side in (TRAIN, DEV))
    labels_of(train, f"data.folds {settings.folds}")
    test = rows.take(np.flatnonzero(in_test))
    if whole.test.by_tag().keys() & {ZERO_SHOT, FEW_SHOT}:
        dev, test = tagged_by_shot(dev, train), tagged_by_shot(test, train)
    note = (
        f"data.folds pools the {len(rows):,} rows of train, dev and test, and deals them by {unit} "
        f"into {settings.folds} folds. Each is the test set once, and dev is drawn from the others."
    )
    notes = (each for each in whole.notes if " is split by " not in each)  # no longer true
    return Dataset(whole.labels, train, dev, test, (*notes, note))


def _pooled(whole: Dataset) -> Split:
    """Join the splits. If any id repeats, every id is prefixed with its split."""
    splits = whole.splits
    rows = Split(pa.concat_tables(each.table for each in splits.values()))
    if len(pc.unique(rows.table["id"])) == len(rows):
        return rows
    ids = [f"{side}-{id_}" for side, each in splits.items() for id_ in each.column("id")]
    return rows.with_column("id", pa.array(ids))


def _dealt(groups: Indices, rows: Split, folds: int) -> Indices:
    """Deal whole groups in turn, by label and then by size, so that the folds are alike."""
    _, first, group_of, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    labels = np.unique(rows.column("label"), return_inverse=True)[1][first]
    turns = np.argsort(np.lexsort((-sizes, labels)))
    return (turns % folds)[group_of]
