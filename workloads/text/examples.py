"""The one example type of every data set, and splits of them held as Arrow tables."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from workloads.cache import Cache

Indices = NDArray[np.int64]

_CHUNK_ROWS = 8192
_SPAN = pa.struct({"start": pa.int32(), "end": pa.int32(), "score": pa.float64()})
_OPTIONAL = {  # null stands for the default, and tables of the first release lack them
    "marks_topic": pa.bool_(),
    "annotations": pa.list_(pa.list_(_SPAN)),
    "by_majority": pa.bool_(),
}
_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "text": pa.large_string(),
        "label": pa.string(),
        "topic": pa.string(),
        "rationale": pa.list_(_SPAN),
        "tags": pa.list_(pa.string()),
        "candidates": pa.list_(pa.string()),
    }
    | _OPTIONAL
)

LEAK = "A leak between splits"
PARTIAL = "this is a partial copy"
APPROXIMATE = "results are approximate"
LIMITING = (LEAK, PARTIAL, APPROXIMATE)
"""A note that contains one of these phrases is a caveat, which verdicts and tables repeat."""


def without(phenomenon: str) -> str:
    """Return the tag of an example that is known not to show the phenomenon."""
    return f"not_{phenomenon}"


class Span(NamedTuple):
    """A half-open range of a passage's code points, and how much it matters to the label."""

    start: int
    end: int
    score: float = 1.0


Rationale = tuple[Span, ...]


class Example(NamedTuple):
    id: str
    text: str
    label: str
    topic: str | None = None  # any second text: a topic, a question, a hypothesis
    rationale: Rationale | None = None  # empty if annotated with nothing marked
    tags: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()  # the only labels that it could have; empty if any
    marks_topic: bool = False  # whether its data's rationales cover topics too
    annotations: tuple[Rationale, ...] = ()  # each person's own marks, if several marked it
    by_majority: bool = False  # whether its rationale keeps only what most of them marked

    @property
    def passage(self) -> str:
        """What rationales and explanations cover: the text, and on a new line any marked topic."""
        return f"{self.text}\n{self.topic}" if self.marks_topic and self.topic else self.text

    @property
    def topic_apart(self) -> str | None:
        """The topic, unless the passage has it."""
        return None if self.marks_topic else self.topic


def in_passage(text: str, of_text: Iterable[Span], of_topic: Iterable[Span]) -> Rationale:
    """Join the spans of a text and of its topic, each counted from its own start."""
    return *of_text, *_shifted(of_topic, len(text) + 1)


def by_part(text: str, rationale: Rationale) -> tuple[Rationale, Rationale]:
    """Undo `in_passage`."""
    of_topic = (span for span in rationale if span.start > len(text))
    of_text = tuple(span for span in rationale if span.start <= len(text))
    return of_text, _shifted(of_topic, -len(text) - 1)


def _shifted(spans: Iterable[Span], by: int) -> Rationale:
    return tuple(Span(start + by, end + by, score) for start, end, score in spans)


def _as_rationale(spans: list[dict[str, Any]]) -> Rationale:
    return tuple(Span(**span) for span in spans)


