"""The LSTM's recurrence, plain or orthogonalised, with its backward pass written out.

Tokens are in time-major order, as in torch's `PackedSequence`: all first tokens, then all second
tokens, the longest sequences first. So step t works on a prefix of the rows of step t − 1, and
never on padding. Only what depends on the step before is inside the loops: the input's
projection, the gates' slopes and the weights' gradients are each one operation over all tokens.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

EPSILON = 1e-6


def recur(gates: Tensor, weight: Tensor, sizes: Sequence[int], orthogonal: bool) -> Tensor:
    """Return states [T, H], from projected inputs [T, 4H], W_hh [4H, H] and each step's size."""
    return _Recurrence.apply(gates, weight, list(sizes), orthogonal)


def recur_plainly(gates: Tensor, weight: Tensor, sizes: Sequence[int], orthogonal: bool) -> Tensor:
    """Compute `recur` with plain autograd, which is slower but has second derivatives."""
    h = c = total = gates.new_zeros(sizes[0], weight.size(1))
    states = []
    for t, inputs in enumerate(gates.split(list(sizes))):
        if len(inputs) < len(h):
            h, c, total = h[: len(inputs)], c[: len(inputs)], total[: len(inputs)]
        i, f, g, o = inputs.addmm(h, weight.T).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        if orthogonal:
            mean = total / max(t, 1)
            h = h - mean * (h * mean).sum(1, True) / (mean.square().sum(1, True) + EPSILON)
            total = total + h
        states.append(h)
    return torch.cat(states)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, sizes: list[int], orthogonal: bool
    ) -> Tensor:
        width = weight.size(1)
        # tanh(x) = 2σ(2x) − 1, so with the cell gate's input doubled one sigmoid serves all four.
        doubled = weight.new_ones(4 * width)
        doubled[2 * width : 3 * width].fill_(2)
        gates, recurrent = inputs * doubled, (weight.T * doubled).contiguous()
        cells, tanh_cells, states = inputs.new_empty(3, len(inputs), width)
        # To orthogonalise, a state loses `share` × the sum of the earlier ones. `norm` is that
        # sum's squared norm, with ε. A plain LSTM needs none of them.
        sums = torch.zeros_like(states) if orthogonal else states[:, :0]
        shares, norms = inputs.new_zeros(2, len(inputs), 1)

        h = c = total = inputs.new_zeros(sizes[0], width)
        saved = cells, tanh_cells, states, sums, shares, norms
        steps = _by_step(sizes, gates, *gates.chunk(4, 1), *saved)
        for t, (all_gates, i, f, g, o, cell, tanh_c, state, sum_, share, norm) in enumerate(steps):
            if len(state) < len(h):
                h, c, total = h[: len(state)], c[: len(state)], total[: len(state)]
            all_gates.addmm_(h, recurrent).sigmoid_()
            c = torch.mul(f, c, out=cell).addcmul_(i, g, value=2).sub_(i)  # f c + i (2g − 1)
            torch.mul(o, torch.tanh(c, out=tanh_c), out=state)
            if orthogonal and t:
                # The component along the mean, total / t, is the component along the total.
                total = torch.add(total, h, out=sum_)
                torch.sum(total * total, 1, keepdim=True, out=norm).add_(EPSILON * t * t)
                torch.sum(state * total, 1, keepdim=True, out=share).div_(norm)
                state.addcmul_(share, total, value=-1)
            h = state

        states = states.clone()  # an output must not share memory with the other saved tensors
        ctx.save_for_backward(weight, gates, cells, tanh_cells, states, sums, shares, norms)
        ctx.sizes, ctx.orthogonal = sizes, orthogonal
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        weight, gates, cells, tanh_cells, states, sums, shares, norms = ctx.saved_tensors
        sizes, width = ctx.sizes, weight.size(1)
        # For each token after the first step, the row of the token before it in its sequence.
        rows = np.arange(sizes[0], sum(sizes)) - np.repeat(sizes[:-1], sizes[1:])
        earlier = torch.from_numpy(rows).long().to(states.device, non_blocking=True)
        d_gates, to_cell = _slopes(gates, cells, tanh_cells, earlier)
        d_states = incoming.clone(memory_format=torch.contiguous_format)
        forget = gates[:, width : 2 * width]

        d_cells, d_totals = states.new_zeros(2, sizes[0], width)
        d_later = d_gates[:0]  # the gates' gradient at step t + 1
        by_gate = d_gates.unflatten(1, (4, width))
        gradients = d_gates, by_gate[:, :3], by_gate[:, 3], d_states
        steps = _by_step(sizes, *gradients, to_cell, forget, states, sums, shares, norms)
        for t in reversed(range(len(sizes))):
            d_all, d_ifg, d_o, d_h, slope, f, state, total, share, norm = steps[t]
            d_c, d_total = d_cells[: len(d_h)], d_totals[: len(d_h)]
            d_h[: len(d_later)].addmm_(d_later, weight)
            if ctx.orthogonal:
                d_h += d_total
                if t:
                    d_along = (d_h * total).sum(1, keepdim=True).div_(norm)
                    d_h.addcmul_(d_along, total, value=-1)
                    d_total.addcmul_(share, d_h, value=-1).addcmul_(d_along, state, value=-1)
            d_ifg.mul_(d_c.addcmul_(d_h, slope).unsqueeze(1))
            d_o.mul_(d_h)
            d_c.mul_(f)
            d_later = d_all

        if not ctx.needs_input_grad[1]:
            return d_gates, None, None, None
        return d_gates, d_gates[sizes[0] :].T @ states[earlier], None, None


def _slopes(
    gates: Tensor, cells: Tensor, tanh_cells: Tensor, earlier: Tensor
) -> tuple[Tensor, Tensor]:
    """Return ∂c/∂(i, f, g) and ∂h/∂o before the activations, [T, 4H]; and ∂h/∂c, [T, H]."""
    i, _, g, o = gates.chunk(4, 1)
    slopes = torch.addcmul(gates, gates, gates, value=-1)  # σ′ = σ − σ²
    by_i, by_f, by_g, by_o = slopes.chunk(4, 1)
    first_step = len(gates) - len(earlier)
    by_i *= 2 * g - 1
    by_f[:first_step] = 0
    by_f[first_step:] *= cells[earlier]
    by_g.mul_(i).mul_(4)
    by_o *= tanh_cells
    return slopes, torch.addcmul(o, o, tanh_cells.square(), value=-1)


def _by_step(sizes: list[int], *tensors: Tensor) -> list[tuple[Tensor, ...]]:
    return list(zip(*(tensor.split(sizes) for tensor in tensors), strict=True))
