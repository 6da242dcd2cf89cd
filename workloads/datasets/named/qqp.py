"""Quora Question Pairs asks whether two questions mean the same.

GLUE's test labels are secret, so its dev file is the test set, and dev is 10% of train.
"""

import csv
from collections.abc import Iterator
from pathlib import Path

from workloads.datasets.archives import open_member
from workloads.datasets.download import RemoteFile
from workloads.datasets.source import Located, RowFilter, Source, hold_out, labels_of
from workloads.errors import brief
from workloads.text.examples import Dataset, Example

_LABELS = {"0": "different", "1": "duplicate"}
_COLUMNS = ("question1", "question2", "is_duplicate")


def _read(folder: Path) -> Dataset:
    row_filter, source = RowFilter(), folder / "train.tsv"
    rest = row_filter.split(_pairs(folder, "train"), source)
    labels = labels_of(rest, source)
    train, dev = hold_out(rest, 0.1, source)
    test = row_filter.split(_pairs(folder, "dev"), folder / "dev.tsv")
    return Dataset(labels, train, dev, test, row_filter.notes)


def _pairs(folder: Path, file: str) -> Iterator[Located]:
    with open_member(folder, f"{file}.tsv") as lines:
        rows = lines.records(_COLUMNS, delimiter="\t", quoting=csv.QUOTE_NONE)
        for number, row in enumerate(rows, start=1):
            first, second, code = (row[name].strip() for name in _COLUMNS)
            if code not in _LABELS:
                raise lines.error(f"'is_duplicate' should be 0 or 1, not {brief(code)}")
            yield lines.where, Example(f"{file}-{number}", first, _LABELS[code], second)


SOURCE = Source(
    "qqp",
    "QQP",
    credit="Quora 2017; GLUE (Wang et al. 2019)",
    read=_read,
    files=(
        RemoteFile(
            "https://dl.fbaipublicfiles.com/glue/data/QQP-clean.zip",
            sha256="40e7c862c04eb26ee04b67fd900e76c45c6ba8e6d8fab4f8f1f8072a1a3fbae0",
            holds="train.tsv",
        ),
    ),
    sizes=(327_460, 36_384, 40_430),
)
