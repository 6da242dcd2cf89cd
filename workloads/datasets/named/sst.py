"""The Stanford Sentiment Treebank's sentences, without the neutral ones."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from workloads.datasets.archives import DAMAGED, open_member
from workloads.datasets.download import RemoteFile
from workloads.datasets.source import Located, RowFilter, Source, read_published_splits
from workloads.text.examples import Dataset, Example

_LABELS = {"0": "negative", "1": "negative", "2": None, "3": "positive", "4": "positive"}
_LEAF = re.compile(r"\([0-4] ([^()]+)\)")
_NOT_WORDS = re.compile(r"-LRB-|-RRB-|\W")


def _read(folder: Path) -> Dataset:
    return read_published_splits(
        RowFilter(shortest=6), partial(_sentences, folder), lambda split: folder / f"{split}.txt"
    )


def _sentences(folder: Path, split: str) -> Iterator[Located]:
    with open_member(folder, f"{split}.txt") as lines:
        for number, tree in enumerate(lines.filled(), start=1):
            leaves = _LEAF.findall(tree)
            whole = tree.startswith("(") and tree.count("(") == tree.count(")")
            if not (whole and leaves and tree[1] in _LABELS):
                raise lines.error(f"this is not a whole sentiment tree; {DAMAGED}")
            if label := _LABELS[tree[1]]:
                sentence = " ".join(leaves)
                # A sentence of punctuation alone stays as it is, to be left out for its length.
                text = " ".join(_NOT_WORDS.sub(" ", sentence).split()) or sentence[0]
                yield lines.where, Example(f"{split}-{number}", text, label)


SOURCE = Source(
    "sst",
    "SST",
    credit="Socher et al. 2013",
    read=_read,
    files=(
        RemoteFile(
            "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip",
            sha256="5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",
            holds="train.txt",
        ),
    ),
    sizes=(6_355, 821, 1_725),
)
