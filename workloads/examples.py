"""The one example type of every data set, and splits of them held as Arrow tables."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Indices = NDArray[np.int64]

ZERO_SHOT = "zero_shot"
FEW_SHOT = "few_shot"

_CHUNK_ROWS = 8192
_SPAN = pa.struct({"start": pa.int32(), "end": pa.int32(), "score": pa.float64()})
_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "text": pa.string(),
        "label": pa.string(),
        "topic": pa.string(),
        "rationale": pa.list_(_SPAN),
        "tags": pa.list_(pa.string()),
    }
)


class Span(NamedTuple):
    """A half-open range of a text's code points, and how much it matters to the label."""

    start: int
    end: int
    score: float = 1.0


class Example(NamedTuple):
    id: str
    text: str
    label: str
    topic: str | None = None
    rationale: tuple[Span, ...] | None = None  # empty if annotated with nothing marked
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Split:
    """Examples in order, stored by column so that a large split stays small in memory."""

    table: pa.Table

    @classmethod
    def of(cls, examples: Iterable[Example]) -> Self:
        remaining = iter(examples)
        chunks = []
        while chunk := [example._asdict() for example in islice(remaining, _CHUNK_ROWS)]:
            chunks.append(pa.RecordBatch.from_pylist(chunk, _SCHEMA))
        return cls(pa.Table.from_batches(chunks, _SCHEMA))

    def __len__(self) -> int:
        return self.table.num_rows

    def __iter__(self) -> Iterator[Example]:
        for chunk in self.table.to_batches(_CHUNK_ROWS):
            for row in chunk.to_pylist():
                if row["rationale"] is not None:
                    row["rationale"] = tuple(Span(**span) for span in row["rationale"])
                yield Example(**row | {"tags": tuple(row["tags"])})

    def column(self, name: str) -> list[str]:
        return self.table[name].to_pylist()

    def take(self, indices: Indices | Sequence[int]) -> Self:
        return type(self)(self.table.take(np.asarray(indices, dtype=np.int64)))

    def sample(self, size: int | None, seed: int) -> Self:
        """At most `size` examples in their own order. A smaller sample lies inside a larger."""
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:size]))

    def tagged(self, tag: str) -> Indices:
        return np.flatnonzero([tag in tags for tags in self.table["tags"].to_pylist()])

    @cached_property
    def annotated(self) -> Indices:
        """Which examples have a rationale."""
        return np.flatnonzero(self.table["rationale"].is_valid().to_numpy())

    @cached_property
    def digest(self) -> str:
        """Names the content alone, whichever file or layout it was read from."""
        digest = hashlib.sha256()
        for example in self:
            digest.update(json.dumps(example).encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class Dataset:
    labels: tuple[str, ...]
    train: Split
    dev: Split
    test: Split
    notes: tuple[str, ...] = ()
    """What a user should know before trusting results on this data."""

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "dev": self.dev, "test": self.test}
