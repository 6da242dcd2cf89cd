"""The Stanford Natural Language Inference corpus has pairs of a premise and a hypothesis.

The premise is the text. Pairs with no gold label are left out.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from workloads.datasets.archives import open_member
from workloads.datasets.download import RemoteFile
from workloads.datasets.source import Located, RowFilter, Source, read_published_splits
from workloads.text.examples import Dataset, Example

_FIELDS = ("sentence1", "gold_label", "sentence2")
_NO_CONSENSUS = "-"


def _read(folder: Path) -> Dataset:
    return read_published_splits(
        RowFilter(), partial(_pairs, folder), lambda split: folder / _name(split)
    )


def _pairs(folder: Path, split: str) -> Iterator[Located]:
    with open_member(folder, _name(split)) as lines:
        for number, line in enumerate(lines.filled(), start=1):
            try:
                record = {key.strip().lower(): value for key, value in json.loads(line).items()}
            except (ValueError, RecursionError, AttributeError):
                problem = "this is not a whole JSON object; JSON Lines has one on each line"
                raise lines.error(problem) from None
            for name in _FIELDS:
                if not isinstance(record.get(name), str):
                    raise lines.error(f"'{name}' is missing, or is not text")
            premise, label, hypothesis = (record[name] for name in _FIELDS)
            if label != _NO_CONSENSUS:
                yield lines.where, Example(f"{split}-{number}", premise, label, hypothesis)


def _name(split: str) -> str:
    return f"snli_1.0_{split}.jsonl"


SOURCE = Source(
    "snli",
    "SNLI",
    credit="Bowman et al. 2015",
    read=_read,
    files=(
        RemoteFile(
            "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
            sha256="afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
            holds=_name("train"),
        ),
    ),
    sizes=(549_367, 9_842, 9_824),
)
