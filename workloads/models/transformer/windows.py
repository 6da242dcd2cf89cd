"""Read a text that is too long for the model in overlapping windows.

A window is an input of its own: a stretch of the text, with all the example's other tokens. Results
are folded back onto the example's tokens, so that nothing else has to know of windows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from workloads.text.batching import Batch, Part
from workloads.text.examples import Indices

OVERLAP = 0.25  # the least share of a window that is in the next one too


@dataclass(frozen=True)
class Windows:
    """The windows of a batch whose texts all fit: each example is its own."""

    batch: Batch  # with an example for each window

    def of_examples(self, examples: Sequence[int]) -> Sequence[int]:
        """Return the windows that the examples have."""
        return examples

    def spread(self, values: Tensor) -> Tensor:
        """Copy [the examples' tokens, ...] to [the windows' tokens, ...]."""
        return values

    def fold(self, values: Tensor) -> Tensor:
        """Give each of the examples' tokens the mean of its copies' values."""
        return values

    def fold_attention(self, attention: Tensor) -> Tensor:
        """Fold it, so that an example has as much in all as its windows have on average."""
        return attention

    def mean(self, values: Tensor) -> Tensor:
        """Average [windows, width] to [examples, width]."""
        return values

    def joined(self, maps: Sequence[Tensor] | Tensor) -> list[Tensor]:
        """Turn every window's [heads, queries, keys], perhaps padded, into every example's."""
        return [maps[window][:, :n, :n] for window, n in enumerate(self.batch.lengths)]


@dataclass(frozen=True)
class Overlapping(Windows):
    """The windows of a batch in which some text takes several."""

    whole: Batch
    examples: Indices  # [windows], into `whole`
    places: Tensor  # [the windows' tokens], into `whole`'s

    def of_examples(self, examples: Sequence[int]) -> Sequence[int]:
        return np.flatnonzero(np.isin(self.examples, examples)).tolist()

    def spread(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.places)

    def fold(self, values: Tensor) -> Tensor:
        return _mean_by(self.places, values, len(self.whole.owners))

    def fold_attention(self, attention: Tensor) -> Tensor:
        folded = self.fold(attention)
        wanted = self.mean(self.batch.sum_by_example(attention))
        totals = self.whole.sum_by_example(folded)
        return folded * (wanted / totals.where(totals > 0, 1)).index_select(0, self.whole.owners)

    def mean(self, values: Tensor) -> Tensor:
        return _mean_by(self._examples, values, len(self.whole))

    def joined(self, maps: Sequence[Tensor] | Tensor) -> list[Tensor]:
        own = super().joined(maps)
        wholes = [own[0].new_zeros(len(own[0]), n, n) for n in self.whole.lengths]
        positions = self.whole.positions[self.places].split(self.batch.lengths)
        for example, places, weights in zip(self.examples, positions, own, strict=True):
            wholes[example][:, places[:, None], places] += weights
        copies = self.places.bincount().split(self.whole.lengths)
        return [each / count[:, None] for each, count in zip(wholes, copies, strict=True)]

    @cached_property
    def _examples(self) -> Tensor:
        return torch.from_numpy(self.examples).to(self.places.device)


def text_room(batch: Batch, most_text: int, longest: int) -> Indices:
    """Return how many tokens of each example's text fit in one input."""
    return np.minimum(most_text, longest - np.subtract(batch.lengths, batch.text_lengths))


def windows_of(batch: Batch, room: Indices) -> Windows:
    """Cover each text with the fewest full windows, evenly spaced."""
    if (batch.text_lengths <= room).all():
        return Windows(batch)
    _, parts = batch.ids_and_parts()
    in_text, examples, places = parts == Part.TEXT, [], []
    tokens = batch.split(np.arange(len(in_text)))
    for example, (own, size) in enumerate(zip(tokens, room, strict=True)):
        text, others = own[in_text[own]], own[~in_text[own]]
        spare = max(len(text) - size, 0)
        longest_stride = max(1, size - math.ceil(OVERLAP * size))
        count = 1 + math.ceil(spare / longest_stride)
        for start in np.linspace(0, spare, count).round().astype(int):
            examples.append(example)
            places.append(np.union1d(others, text[start : start + size]))
    owners, lengths, flat = np.array(examples), np.array([*map(len, places)]), np.hstack(places)
    cut = batch.rearranged(owners, flat, lengths)
    return Overlapping(cut, batch, owners, torch.from_numpy(flat).to(batch.device))


def _mean_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    sums = values.new_zeros(count, *values.shape[1:]).index_add(0, groups, values)
    return sums / groups.bincount(minlength=count).view(-1, *[1] * (values.ndim - 1))
