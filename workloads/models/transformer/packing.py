"""Running transformers' own encoders on examples laid end to end.

The encoder sees one long sequence, so its dense layers never touch padding. Only attention
needs to know where each example ends, and transformers lets us supply that function.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface

from workloads.hardware.transfer import to_device
from workloads.models import cpu_kernels
from workloads.text.examples import Indices

IMPLEMENTATION = "xstance_packed"


class Rules(NamedTuple):
    """Of one layer's attention."""

    scale: float
    dropout: float
    window: int | None  # a query sees only the keys that are less far from it than this

    def band(self, q: Tensor) -> Tensor | None:
        """[queries, keys]: which keys each query sees, unless that is all of them."""
        if self.window is None or q.size(-2) <= self.window:
            return None
        places = torch.arange(q.size(-2), device=q.device)
        return (places[:, None] - places).abs() < self.window

    def scores(self, q: Tensor, k: Tensor) -> Tensor:
        scores, band = q * self.scale @ k.mT, self.band(q)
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
        """[T, heads, ·] to [examples, heads, width, ·]."""
        padded = packed.index_select(0, self.cells.flatten())
        return padded.unflatten(0, self.cells.shape).transpose(1, 2)


@dataclass(frozen=True)
class Layout:
    """Where the examples lie, in tensors alone. It is made on the host."""

    offsets: Tensor  # [B + 1], in int32 as flash attention wants them
    everyone: Grid
    places: Tensor  # [T], each token's cell in that grid
    watched: Grid

    @classmethod
    def of(
        cls,
        lengths: Sequence[int],
        watched: Sequence[int],
        width: int | None = None,
        slots: int | None = None,
    ) -> Self:
        """The grids have at least that width, and the watched examples take that many rows."""
        counts, offsets = np.array(lengths), np.cumsum([0, *lengths])
        width = width or max(lengths)
        width += -width % 8  # or matrix products cannot use a GPU's tensor cores
        chosen, empty = (
            np.array(watched, int),
            np.zeros((slots or len(watched)) - len(watched), int),
        )
        starts, sizes = (np.append(each[chosen], empty) for each in (offsets, counts))
        everyone = Grid.of(offsets[:-1], counts, width, offsets[-1])
        return cls(
            torch.from_numpy(offsets).int(),
            everyone,
            torch.from_numpy(np.flatnonzero(everyone.real.numpy())),
            Grid.of(starts, sizes, width, offsets[-1]),
        )


