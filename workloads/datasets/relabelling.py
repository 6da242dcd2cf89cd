"""`data.labels`: rename a data set's classes, join some, or leave some out."""

import json
from dataclasses import replace

from workloads.datasets.source import labels_of
from workloads.errors import InputError, unknown
from workloads.text.examples import Dataset, Split


def relabelled(dataset: Dataset, setting: str | None) -> Dataset:
    """`setting` maps labels to new ones, or to None to leave their rows out. Others stay."""
    if not setting:
        return dataset
    new: dict[str, str | None] = {label: label for label in dataset.labels}
    spellings = {label.casefold(): label for label in dataset.labels}
    for old, label in json.loads(setting).items():
        if old.casefold() not in spellings:
            raise InputError(f"data.labels: {unknown('label', old, dataset.labels)}")
        new[spellings[old.casefold()]] = label

    def changed(split: Split) -> Split:
        kept = Split.of(
            each._replace(
                label=label, candidates=tuple(filter(None, map(new.get, each.candidates)))
            )
            for each in split
            if (label := new.get(each.label))
        )
        if not len(kept):
            raise InputError("data.labels leaves one of train, dev and test with no rows")
        return kept

    dataset = dataset.changed(changed)
    return replace(dataset, labels=labels_of(dataset.train, "data.labels"))
