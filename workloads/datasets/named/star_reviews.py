"""Yelp and Amazon reviews are classed as one or two stars against four or five.

Yelp's are kept if they have 7 to 149 words, and Amazon's if they have 7 to 99. Titles are not read.
Dev is 7,000 of the training rows, drawn before the length limit.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from workloads.datasets.archives import DAMAGED, open_member
from workloads.datasets.download import RemoteFile
from workloads.datasets.source import Located, RowFilter, Source, hold_out, known_labels, labels_of
from workloads.errors import brief
from workloads.text.examples import Dataset, Example

_LABELS = {"1": "negative", "2": "negative", "3": None, "4": "positive", "5": "positive"}
_DEV_ROWS = 7_000  # before any is left out for its length
_LARGEST_DEV_SHARE = 0.1  # only a partial copy reaches this
_ESCAPE = re.compile(r'\\(?:[nrt"]|u(?![dD][89a-fA-F])[0-9a-fA-F]{4})')
_MIRROR = "https://s3.amazonaws.com/fast-ai-nlp"


def _read(folder: Path, *, columns: int, longest: int) -> Dataset:
    row_filter, source = RowFilter(7, longest), folder / "train.csv"
    rest = row_filter.split(_reviews(folder, "train", columns), source)
    labels = labels_of(rest, source)
    train, dev = hold_out(rest, min(_DEV_ROWS / row_filter.seen, _LARGEST_DEV_SHARE), source)
    test = row_filter.split(
        known_labels(_reviews(folder, "test", columns), labels), folder / "test.csv"
    )
    return Dataset(labels, train, dev, test, row_filter.notes)


def _reviews(folder: Path, split: str, columns: int) -> Iterator[Located]:
    """Read rows of stars, then a title (Amazon's only, and ignored), then the review."""
    with open_member(folder, f"{split}.csv") as lines:
        for number, row in enumerate(lines.cells(), start=1):
            if len(row) != columns:
                raise lines.error(f"{len(row)} cells, not {columns}; {DAMAGED}, or another set's")
            if (stars := row[0].strip()) not in _LABELS:
                raise lines.error(f"the first cell should be 1 to 5 stars, not {brief(stars)}")
            if label := _LABELS[stars]:
                text = _ESCAPE.sub(
                    lambda found: found[0].encode().decode("unicode_escape"), row[-1]
                )
                yield lines.where, Example(f"{split}-{number}", text, label)


YELP = Source(
    "yelp",
    "Yelp",
    credit="Zhang, Zhao and LeCun 2015",
    read=partial(_read, columns=2, longest=149),
    files=(
        RemoteFile(
            f"{_MIRROR}/yelp_review_full_csv.tgz",
            sha256="56006b0a17a370f1e366504b1f2c3e3754e4a3dda17d3e718a885c552869a559",
            holds="train.csv",
        ),
    ),
    sizes=(345_285, 4_790, 26_866),
)
AMAZON = Source(
    "amazon",
    "Amazon",
    credit="Zhang, Zhao and LeCun 2015; McAuley and Leskovec 2013",
    read=partial(_read, columns=3, longest=99),
    files=(RemoteFile(f"{_MIRROR}/amazon_review_full_csv.tgz", holds="train.csv"),),
    sizes=(1_528_080, 4_456, 331_774),
)
