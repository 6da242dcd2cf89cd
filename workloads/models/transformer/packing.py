"""Attention over examples that are laid end to end, with no padding between them.

The encoder sees one long sequence, so its dense layers never touch padding. Only attention needs to
know where each example ends. The "watched" examples are those whose attention weights are wanted.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from workloads.hardware.devices import to_device
from workloads.hardware.torch_private import flash_attention
from workloads.models import cpu_kernels
from workloads.text.examples import Indices


class AttentionOptions(NamedTuple):
    scale: float
    dropout: float
    window: int | None  # a query sees only the keys that are closer to it than this
    causal: bool = False  # whether it sees no later key
    cap: float | None = None  # scores are squashed by tanh to within this

    def band(self, q: Tensor) -> Tensor | None:
        """Return which keys each query sees, [queries, keys], or None if it sees them all."""
        window = min(self.window or q.size(-2), q.size(-2))
        if window == q.size(-2) and not self.causal:
            return None
        everything = torch.ones(q.size(-2), q.size(-2), dtype=torch.bool, device=q.device)
        return everything.triu(1 - window).tril(0 if self.causal else window - 1)

    def scores(self, q: Tensor, k: Tensor) -> Tensor:
        scores, band = (q * self.scale) @ k.mT, self.band(q)
        if self.cap:
            scores = (scores / self.cap).tanh() * self.cap
        return scores if band is None else scores.masked_fill(~band, -torch.inf)


@dataclass(frozen=True)
class Grid:
    """Some of a batch's examples, padded to one width."""

    cells: Tensor  # [examples, width], the token in each; padding repeats other tokens
    real: Tensor  # [examples, width]

    @classmethod
    def of(cls, starts: Indices, lengths: Indices, width: int, tokens: int) -> Self:
        columns = np.arange(width)
        cells, real = (starts[:, None] + columns) % tokens, columns < lengths[:, None]
        return cls(torch.from_numpy(cells), torch.from_numpy(real))

    def pad(self, packed: Tensor) -> Tensor:
        """Gather [T, heads, ·] into [examples, heads, width, ·]."""
        padded = packed.index_select(0, self.cells.flatten())
        return padded.unflatten(0, self.cells.shape).transpose(1, 2)


@dataclass(frozen=True)
class Layout:
    """The examples' positions as tensors alone, so that a CUDA graph can take them as inputs."""

    offsets: Tensor  # [B + 1], in int32 as flash attention requires
    all_examples: Grid
    places: Tensor  # [T], each token's cell in `all_examples`
    watched: Grid

    @classmethod
    def of(
        cls,
        lengths: Sequence[int],
        watched: Sequence[int],
        width: int | None = None,
        slots: int | None = None,
    ) -> Self:
        """Build it on the host, with grids at least `width` wide and `slots` watched rows."""
        counts, offsets = np.array(lengths), np.cumsum([0, *lengths])
        width = width or max(lengths)
        width += -width % 8  # a GPU's tensor cores need a multiple of 8
        chosen = np.array(watched, int)
        empty = np.zeros((slots or len(watched)) - len(watched), int)
        starts, sizes = (np.append(each[chosen], empty) for each in (offsets, counts))
        all_examples = Grid.of(offsets[:-1], counts, width, offsets[-1])
        return cls(
            torch.from_numpy(offsets).int(),
            all_examples,
            torch.from_numpy(np.flatnonzero(all_examples.real.numpy())),
            Grid.of(starts, sizes, width, offsets[-1]),
        )


BeforeAttention = Callable[[Tensor, Tensor, Tensor], Sequence[Tensor]]
"""Replaces each layer's queries, keys and values."""


