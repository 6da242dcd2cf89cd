"""What a named data set provides."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from workloads.datasets.download import RemoteFile
from workloads.errors import InputError, brief, unknown
from workloads.text.examples import Dataset, Example, Split
from workloads.text.words import count_words


class Subset(NamedTuple):
    train: Split
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    credit: str
    read: Callable[[Path], Dataset]
    files: tuple[RemoteFile, ...] = ()
    shared_folder: str | None = None  # if its folder does not have its own name
    sizes: tuple[int, int, int] = (0, 0, 0)  # of the splits in the paper, to tell a partial copy by
    published_subset: Callable[[Path, float], Subset | None] = lambda _folder, _fraction: None
    """The publisher's own reduced training set for a fraction, if there is one in the folder."""


Located = tuple[str, Example]
"""An example, after the place to name in a message about it."""


@dataclass
class Sieve:
    """Passes the rows of a publisher's file that have the lengths that the paper kept."""

    shortest: int = 0
    longest: int | None = None
    count: Callable[[str], int] = count_words
    seen: int = 0
    misfits: int = 0
    empty: list[str] = field(default_factory=list)

    def split(self, rows: Iterable[Located], source: object) -> Split:
        split = Split.of(self._passing(rows))
        if not len(split):
            raise InputError(f"{source}: there are no rows{self._span and f' of {self._span}'}")
        return split

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.misfits:
            notes.append(f"{self.misfits:,} rows are left out for not having {self._span}.")
        if self.empty:
            others = f", as are {len(self.empty) - 1:,} more like it" if self.empty[1:] else ""
            notes.append(f"Warning: {self.empty[0]} has an empty text, and is left out{others}.")
        return tuple(notes)

    @property
    def _span(self) -> str:
        if self.longest:
            return f"{max(self.shortest, 1)} to {self.longest:,} words"
        return f"{self.shortest} words or more" if self.shortest else ""

    def _passing(self, rows: Iterable[Located]) -> Iterator[Example]:
        for where, example in rows:
            self.seen += 1
            if not example.text.strip() or (
                example.topic is not None and not example.topic.strip()
            ):
                self.empty.append(where)
            elif self._fits(example.text):
                yield example
            else:
                self.misfits += 1

    def _fits(self, text: str) -> bool:
        if not (self.shortest or self.longest):
            return True
        words = self.count(text)
        return self.shortest <= words <= (self.longest or words)


def labels_of(train: Split, source: object) -> tuple[str, ...]:
    labels = tuple(sorted(pc.unique(train.table["label"]).to_pylist()))
    if len(labels) < 2:
        raise InputError(
            f"{source}: every training row has the label {brief(labels[0])}; two are needed"
        )
    return labels


def known_labels(rows: Iterable[Located], labels: Sequence[str]) -> Iterator[Located]:
    known = frozenset(labels)
    for where, example in rows:
        if example.label not in known:
            problem = unknown("label", example.label, labels)
            raise InputError(f"{where}: the training rows have no such label: {problem}")
        yield where, example


def read_published_splits(
    sieve: Sieve,
    rows: Callable[[str], Iterable[Located]],
    source: Callable[[str], object],
    labels_in: Callable[[Split, object], tuple[str, ...]] = labels_of,
) -> Dataset:
    """For a publisher who has a file for each split. `rows` and `source` take the split's name."""
    train = sieve.split(rows("train"), source("train"))
    labels = labels_in(train, source("train"))
    dev, test = (
        sieve.split(known_labels(rows(name), labels), source(name)) for name in ("dev", "test")
    )
    return Dataset(labels, train, dev, test, sieve.notes)


def hold_out(
    split: Split,
    share: float,
    source: object,
    *,
    groups: Sequence[str] | None = None,
    stratified: bool = False,
) -> tuple[Split, Split]:
    """The rest, and a share of the rows or of their groups, which is at least one.

    A hash of its name decides a row's side, so the split is the same on any machine, for ever.
    """
    names = groups or split.column("id")
    draws = np.array([hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names])
    strata = np.array(split.column("label")) if stratified else np.zeros(len(split))
    held = np.zeros(len(split), np.bool_)
    for stratum in np.unique(strata):
        distinct = np.unique(draws[strata == stratum])
        if len(distinct) < 2:
            raise InputError(f"{source}: there are too few rows to hold some out")
        count = min(max(round(share * len(distinct)), 1), len(distinct) - 1)
        held |= (strata == stratum) & (draws < distinct[count])
    return split.take(np.flatnonzero(~held)), split.take(np.flatnonzero(held))
