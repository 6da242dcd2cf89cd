"""Tokenised examples, and batches of them laid end to end with no padding.

Shapes throughout the package: B examples in a batch, T tokens in all of them together.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from workloads.hardware.devices import to_device
from workloads.text.examples import Indices, Split

_TOKEN_TYPES = (np.int32, np.int8, np.int8, np.uint8, np.int32, np.int32)


class Part(IntEnum):
    SPECIAL = 0
    TEXT = 1
    TOPIC = 2


class Tokens(NamedTuple):
    """Parallel arrays with an entry for each token."""

    ids: NDArray[np.int32]
    segments: NDArray[np.int8]
    parts: NDArray[np.int8]
    pooled: NDArray[np.bool_]  # whether the classifier reads this token's state
    starts: NDArray[np.int32]  # code points within the token's own part
    ends: NDArray[np.int32]

    def select(self, where: slice | NDArray[Any]) -> "Tokens":
        return Tokens(*(column[where] for column in self))  # type: ignore[arg-type]


def token_table(tokenised: Iterable[Tokens]) -> pa.Table:
    """Return a table with a row for each example. Each column is one block of memory."""
    blocks, lengths = [bytearray() for _ in Tokens._fields], [0]
    for tokens in tokenised:
        lengths.append(len(tokens.ids))
        for block, values, type_ in zip(blocks, tokens, _TOKEN_TYPES, strict=True):
            block += np.asarray(values, type_).data
    offsets = np.cumsum(lengths)
    columns = (
        pa.LargeListArray.from_arrays(offsets, np.frombuffer(block, type_))
        for block, type_ in zip(blocks, _TOKEN_TYPES, strict=True)
    )
    return pa.table(dict(zip(Tokens._fields, columns, strict=True)))


@dataclass(frozen=True)
class Batch:
    indices: Indices  # [B], into the rows that the batch was cut from
    lengths: list[int]  # [B], on the host, so that splitting never waits for a GPU
    text_lengths: list[int]  # [B]
    labels: Tensor  # [B]
    candidates: Tensor | None  # [B, classes], if some examples cannot have every label
    token_ids: Tensor  # [T]
    segments: Tensor  # [T]
    parts: Tensor  # [T]
    pooled: Tensor  # [T]
    in_passage: Tensor  # [T], whether rationales and explanations cover the token
    owners: Tensor  # [T], the example that each token belongs to
    positions: Tensor  # [T], from 0 in each example
    features: Tensor | None = None  # [B, width], from a frozen encoder; None once tokens change
    embeddings: Tensor | None = None  # [T, width], in place of the tokens' own
    host_tokens: tuple[NDArray[Any], NDArray[Any]] | None = None  # see `keeping_host_tokens`
    most_candidates: int = 0  # an upper bound on any example's number of candidates
    fillers: int = 0  # how many of the last examples are only padding; see `filled`

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def size(self) -> int:
        """The number of real examples."""
        return len(self) - self.fillers

    @property
    def device(self) -> torch.device:
        return self.token_ids.device

    def masked(self, hidden: Tensor, mask_id: int) -> Self:
        return self.with_ids(self.token_ids.masked_fill(hidden, mask_id))

    def with_ids(self, token_ids: Tensor) -> Self:
        return replace(self, token_ids=token_ids, features=None, embeddings=None, host_tokens=None)

    def keeping_host_tokens(self) -> Self:
        """Keep a CPU batch's ids and parts, so that `ids_and_parts` never waits for a GPU."""
        return replace(self, host_tokens=self.ids_and_parts())

    def split(self, per_token: NDArray[Any]) -> list[NDArray[Any]]:
        """Cut an array with an entry for each token into one array for each example."""
        return np.split(per_token, np.cumsum(self.lengths)[:-1])

    def ids_and_parts(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the token ids and parts as NumPy arrays."""
        return self.host_tokens or (self.token_ids.cpu().numpy(), self.parts.cpu().numpy())

    def filled(self, buckets_per_octave: int) -> Self:
        """Pad a CPU batch up to a bucket of tokens, with filler examples that have no text.

        The number of fillers depends only on the batch's size. It is enough to keep each shorter
        than the batch's mean length, or at most 2 tokens long.
        """
        tokens = len(self.owners)
        count = 2 * len(self) // buckets_per_octave + 1
        spare = bucket(tokens + count, buckets_per_octave) - tokens
        lengths = np.append(self.lengths, (spare + np.arange(count)) // count)  # shared out evenly
        owners, positions = map(torch.from_numpy, _layout(lengths))
        candidates = self.candidates
        return replace(
            self.with_ids(F.pad(self.token_ids, (0, spare))),
            indices=np.append(self.indices, np.full(count, -1)),
            lengths=lengths.tolist(),
            text_lengths=self.text_lengths + [0] * count,
            labels=F.pad(self.labels, (0, count)),
            candidates=None if candidates is None else F.pad(candidates, (0, 0, 0, count), value=1),
            segments=F.pad(self.segments, (0, spare)),
            parts=F.pad(self.parts, (0, spare), value=Part.SPECIAL),
            pooled=F.pad(self.pooled, (0, spare)),
            in_passage=F.pad(self.in_passage, (0, spare)),
            owners=owners,
            positions=positions,
            fillers=count,
        )

    def take(self, examples: Indices) -> Self:
        """Return a batch of some of the examples, which may repeat."""
        lengths = np.array(self.lengths)
        owners, positions = _layout(lengths[examples])
        places = (np.cumsum(lengths) - lengths)[examples][owners] + positions
        return self.rearranged(examples, places, lengths[examples])

    def rearranged(self, examples: Indices, places: Indices, lengths: Indices) -> Self:
        """Return a batch whose examples are parts of these: `lengths` tokens of `places` each.

        A part may leave out tokens of its example's text, but no others.
        """
        chosen = torch.from_numpy(examples).to(self.device)
        others = np.subtract(self.lengths, self.text_lengths)[examples]
        return replace(
            self._with_tokens(torch.from_numpy(places).to(self.device), lengths),
            indices=self.indices[examples],
            text_lengths=(lengths - others).tolist(),
            labels=self.labels[chosen],
            candidates=None if self.candidates is None else self.candidates[chosen],
        )

    def without(self, deleted: Tensor) -> Self:
        """Return the batch with some tokens of its texts or topics deleted."""
        counted = torch.stack([deleted, deleted & (self.parts == Part.TEXT)], dim=1)
        lost, lost_text = self.sum_by_example(counted.long()).cpu().numpy().T
        rest = self._with_tokens(~deleted, np.subtract(self.lengths, lost))
        text = rest.parts == Part.TEXT
        # If no pooled token of a text is left, pool all of it, as for a text of stopwords alone.
        unread = rest.sum_by_example((rest.pooled & text).long()) == 0
        return replace(
            rest,
            text_lengths=np.subtract(self.text_lengths, lost_text).tolist(),
            pooled=rest.pooled | (text & unread[rest.owners]),
        )

    def _with_tokens(self, which: Tensor, lengths: Indices) -> Self:
        owners, positions = (torch.from_numpy(each).to(self.device) for each in _layout(lengths))
        return replace(
            self.with_ids(self.token_ids[which]),
            lengths=lengths.tolist(),
            segments=self.segments[which],
            parts=self.parts[which],
            pooled=self.pooled[which],
            in_passage=self.in_passage[which],
            owners=owners,
            positions=positions,
        )

    def mean(self, values: Tensor) -> Tensor:
        """Average [B] over the real examples."""
        return values[: self.size].mean()

    def sum_by_example(self, values: Tensor) -> Tensor:
        """Sum [T, ...] to [B, ...]."""
        return values.new_zeros(len(self), *values.shape[1:]).index_add(0, self.owners, values)

    def mean_by_example(self, values: Tensor, mask: Tensor) -> Tensor:
        """Average [T, D] to [B, D] over the tokens in `mask`; 0 for an example that has none."""
        weights = mask.to(values.dtype).unsqueeze(1)
        return self.sum_by_example(values * weights) / self.sum_by_example(weights).clamp(min=1)

    def normalised(self, scores: Tensor) -> Tensor:
        """Make each example's scores sum to 1 over its passage. Scores that are all 0 stay 0."""
        scores = scores * self.in_passage
        totals = self.sum_by_example(scores)
        return scores / totals.where(totals > 0, 1).index_select(0, self.owners)


@dataclass(frozen=True)
class Rows:
    """A split, tokenised."""

    examples: Split
    labels: Indices  # [examples]
    offsets: Indices  # [examples + 1], where each example's tokens begin
    tokens: Tokens
    classes: int
    candidates: NDArray[np.uint8] | None  # [examples, classes], as packed bits
    features: NDArray[np.float32] | None = None  # [examples, width]

    @classmethod
    def of(cls, examples: Split, labels: Sequence[str], tokens: pa.Table) -> Self:
        """Wrap a `token_table` of the examples, without copying it."""
        columns = [column.chunk(0) for column in tokens.columns]
        ids, segments, parts, pooled, starts, ends = (each.values.to_numpy() for each in columns)
        numbers = pc.index_in(examples.table["label"], pa.array(labels))
        if numbers.null_count:
            raise ValueError("an example has a label that the model does not")
        return cls(
            examples,
            labels=numbers.to_numpy().astype(np.int64),
            offsets=columns[0].offsets.to_numpy(),
            tokens=Tokens(ids, segments, parts, pooled.view(np.bool_), starts, ends),
            classes=len(labels),
            candidates=_candidate_bits(examples, labels),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Tokens:
        return self.tokens.select(self.span(index))

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def span(self, index: int) -> slice:
        """Return an example's slice of any array that has an entry for each token."""
        return slice(self.offsets[index], self.offsets[index + 1])

    def places(self, indices: Indices) -> Indices:
        """Return the indices of several examples' tokens in such an array, in batch order."""
        owners, positions = _layout(self.lengths[indices])
        return self.offsets[indices][owners] + positions

    @cached_property
    def in_passage(self) -> NDArray[np.bool_]:
        """Whether each token is of its example's `passage`."""
        inside = self.tokens.parts == Part.TEXT
        if not self.examples.marks_topics:
            return inside
        marked = self.examples.table["marks_topic"].fill_null(False).to_numpy()
        return inside | ((self.tokens.parts == Part.TOPIC) & marked.repeat(self.lengths))

    def of_passages(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Split an array with an entry for each token into the entries of each passage."""
        wide = values.astype(np.float64) if values.dtype == np.float32 else values
        return [wide[span][self.in_passage[span]] for span in map(self.span, range(len(self)))]

    def located(self, index: int) -> Tokens:
        """Return the tokens of an example's passage, with their starts and ends in it."""
        tokens = self[index].select(self.in_passage[self.span(index)])
        if not (in_topic := tokens.parts == Part.TOPIC).any():
            return tokens
        # In the passage, the topic follows the text and a line break.
        shift = in_topic * np.int32(len(self.examples.table["text"][index].as_py()) + 1)
        return tokens._replace(starts=tokens.starts + shift, ends=tokens.ends + shift)

    def batch(self, indices: Indices, device: torch.device) -> Batch:
        lengths = self.lengths[indices]
        owners, positions = _layout(lengths)
        places = self.offsets[indices][owners] + positions
        parts = self.tokens.parts[places]

        def tensor(array: NDArray[Any], dtype: torch.dtype = torch.long) -> Tensor:
            return torch.from_numpy(array).to(dtype)

        allowed, features = None, self.features
        if self.candidates is not None:
            allowed = np.unpackbits(self.candidates[indices], axis=1, count=self.classes)
        on_host = Batch(
            indices=indices,
            lengths=lengths.tolist(),
            text_lengths=np.bincount(owners[parts == Part.TEXT], minlength=len(indices)).tolist(),
            labels=tensor(self.labels[indices]),
            candidates=None if allowed is None else tensor(allowed, torch.bool),
            token_ids=tensor(self.tokens.ids[places]),
            segments=tensor(self.tokens.segments[places]),
            parts=tensor(parts),
            pooled=tensor(self.tokens.pooled[places], torch.bool),
            in_passage=tensor(self.in_passage[places], torch.bool),
            owners=tensor(owners),
            positions=tensor(positions),
            features=None if features is None else tensor(features[indices], torch.float),
            most_candidates=self.classes if allowed is None else int(allowed.sum(1).max(initial=0)),
        )
        return to_device(on_host, device)

    def pieces(self, indices: Indices, tokens: int) -> list[Indices]:
        """Split the indices in order into even pieces, each at most one example over `tokens`."""
        lengths = self.lengths[indices]
        total = lengths.sum()
        piece = (np.cumsum(lengths) - lengths) * math.ceil(total / tokens) // total
        return np.split(indices, np.flatnonzero(np.diff(piece)) + 1)


def shuffled_batches(size: int, batch_size: int, rng: np.random.Generator) -> list[Indices]:
    return np.split(rng.permutation(size), range(batch_size, size, batch_size))


def similar_length_batches(
    lengths: Indices, batch_size: int, rng: np.random.Generator
) -> list[Indices]:
    """Batch by length, in a random order. Lengths get 10% noise, so that epochs differ."""
    order = np.argsort(lengths * rng.uniform(0.9, 1.1, len(lengths)))
    batches = np.split(order, range(batch_size, len(order), batch_size))
    return [batches[number] for number in rng.permutation(len(batches))]


def bucket(size: int, per_octave: int) -> int:
    """Round up to one of `per_octave` evenly spaced sizes between two powers of two."""
    step = max(1, 2 ** size.bit_length() // (2 * per_octave))
    return size + -size % step


def _layout(lengths: Indices) -> tuple[Indices, Indices]:
    """Return each token's example, and its position in that example."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]


def _candidate_bits(examples: Split, labels: Sequence[str]) -> NDArray[np.uint8] | None:
    column = examples.table["candidates"]
    if not pc.max(pc.list_value_length(column)).as_py():
        return None
    bits = []
    for chunk in column.chunks:
        allowed = np.zeros((len(chunk), len(labels) + 1), np.bool_)  # the last is for unknown ones
        numbers = pc.index_in(chunk.flatten(), pa.array(labels)).fill_null(len(labels))
        allowed[pc.list_parent_indices(chunk).to_numpy(), numbers.to_numpy()] = True
        allowed[~allowed[:, :-1].any(1)] = True  # a row with no candidates may have any label
        bits.append(np.packbits(allowed[:, :-1], axis=1))
    return np.concatenate(bits)
