"""Tokenised examples, and batches of them laid end to end with no padding.

Shapes throughout the package: B examples in a batch, T tokens in all of them together.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from workloads.examples import Indices, Split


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


@dataclass(frozen=True)
class Batch:
    indices: Indices  # [B], into the rows that the batch was cut from
    lengths: list[int]  # [B], on the host, so that splitting never waits for a GPU
    labels: Tensor  # [B]
    token_ids: Tensor  # [T]
    segments: Tensor  # [T]
    parts: Tensor  # [T]
    pooled: Tensor  # [T]
    owners: Tensor  # [T], the example that each token belongs to
    positions: Tensor  # [T], from 0 in each example

    def __len__(self) -> int:
        return len(self.lengths)

    def sum_by_example(self, values: Tensor) -> Tensor:
        """[T, ...] to [B, ...]."""
        return values.new_zeros(len(self), *values.shape[1:]).index_add(0, self.owners, values)

    def mean_by_example(self, values: Tensor, mask: Tensor) -> Tensor:
        """[T, D] to [B, D], over the tokens in `mask`; zero for an example that has none."""
        weights = mask.to(values.dtype).unsqueeze(1)
        return self.sum_by_example(values * weights) / self.sum_by_example(weights).clamp(min=1)

    def normalise_over_text(self, scores: Tensor) -> Tensor:
        """Make each example's scores sum to 1 over its text. Scores that are all 0 stay 0."""
        scores = scores * (self.parts == Part.TEXT)
        totals = self.sum_by_example(scores)
        return scores / totals.where(totals > 0, 1).index_select(0, self.owners)


@dataclass(frozen=True)
class Rows:
    """A split, tokenised."""

    examples: Split
    labels: Indices  # [examples]
    offsets: Indices  # [examples + 1], where each example's tokens begin
    tokens: Tokens

    @classmethod
    def of(cls, examples: Split, labels: Sequence[str], tokenised: Iterable[Tokens]) -> Self:
        each = list(tokenised)
        numbers = {label: number for number, label in enumerate(labels)}
        return cls(
            examples,
            labels=np.array([numbers[label] for label in examples.column("label")]),
            offsets=np.cumsum([0, *(len(tokens.ids) for tokens in each)]),
            tokens=Tokens(*map(np.concatenate, zip(*each, strict=True))),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Tokens:
        return self.tokens.select(self.span(index))

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def span(self, index: int) -> slice:
        """Where an example lies in any array that has an entry for each token."""
        return slice(self.offsets[index], self.offsets[index + 1])

    def batch(self, indices: Indices, device: torch.device) -> Batch:
        lengths = self.lengths[indices]
        owners = np.repeat(np.arange(len(indices)), lengths)
        positions = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
        tokens = self.tokens.select(self.offsets[indices][owners] + positions)

        def move(array: NDArray[Any], dtype: torch.dtype = torch.long) -> Tensor:
            return torch.from_numpy(array).to(device, dtype, non_blocking=True)

        return Batch(
            indices=indices,
            lengths=lengths.tolist(),
            labels=move(self.labels[indices]),
            token_ids=move(tokens.ids),
            segments=move(tokens.segments),
            parts=move(tokens.parts),
            pooled=move(tokens.pooled, torch.bool),
            owners=move(owners),
            positions=move(positions),
        )

    def pieces(self, indices: Indices, tokens: int) -> list[Indices]:
        """The examples in order, in even pieces that pass `tokens` by one example at most."""
        lengths = self.lengths[indices]
        total = lengths.sum()
        piece = (np.cumsum(lengths) - lengths) * math.ceil(total / tokens) // total
        return np.split(indices, np.flatnonzero(np.diff(piece)) + 1)


def shuffled_batches(size: int, batch_size: int, rng: np.random.Generator) -> list[Indices]:
    return np.split(rng.permutation(size), range(batch_size, size, batch_size))
