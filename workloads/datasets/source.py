"""`Source`, which describes a named data set, and the steps that their readers share."""

import hashlib
import math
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

OFFENSIVE = "Its texts are offensive, and reports quote some of them."


class Subset(NamedTuple):
    train: Split
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    name: str
    label: str | None  # in reports, for a published data set
    credit: str
    read: Callable[[Path], Dataset]
    files: tuple[RemoteFile, ...] = ()
    shared_folder: str | None = None  # its folder's name, if that is not the data set's
    like_vast: bool = False  # whether it defaults to the settings of the paper on VAST
    cuts_long_texts: bool = True  # by default, as the papers that used it did
    derived_rationales: bool = False  # whether they are computed, and not marked by people
    sizes: tuple[int, int, int] = (0, 0, 0)  # the paper's split sizes, to detect a partial copy
    published_subset: Callable[[Path, float], Subset | None] = lambda _folder, _fraction: None
    """Returns the publisher's reduced training set for a fraction, if the folder has one."""


@dataclass(frozen=True)
class FunctionSource:
    """A user's function that returns tables. They are read and checked as users' files are."""

    name: str
    write: Callable[[Path], dict[str, str]]
    """Writes the tables into a folder, and returns the `data` settings that name the files."""
    label = None


Located = tuple[str, Example]
"""An example's location, for messages, and the example."""


@dataclass
class RowFilter:
    """Keeps the rows of a publisher's file that are within the paper's length limits."""

    shortest: int = 0
    longest: int | None = None
    count: Callable[[str], int] = count_words
    seen: int = 0
    wrong_length: int = 0
    empty: list[str] = field(default_factory=list)

    def split(self, rows: Iterable[Located], source: object) -> Split:
        split = Split.of(self._passing(rows))
        if not len(split):
            rows_wanted = f"rows of {self._limits}" if self._limits else "rows"
            raise InputError(f"{source}: there are no {rows_wanted}")
        return split

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.wrong_length:
            notes.append(f"{self.wrong_length:,} rows are left out for not having {self._limits}.")
        if self.empty:
            others = f", as are {len(self.empty) - 1:,} more like it" if self.empty[1:] else ""
            notes.append(f"Warning: {self.empty[0]} has an empty text, and is left out{others}.")
        return tuple(notes)

    @property
    def _limits(self) -> str:
        if self.longest:
            return f"{max(self.shortest, 1)} to {self.longest:,} words"
        return f"{self.shortest} words or more" if self.shortest else ""

    def _passing(self, rows: Iterable[Located]) -> Iterator[Example]:
        limited = self.shortest or self.longest
        for where, example in rows:
            self.seen += 1
            text, topic = example.text, example.topic
            if not text.strip() or (topic is not None and not topic.strip()):
                self.empty.append(where)
            elif not limited or self.shortest <= self.count(text) <= (self.longest or math.inf):
                yield example
            else:
                self.wrong_length += 1


def labels_of(train: Split, source: object, rows: str = "training row") -> tuple[str, ...]:
    """Return the labels in sorted order, and refuse a split that has only one."""
    labels = tuple(sorted(pc.unique(train.table["label"]).to_pylist()))
    if len(labels) < 2:
        raise InputError(f"{source}: every {rows} has the label {brief(labels[0])}; two are needed")
    return labels


def known_labels(rows: Iterable[Located], labels: Sequence[str]) -> Iterator[Located]:
    """Yield the rows, and refuse one whose label is not among the training labels."""
    known = frozenset(labels)
    for where, example in rows:
        if example.label not in known:
            problem = unknown("label", example.label, labels)
            raise InputError(f"{where}: the training rows have no such label: {problem}")
        yield where, example


def read_published_splits(
    row_filter: RowFilter,
    rows: Callable[[str], Iterable[Located]],
    source: Callable[[str], object],
    labels_in: Callable[[Split, object], tuple[str, ...]] = labels_of,
) -> Dataset:
    """Read a data set that has a file for each split. `rows` and `source` take a split's name."""
    train = row_filter.split(rows("train"), source("train"))
    labels = labels_in(train, source("train"))
    dev, test = (
        row_filter.split(known_labels(rows(name), labels), source(name)) for name in ("dev", "test")
    )
    return Dataset(labels, train, dev, test, row_filter.notes)


def hold_out(
    split: Split,
    share: float,
    source: object,
    *,
    groups: Sequence[str] | None = None,
    stratified: bool = False,
) -> tuple[Split, Split]:
    """Hold out a share of the rows or of their groups, at least one. Return (rest, held out).

    Rows are chosen by a hash of their id or group, so the split is the same on any machine.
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
