"""Rows that repeat, contradict one another or lie on two sides of a split."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workloads.errors import brief
from workloads.examples import Indices, Split

_NAMED = 3


def signatures(column: pa.ChunkedArray, seed: int = 0) -> Indices:
    """A number for each text, the same whatever its letter case and spacing, on any machine."""
    salt, digests = seed.to_bytes(4), bytearray()
    for chunk in column.chunks:
        for text in chunk.to_pylist():
            plain = " ".join((text or "").casefold().split()).encode()
            digests += hashlib.blake2b(plain, digest_size=8, salt=salt).digest()
    return np.frombuffer(digests, "<i8")


def some_ids(split: Split, rows: Indices) -> str:
    ids = split.table["id"].take(rows[:_NAMED]).to_pylist()
    return f"id {', '.join(brief(id_, 40) for id_ in ids)}{', …' * (len(rows) > _NAMED)}"


@dataclass(frozen=True)
class Signed:
    split: Split
    texts: Indices
    inputs: Indices  # of a text and its topic together

    @classmethod
    def of(cls, split: Split) -> Self:
        texts = signatures(split.table["text"])
        return cls(
            split, texts, texts ^ signatures(split.table["topic"], 1) if split.paired else texts
        )

    def repeats(self) -> tuple[Indices, Indices]:
        """The rows whose input came before: with the same label too, and only with others."""
        labels = pc.dictionary_encode(self.split.table["label"]).combine_chunks().indices.to_numpy()
        duplicated = _seen_before(self.inputs + labels)
        return np.flatnonzero(duplicated), np.flatnonzero(_seen_before(self.inputs) & ~duplicated)


def leaks(splits: Mapping[str, Signed]) -> Iterator[tuple[int, str]]:
    """For each two splits that share texts: in how many of the later one's rows, and a warning."""
    for (first_name, first), (name, later) in combinations(splits.items(), 2):
        if len(rows := np.flatnonzero(np.isin(later.texts, first.texts))):
            whole = np.isin(later.inputs, first.inputs).sum()
            topics = f", {whole:,} of them with the same topic" * later.split.paired
            share, ids = f"{len(rows):,} of {len(later.split):,}", some_ids(later.split, rows)
            leak = f"{share} {name} rows have a text that is in {first_name} too{topics} ({ids})"
            yield len(rows), f"A leak between splits: {leak}."


def _seen_before(numbers: Indices) -> np.ndarray:
    seen = np.ones(len(numbers), np.bool_)
    seen[np.unique(numbers, return_index=True)[1]] = False
    return seen
