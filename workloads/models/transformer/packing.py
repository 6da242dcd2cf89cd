"""Running transformers' own encoders on examples laid end to end.

The encoder sees one long sequence, so its dense layers never touch padding. Only attention
needs to know where each example ends, and transformers lets us supply that function.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface

from workloads.models import cpu_kernels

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
    ) -> None:
        self.lengths = list(lengths)
        self.device = device
        self.watched = list(watched)
        self.hold = hold  # whether the weights are constants to the backward pass
        self.keep_maps = keep_maps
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
        real, _, watched = self._grid
        q, k, v = (self._pad(x).transpose(1, 2) for x in (q, k, v))  # [B, heads, longest, width]
        keys = real[:, None, None, :]
        if (band := rules.band(q)) is not None:
            keys = keys & (band | ~keys.mT)  # or padding far from any real token would have no key
        if self.watched:
            scores = q[watched] * rules.scale @ k[watched].mT
            scores = scores.masked_fill(~keys[watched], -torch.inf)
            weights = scores.softmax(-1, dtype=torch.float32).mean(1)  # [watched, queries, keys]
            queries = real[watched].unsqueeze(2)
            received = (weights * queries).sum(1) / queries.sum(1)
            everyone = received.new_zeros(real.shape).index_copy(0, watched, received)
            self._received.append(self._unpad(everyone))
        output = F.scaled_dot_product_attention(q, k, v, keys, rules.dropout, scale=rules.scale)
        return self._unpad(output.transpose(1, 2))

    @cached_property
    def _grid(self) -> tuple[Tensor, Tensor, Tensor]:
        """Which cells of [B, longest] are real, each token's cell, and the watched examples."""
        real = torch.arange(max(self.lengths)) < torch.tensor(self.lengths).unsqueeze(1)
        cells = real.flatten().nonzero().squeeze(1)
        watched = torch.tensor(self.watched, dtype=torch.long)
        move = partial(Tensor.to, device=self.device, non_blocking=True)
        return move(real), move(cells), move(watched)

    def _pad(self, packed: Tensor) -> Tensor:
        real, cells, _ = self._grid
        padded = packed.new_zeros(real.numel(), *packed.shape[1:]).index_copy(0, cells, packed)
        return padded.unflatten(0, real.shape)

    def _unpad(self, padded: Tensor) -> Tensor:
        _, cells, _ = self._grid
        return padded.flatten(0, 1).index_select(0, cells)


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