class Packing:
    """One forward pass: where its examples lie, and the attention that their tokens received."""

    def __init__(
        self,
        lengths: Sequence[int],
        device: torch.device,
        watched: Sequence[int] = (),
        *,
        hold: bool = False,
        keep_maps: bool = False,
        flash: bool = False,
        layout: Layout | None = None,
    ) -> None:
        self.lengths = list(lengths)
        self.device = device
        self.watched = list(watched)
        self.hold = hold  # whether the weights are constants to the backward pass
        self.keep_maps = keep_maps
        self.flash = flash
        self._given_layout = layout
        self.maps: list[list[Tensor]] = []  # for each layer and example, [queries, keys]
        self._received: list[Tensor] = []  # [T] for each layer so far

    def attention_by_layer(self) -> list[Tensor]:
        """[T] each: the mean over heads and queries, before dropout; 0 if not watched."""
        return self._received or [torch.zeros(sum(self.lengths), device=self.device)]

    def wants_map(self, example: int) -> bool:
        return self.keep_maps or example in self.watched

    def record(self, maps: Mapping[int, Tensor]) -> None:
        """One layer's [queries, keys] of each wanted example, from attention that is not ours."""
        if self.keep_maps:
            self.maps.append([maps[example] for example in range(len(self.lengths))])
        received = (
            maps[example].mean(0) if example in self.watched else torch.zeros(n, device=self.device)
            for example, n in enumerate(self.lengths)
        )
        self._received.append(torch.cat(list(received)))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> Tensor:
        """Each argument, and the result, is [T, heads, width]."""
        if self.hold:
            q, k = q.detach(), k.detach()
        if self.keep_maps:
            pairs = zip(*(x.transpose(0, 1).split(self.lengths, 1) for x in (q, k)), strict=True)
            wide = torch.promote_types(q.dtype, torch.float32)
            self.maps.append([rules.scores(*pair).softmax(-1, wide).mean(0) for pair in pairs])
        if self.flash:
            return self.attend_by_flash(q, k, v, rules)
        # A GPU would idle between many small kernels; a CPU would waste its time on padding.
        attend = self.attend_one_by_one if q.is_cpu else self.attend_padded
        return attend(q, k, v, rules)

    def attend_one_by_one(self, q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> Tensor:
        outputs, received = [], []
        examples = zip(*(x.split(self.lengths) for x in (q, k, v)), strict=True)
        for number, example in enumerate(examples):
            q, k, v = (x.transpose(0, 1).unsqueeze(0) for x in example)  # [1, heads, n, width]
            watched = number in self.watched
            if watched or rules.dropout:  # torch has no fused attention with dropout for a CPU
                weights = rules.scores(q, k).softmax(-1)
                output = cpu_kernels.dropout(weights, rules.dropout) @ v
            else:
                output = F.scaled_dot_product_attention(q, k, v, rules.band(q), scale=rules.scale)
            # Unlike a mean, a sum makes no new map in the backward pass.
            totals = weights.flatten(0, 2).sum(0) if watched else q.new_zeros(q.size(2))
            received.append(totals / (q.size(1) * q.size(2)))
            outputs.append(output.squeeze(0).transpose(0, 1))
        if self.watched:
            self._received.append(torch.cat(received))
        return torch.cat(outputs)

    def attend_padded(self, q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> Tensor:
        self._watch(q, k, rules)
        grid = self._layout.everyone
        q, k, v = map(grid.pad, (q, k, v))
        keys = grid.real[:, None, None, :]
        if (band := rules.band(q)) is not None:
            keys = keys & (band | ~keys.mT)  # or padding far from any real token would have no key
        output = F.scaled_dot_product_attention(q, k, v, keys, rules.dropout, scale=rules.scale)
        return output.transpose(1, 2).flatten(0, 1).index_select(0, self._layout.places)

    def attend_by_flash(self, q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> Tensor:
        """Variable-length flash attention, which reads the tokens where they lie."""
        self._watch(q, k, rules)
        offsets, longest = self._layout.offsets, self._layout.everyone.cells.size(1)
        reach = None if rules.window is None else rules.window - 1
        # torch's public `varlen_attn` calls the same operator, but has no dropout.
        return torch.ops.aten._flash_attention_forward(
            *(q.to(v.dtype), k.to(v.dtype), v, offsets, offsets, longest, longest),
            dropout_p=rules.dropout,
            is_causal=False,
            return_debug_mask=False,
            scale=rules.scale,
            window_size_left=reach,
            window_size_right=reach,
        )[0]

    def _watch(self, q: Tensor, k: Tensor, rules: Rules) -> None:
        """Fused attention gives no weights, so they are computed again for the watched examples."""
        if not self.watched:
            return
        grid = self._layout.watched
        scores = rules.scores(grid.pad(q), grid.pad(k))
        # Not −∞, which would make NaN of an empty slot.
        scores = scores.masked_fill(~grid.real[:, None, None, :], torch.finfo(scores.dtype).min)
        weights = scores.softmax(-1, dtype=torch.float32).mean(1)  # [watched, queries, keys]
        queries = grid.real.unsqueeze(2)
        received = (weights * queries).sum(1) / queries.sum(1).clamp(min=1)
        self._received.append(
            received.new_zeros(len(q)).index_add(0, grid.cells.flatten(), received.flatten())
        )

    @cached_property
    def _layout(self) -> Layout:
        return self._given_layout or to_device(Layout.of(self.lengths, self.watched), self.device)


def _packed_attention(
    _module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: Tensor | None = None,
    *,
    packing: Packing,
    scaling: float | None = None,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Transformers' attention interface: [1, heads, T, width] in, [1, T, heads, width] out."""
    q, k, v = (x.squeeze(0).transpose(0, 1) for x in (query, key, value))
    rules = Rules(scaling or q.size(-1) ** -0.5, dropout, sliding_window)
    return packing.attend(q, k, v, rules).unsqueeze(0), None


AttentionInterface.register(IMPLEMENTATION, _packed_attention)
