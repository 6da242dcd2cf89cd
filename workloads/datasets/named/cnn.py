"""CNN has cloze questions about news articles, whose answer is one of the article's entities.

Its address is reported dead, so put a copy of Chen, Bolton and Manning's `cnn.tar.gz` in its
folder. That holds `train.txt`, `dev.txt` and `test.txt`.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import pyarrow.compute as pc

from workloads.datasets.archives import DAMAGED, files_holding, open_member
from workloads.datasets.source import Located, RowFilter, Source, labels_of, read_published_splits
from workloads.errors import InputError, NotDownloadedError, brief
from workloads.text.examples import Dataset, Example, Split

_ENTITY = re.compile(r"@entity\d+")
_FILES = ("train.txt", "dev.txt", "test.txt")


def _read(folder: Path) -> Dataset:
    if missing := [name for name in _FILES if not files_holding(folder, name)]:
        raise NotDownloadedError(
            f"the data set 'cnn' is no longer published, and {folder} lacks {', '.join(missing)}. "
            "Put a copy of Chen, Bolton and Manning's cnn.tar.gz there, packed or unpacked"
        )
    return read_published_splits(
        RowFilter(), partial(_questions, folder), lambda split: folder / f"{split}.txt", _entities
    )


def _entities(train: Split, source: object) -> tuple[str, ...]:
    """Return every candidate as a label, including those that are never the answer."""
    labels_of(train, source)
    entities = pc.unique(pc.list_flatten(train.table["candidates"])).to_pylist()
    return tuple(sorted(entities, key=lambda marker: (len(marker), marker)))


def _questions(folder: Path, split: str) -> Iterator[Located]:
    with open_member(folder, f"{split}.txt") as lines:
        numbered = enumerate(map(str.strip, lines), start=1)
        runs = groupby(numbered, lambda pair: bool(pair[1]))
        blocks = (list(block) for filled, block in runs if filled)
        for number, block in enumerate(blocks, start=1):
            where = f"{lines.name}, line {block[0][0]}"
            if len(block) != 3:
                raise InputError(
                    f"{where}: expected a question, an answer and an article, each on a line; "
                    f"{DAMAGED}"
                )
            question, answer, article = (line for _, line in block)
            candidates = tuple(dict.fromkeys(_ENTITY.findall(article)))
            if answer not in candidates:
                raise InputError(f"{where}: the answer {brief(answer)} is not in the article")
            example = Example(f"{split}-{number}", article, answer, question, candidates=candidates)
            yield where, example


SOURCE = Source(
    "cnn",
    "CNN",
    credit="Hermann et al. 2015",
    read=_read,
    sizes=(380_298, 3_924, 3_198),
)