@dataclass(eq=False)
class Packing:
    """Computes attention in one forward pass, and records how much each token received."""

    lengths: Sequence[int]
    device: torch.device
    watched: Sequence[int] = ()
    hold: bool = False  # whether to stop gradients at the attention weights
    keep_maps: bool = False
    flash: bool = False
    causal: bool = False
    layout: Layout | None = None  # built on first use, if it is not given
    maps: list[list[Tensor]] = field(default_factory=list)  # [queries, keys], by layer and example
    by_head: list[Sequence[Tensor] | Tensor] = field(default_factory=list)  # for `Output`
    before: BeforeAttention | None = None
    calls: int = 0  # of `attend`
    _received: list[Tensor] = field(default_factory=list)  # [T] for each layer so far

    def __post_init__(self) -> None:
        self.lengths, self.watched = list(self.lengths), list(self.watched)

    def attention_by_layer(self) -> list[Tensor]:
        """Return [T] a layer: the mean over heads and queries, before dropout; 0 if unwatched.

        Under a causal mask that mean would mostly measure how early a token is. So there it is the
        last query's row alone, less the first token, on which decoders park unused attention.
        """
        return list(self._received) or [torch.zeros(sum(self.lengths), device=self.device)]

    def wants_map(self, example: int) -> bool:
        return self.keep_maps or example in self.watched

    def record(self, maps: Mapping[int, Tensor]) -> None:
        """Record one layer's [queries, keys] for each wanted example, from a padded encoder."""
        if self.keep_maps:
            self.maps.append([maps[example] for example in range(len(self.lengths))])
        received = [torch.zeros(n, device=self.device) for n in self.lengths]
        for example in self.watched:
            received[example] = _last_row(maps[example]) if self.causal else maps[example].mean(0)
        self._received.append(torch.cat(received))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, options: AttentionOptions) -> Tensor:
        """Attend within each example. `q`, `k`, `v` and the result are [T, heads, width]."""
        self.calls += 1
        if self.before:
            q, k, v = self.before(q, k, v)
        if self.hold:
            q, k = q.detach(), k.detach()
        if self.keep_maps:
            pairs = zip(*(x.transpose(0, 1).split(self.lengths, 1) for x in (q, k)), strict=True)
            wide = torch.promote_types(q.dtype, torch.float32)
            self.maps.append([options.scores(*pair).softmax(-1, wide).mean(0) for pair in pairs])
        if self.flash:
            return self.attend_by_flash(q, k, v, options)
        # A GPU would idle between many small kernels; a CPU would waste its time on padding.
        attend = self.attend_one_by_one if q.is_cpu else self.attend_padded
        return attend(q, k, v, options)

    def attend_one_by_one(
        self, q: Tensor, k: Tensor, v: Tensor, options: AttentionOptions
    ) -> Tensor:
        outputs, received, by_head = [], [], []
        examples = zip(*(x.split(self.lengths) for x in (q, k, v)), strict=True)
        for number, example in enumerate(examples):
            q, k, v = (x.transpose(0, 1).unsqueeze(0) for x in example)  # [1, heads, n, width]
            watched = number in self.watched
            # On a CPU, torch's fused attention has no dropout.
            if watched or options.dropout or options.cap:
                weights = options.scores(q, k).softmax(-1)
                output = cpu_kernels.dropout(weights, options.dropout) @ v
            else:
                band = options.band(q)
                output = F.scaled_dot_product_attention(q, k, v, band, scale=options.scale)
            if watched and weights.requires_grad:
                by_head.append(weights.squeeze(0))
            if watched and self.causal:
                received.append(_last_row(weights[0]).mean(0))
            elif self.watched:
                # Unlike a mean, a sum allocates no new attention map in the backward pass.
                totals = weights.flatten(0, 2).sum(0) if watched else q.new_zeros(q.size(2))
                received.append(totals / (q.size(1) * q.size(2)))
            outputs.append(output.squeeze(0).transpose(0, 1))
        if self.watched:
            self._received.append(torch.cat(received))
            self.by_head.append(by_head)
        return torch.cat(outputs)

    def attend_padded(self, q: Tensor, k: Tensor, v: Tensor, options: AttentionOptions) -> Tensor:
        self._record_watched(q, k, options)
        grid = self._layout.all_examples
        q, k, v = map(grid.pad, (q, k, v))
        keys = grid.real[:, None, None, :]
        if (band := options.band(q)) is not None:
            keys = keys & (band | ~keys.mT)  # so that every padding query still has some key
        if options.cap:
            weights = options.scores(q, k).masked_fill(~keys, -torch.inf).softmax(-1)
            output = F.dropout(weights, options.dropout).to(v.dtype) @ v
        else:
            rate, scale = options.dropout, options.scale
            output = F.scaled_dot_product_attention(q, k, v, keys, rate, scale=scale)
        return output.transpose(1, 2).flatten(0, 1).index_select(0, self._layout.places)

    def attend_by_flash(self, q: Tensor, k: Tensor, v: Tensor, options: AttentionOptions) -> Tensor:
        """Attend by variable-length flash attention, which needs no padding."""
        self._record_watched(q, k, options)
        offsets, longest = self._layout.offsets, self._layout.all_examples.cells.size(1)
        reach = None if options.window is None else options.window - 1
        q, k = q.to(v.dtype), k.to(v.dtype)
        return flash_attention(
            *(q, k, v, offsets, longest),
            scale=options.scale,
            dropout=options.dropout,
            reach=reach,
            causal=options.causal,
        )

    def _record_watched(self, q: Tensor, k: Tensor, options: AttentionOptions) -> None:
        """Recompute the watched examples' weights, which fused attention does not return."""
        if not self.watched:
            return
        grid = self._layout.watched
        scores = options.scores(grid.pad(q), grid.pad(k))
        # Mask with a finite value, since −∞ would make an unused row NaN.
        scores = scores.masked_fill(~grid.real[:, None, None, :], torch.finfo(scores.dtype).min)
        by_head = scores.softmax(-1, dtype=torch.float32)
        self.by_head.append(by_head if by_head.requires_grad else [])
        weights = by_head.mean(1)  # [watched, queries, keys]
        queries = grid.real.unsqueeze(2)
        if self.causal:
            queries = queries & ~F.pad(queries[:, 1:], (0, 0, 0, 1))  # the last real one
            weights = F.pad(weights[..., 1:], (1, 0))
        received = (weights * queries).sum(1) / queries.sum(1).clamp(min=1)
        self._received.append(
            received.new_zeros(len(q)).index_add(0, grid.cells.flatten(), received.flatten())
        )

    @cached_property
    def _layout(self) -> Layout:
        return self.layout or to_device(Layout.of(self.lengths, self.watched), self.device)


def _last_row(weights: Tensor) -> Tensor:
    """Take the last query of [..., queries, keys], with 0 for the first key."""
    return F.pad(weights[..., -1, 1:], (1, 0))
