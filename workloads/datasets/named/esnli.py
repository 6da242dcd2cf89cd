"""e-SNLI is SNLI with marked words in both sentences. The premise is the text.

A pair has one person's marks in train, and three people's in dev and test. They are the starred
words of the `marked` columns, without their punctuation. The premise of a neutral pair is never
marked.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from workloads.datasets.archives import open_member
from workloads.datasets.download import RemoteFile
from workloads.datasets.source import Located, RowFilter, Source, read_published_splits
from workloads.text.annotators import with_annotations
from workloads.text.examples import Dataset, Example, Span, in_passage

_ADDRESS = (
    "https://raw.githubusercontent.com/OanaMariaCamburu/e-SNLI/"
    "7b585a3f077fdea899780eb0473940522ae44a2e/dataset"
)
_BLOB_IDS = {
    "esnli_train_1.csv": "04b098c83c88500a68bf4979fdecd5e796898891",
    "esnli_train_2.csv": "1288666e01ecc3ec391d64f11a4d24a6591c229d",
    "esnli_dev.csv": "4ce63116003f2ca8ddbf12035cebb9d019a0cf46",
    "esnli_test.csv": "58e3400341dd20296dedb7a539aa51dcb8750fef",
}
_PAIR = ("gold_label", "sentence1", "sentence2")
_MARKED = [(f"sentence1_marked_{n}", f"sentence2_marked_{n}") for n in (1, 2, 3)]
_STARRED = re.compile(r"\*([^*]+)\*")
_WITHOUT_PUNCTUATION = re.compile(r"\w(?:.*\w)?")


def _read(folder: Path) -> Dataset:
    misfits = list[str]()
    dataset = read_published_splits(
        RowFilter(), partial(_pairs, folder, misfits), lambda split: folder / _names(split)[0]
    )
    if not misfits:
        return dataset
    note = (
        f"{len(misfits):,} people's highlights are left out, as their words are not the "
        f"sentences' ({misfits[0]} is the first)."
    )
    return replace(dataset, notes=(*dataset.notes, note))


def _pairs(folder: Path, misfits: list[str], split: str) -> Iterator[Located]:
    numbers = count(1)
    optional = [name for names in _MARKED[1:] for name in names]  # train has one person's marks
    for name in _names(split):
        with open_member(folder, name) as lines:
            for row in lines.records([*_PAIR, *_MARKED[0]], optional):
                label, premise, hypothesis = (row[column].strip() for column in _PAIR)
                people = []
                for first, second in _MARKED:
                    of_premise = _spans(premise, row.get(first, ""))
                    of_hypothesis = _spans(hypothesis, row.get(second, ""))
                    if of_premise is None or of_hypothesis is None:
                        misfits.append(lines.where)
                    else:
                        people.append(in_passage(premise, of_premise, of_hypothesis))
                id_ = f"{split}-{next(numbers)}"
                example = Example(id_, premise, label, hypothesis, marks_topic=True)
                yield lines.where, with_annotations(example, people)


def _spans(sentence: str, marked: str) -> list[Span] | None:
    """Find the words that a copy of the sentence has between stars. None if it is no copy.

    The copy's spacing differs, and its stars take in the punctuation beside a word.
    """
    if "*" not in marked:
        return []
    places = [place for place, each in enumerate(sentence) if each != "*" and not each.isspace()]
    copy = "".join(marked.split())
    if copy.replace("*", "") != "".join(sentence[place] for place in places):
        return None
    spans = []
    for starred in _STARRED.finditer(copy):
        if word := _WITHOUT_PUNCTUATION.search(copy, *starred.span(1)):
            stars = copy.count("*", 0, word.start())
            spans.append(Span(places[word.start() - stars], places[word.end() - stars - 1] + 1))
    return spans


def _names(split: str) -> list[str]:
    return [name for name in _BLOB_IDS if split in name]


SOURCE = Source(
    "esnli",
    "e-SNLI",
    credit="Camburu et al. 2018 and their crowd workers; Bowman et al. 2015",
    read=_read,
    files=tuple(
        RemoteFile(f"{_ADDRESS}/{name}", git_blob_id=blob_id, holds=name)
        for name, blob_id in _BLOB_IDS.items()
    ),
    cuts_long_texts=False,
    sizes=(549_367, 9_842, 9_824),
)