@dataclass(frozen=True)
class Split:
    """Examples in order, stored by column so that a large split stays small in memory."""

    table: pa.Table
    stored_as: str | None = None  # its digest, if that is known already
    cache: Cache | None = field(default=None, compare=False)  # for tables derived from this split

    def __post_init__(self) -> None:
        for name, type_ in _OPTIONAL.items():
            if name not in self.table.column_names:
                table = self.table.append_column(name, pa.nulls(len(self), type_))
                object.__setattr__(self, "table", table)

    @classmethod
    def of(cls, examples: Iterable[Example]) -> Self:
        remaining = iter(examples)
        chunks = []
        while chunk := list(islice(remaining, _CHUNK_ROWS)):
            chunks.append(pa.record_batch(list(zip(*chunk, strict=True)), schema=_SCHEMA))
        return cls(pa.Table.from_batches(chunks, _SCHEMA))

    def __len__(self) -> int:
        return self.table.num_rows

    def __iter__(self) -> Iterator[Example]:
        for chunk in self.table.to_batches(_CHUNK_ROWS):
            rows = zip(*(column.to_pylist() for column in chunk.columns), strict=True)
            for id_, text, label, topic, spans, tags, candidates, *optional in rows:
                marks_topic, annotations, by_majority = optional
                yield Example(
                    id_,
                    text,
                    label,
                    topic,
                    None if spans is None else _as_rationale(spans),
                    tuple(tags),
                    tuple(candidates),
                    bool(marks_topic),
                    tuple(map(_as_rationale, annotations or ())),
                    bool(by_majority),
                )

    def once(self, identity: object, make: Callable[[], pa.Table]) -> pa.Table:
        """Return a table derived from these examples, cached so that other trials can reuse it."""
        return make() if self.cache is None else self.cache.table([self.digest, identity], make)

    def column(self, name: str) -> list[str]:
        return self.table[name].to_pylist()

    def with_column(self, name: str, values: pa.Array) -> Self:
        place = _SCHEMA.get_field_index(name)
        column = values.cast(_SCHEMA.field(name).type)
        return type(self)(self.table.set_column(place, _SCHEMA.field(name), column))

    def take(self, indices: Indices | Sequence[int]) -> Self:
        indices = np.asarray(indices, dtype=np.int64)
        if (np.diff(indices) <= 0).any():  # rows are reordered or repeated
            return type(self)(self.table.take(indices))
        if len(indices) == len(self):
            return self
        chosen = np.zeros(len(self), np.bool_)
        chosen[indices] = True
        return type(self)(self.table.filter(chosen))  # unlike take, this copies only those rows

    def sample(self, size: int | None, seed: int) -> Self:
        """Sample at most `size` examples, in order. With the same seed, samples are nested."""
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:size]))

    def by_tag(self) -> dict[str, Indices]:
        rows = defaultdict(list)
        for row, tags in enumerate(self.table["tags"].to_pylist()):
            for tag in tags:
                rows[tag].append(row)
        return {tag: np.array(rows[tag]) for tag in sorted(rows)}

    @property
    def paired(self) -> bool:
        """Whether examples have a second text."""
        return self.table["topic"].null_count < len(self)

    @property
    def marks_topics(self) -> bool:
        """Whether rationales and explanations cover the second text too."""
        return bool(pc.any(self.table["marks_topic"]).as_py())

    def marking_topics(self, marked: bool = True) -> Self:
        return self.with_column("marks_topic", pa.repeat(marked, len(self)))

    @cached_property
    def unannotated(self) -> Self:
        """The same rows with no rationales."""
        return self.with_column("rationale", pa.nulls(len(self)))

    @cached_property
    def classes(self) -> int:
        """How many labels occur."""
        return len(self.table["label"].unique())

    @cached_property
    def fewest_classes(self) -> int:
        """The smallest number of labels in the whole split or in the rows of any one tag."""
        labels = self.table["label"]
        return min([self.classes, *(len(labels.take(r).unique()) for r in self.by_tag().values())])

    @cached_property
    def annotated(self) -> Indices:
        """The indices of the examples that have a rationale."""
        return np.flatnonzero(self.table["rationale"].is_valid().to_numpy())

    @cached_property
    def digest(self) -> str:
        """A hash of the examples alone, whichever file or layout they were read from."""
        if self.stored_as:
            return self.stored_as
        digest, defaults = hashlib.sha256(), Example._field_defaults
        for example in self:
            # Fields at their defaults are left out, so that adding one changes no digest.
            fields = example._asdict().items()
            given = {name: value for name, value in fields if value != defaults.get(name)}
            digest.update(json.dumps(given).encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class Dataset:
    labels: tuple[str, ...]
    train: Split
    dev: Split
    test: Split
    notes: tuple[str, ...] = ()
    """Notes and warnings that a user should read before trusting results on this data."""
    held_out: Split | None = None
    """Annotated rows taken out of training, to judge attributions without the test set."""
    planted: Split | None = None
    """The test rows with a shortcut planted in each. Their rationales say where it is."""

    @classmethod
    def for_testing(cls, labels: tuple[str, ...], rows: Split, notes: tuple[str, ...] = ()) -> Self:
        """Wrap the rows of a model that is not trained. Methods that draw examples draw these."""
        return cls(labels, rows, rows, rows, notes)

    @property
    def paired(self) -> bool:
        return self.train.paired

    @property
    def single_binary(self) -> bool:
        return len(self.labels) == 2 and not self.paired

    @property
    def splits(self) -> dict[str, Split]:
        splits = {"train": self.train, "dev": self.dev, "test": self.test}
        others = {"held_out": self.held_out, "planted": self.planted}
        return splits | {name: each for name, each in others.items() if each}

    @property
    def dev_rationales(self) -> Split:
        return self.held_out or self.dev.take(self.dev.annotated)

    def changed(self, change: Callable[[Split], Split]) -> Self:
        """Apply a function to every split."""
        splits: dict[str, Any] = {name: change(each) for name, each in self.splits.items()}
        return replace(self, **splits)
