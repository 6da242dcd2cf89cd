"""Find rows that repeat, that contradict one another, or that leak between splits."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workloads.errors import InputError, brief
from workloads.text.examples import LEAK, Dataset, Indices, Split

_MAX_NAMED = 3  # how many rows a warning names


def text_hashes(column: pa.ChunkedArray, seed: int = 0) -> Indices:
    """Hash each text, ignoring case and spacing. The hashes are the same on any machine."""
    salt, digests = seed.to_bytes(4), bytearray()
    for chunk in column.chunks:
        for text in chunk.to_pylist():
            plain = " ".join((text or "").casefold().split()).encode()
            digests += hashlib.blake2b(plain, digest_size=8, salt=salt).digest()
    return np.frombuffer(digests, "<i8")


def some_ids(split: Split, rows: Indices) -> str:
    ids = split.table["id"].take(rows[:_MAX_NAMED]).to_pylist()
    named = ", ".join(brief(id_, 40) for id_ in ids)
    return f"id {named}, …" if len(rows) > _MAX_NAMED else f"id {named}"


@dataclass(frozen=True)
class HashedSplit:
    """A split with a hash of each row."""

    split: Split
    texts: Indices
    inputs: Indices  # of a text and its topic together

    @classmethod
    def of(cls, split: Split) -> Self:
        texts = text_hashes(split.table["text"])
        inputs = texts ^ text_hashes(split.table["topic"], 1) if split.paired else texts
        return cls(split, texts, inputs)

    def take(self, rows: Indices) -> Self:
        return type(self)(self.split.take(rows), self.texts[rows], self.inputs[rows])

    def repeats(self) -> tuple[Indices, Indices]:
        """Return the rows that repeat an earlier input: with the same label, and with a new one."""
        labels = pc.dictionary_encode(self.split.table["label"]).combine_chunks().indices.to_numpy()
        duplicated = _seen_before(self.inputs + labels)
        return np.flatnonzero(duplicated), np.flatnonzero(_seen_before(self.inputs) & ~duplicated)


def leaks(splits: Mapping[str, HashedSplit]) -> Iterator[tuple[int, str]]:
    """For each two splits that share texts, yield the later one's count of them and a warning."""
    for (first_name, first), (name, later) in combinations(splits.items(), 2):
        if len(rows := np.flatnonzero(np.isin(later.texts, first.texts))):
            whole = np.isin(later.inputs, first.inputs).sum()
            topics = f", {whole:,} of them with the same topic" if later.split.paired else ""
            share, ids = f"{len(rows):,} of {len(later.split):,}", some_ids(later.split, rows)
            leak = f"{share} {name} rows have a text that is in {first_name} too{topics} ({ids})"
            yield len(rows), f"{LEAK}: {leak}."


def without_leaks(dataset: Dataset, *, keep: bool) -> Dataset:
    """Leave out the dev rows that are trained on, and the test rows that are in train or dev."""
    sides, notes = {name: HashedSplit.of(split) for name, split in dataset.splits.items()}, []
    if not keep:
        for name, earlier in (("dev", ["train"]), ("test", ["train", "dev"])):
            seen, where = (sides[each] for each in earlier), " or ".join(earlier)
            sides[name], note = unseen(sides[name], seen, f"{name} rows", where, "data.keep_leaked")
            notes += note
    notes += (f"Warning: {warning}" for _, warning in leaks(sides))
    dev, test = sides["dev"].split, sides["test"].split
    return replace(dataset, dev=dev, test=test, notes=(*dataset.notes, *notes))


def unseen(
    scored: HashedSplit, seen: Iterable[HashedSplit], what: str, where: str, setting: str
) -> tuple[HashedSplit, list[str]]:
    """Return the rows whose text and topic are not in `seen`, and a note if any were dropped."""
    leaked = leaked_rows(scored, seen)
    if not leaked.any():
        return scored, []
    count = f"{leaked.sum():,} of {len(leaked):,} {what} are in {where} too"
    ids = some_ids(scored.split, np.flatnonzero(leaked))
    if leaked.all():
        raise InputError(
            f"{count} ({ids}), so none is left to score. Give other rows, or set {setting}: true "
            "to score these"
        )
    note = f"Warning: {LEAK}: {count} ({ids}), and are left out; {setting}: true keeps them."
    return scored.take(np.flatnonzero(~leaked)), [note]


def leaked_rows(scored: HashedSplit, seen: Iterable[HashedSplit]) -> np.ndarray:
    return np.isin(scored.inputs, np.concatenate([each.inputs for each in seen]))


def _seen_before(numbers: Indices) -> np.ndarray:
    seen = np.ones(len(numbers), np.bool_)
    seen[np.unique(numbers, return_index=True)[1]] = False
    return seen
