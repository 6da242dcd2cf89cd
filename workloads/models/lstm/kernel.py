"""The LSTM's recurrence, plain or orthogonalised, as one Triton kernel forward and one backward.

It is the arithmetic of `cell.recur_plainly`, in float32. Each program walks one sequence in one
direction, where the sequence lies in the batch, and keeps its state in registers. Programs never
wait for each other. With TRITON_INTERPRET=1 the same kernels run on a CPU.

Shapes: T tokens, D directions and H units. A unit's four gates lie side by side.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from workloads.models.lstm import cell

_EPSILON = tl.constexpr(cell.EPSILON)
_WEIGHTS_AT_ONCE = 16384  # with 16 warps, each thread holds 32 and as many partial sums


def recur(
    lstms: Sequence[nn.Module], inputs: Tensor, starts: Tensor, lengths: Tensor, orthogonal: bool
) -> Tensor:
    """Return the states [T, D, H] of a forward LSTM and perhaps a backward one.

    Sequence b is the `lengths[b]` tokens from `starts[b]`. Any other token's state is 0.
    """
    input_weight, recurrent_weight, input_bias, recurrent_bias = (
        torch.stack([weight.unflatten(0, (4, -1)).transpose(0, 1) for weight in each])
        for each in zip(*(lstm.parameters() for lstm in lstms), strict=True)
    )  # [D, H, 4, ...]
    gates = F.linear(inputs, input_weight.flatten(0, 2), (input_bias + recurrent_bias).flatten())
    return _Recurrence.apply(gates, recurrent_weight.flatten(1, 2), starts, lengths, orthogonal)


def launch_options(directions: int, units: int, orthogonal: bool) -> dict[str, int]:
    padded = triton.next_power_of_2(units)
    tile = min(_WEIGHTS_AT_ONCE, 4 * padded * padded)
    sizes = {"D": directions, "H": units, "PADDED": padded, "TILE": tile}
    return sizes | {"ORTHOGONAL": orthogonal, "num_warps": max(1, tile // 1024)}


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, starts: Tensor, lengths: Tensor, orthogonal: bool
    ) -> Tensor:
        directions, _, units = weight.shape
        shape = len(inputs), directions, units
        states, previous = inputs.new_zeros(shape), inputs.new_zeros(shape)
        gates, cells = torch.empty_like(inputs), inputs.new_empty(shape)
        totals = inputs.new_empty(shape) if orthogonal else cells
        ctx.options = launch_options(directions, units, orthogonal)
        saved = starts, lengths, gates, cells, totals
        forward_kernel[len(lengths), directions](
            inputs, weight.mT.contiguous(), states, previous, *saved, **ctx.options
        )
        ctx.save_for_backward(weight.contiguous(), previous, *saved)
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        weight, previous, starts, lengths, gates, cells, totals = ctx.saved_tensors
        d_gates, saved = torch.zeros_like(gates), (starts, lengths, gates, cells, totals)
        backward_kernel[len(lengths), len(weight)](
            d_states.contiguous(), weight, d_gates, *saved, **ctx.options
        )
        d_weight = None
        if ctx.needs_input_grad[1]:
            by_direction = d_gates.unflatten(1, (len(weight), -1)).permute(1, 2, 0)
            d_weight = by_direction @ previous.transpose(0, 1)
        return d_gates, d_weight, None, None, None


@triton.jit
def forward_kernel(
    inputs: tl.tensor,  # [T, D, 4H], the projected embeddings
    weight: tl.tensor,  # [D, H, 4H]
    states: tl.tensor,
    previous: tl.tensor,  # for each token, the state before it
    starts: tl.tensor,
    lengths: tl.tensor,
    gates: tl.tensor,  # after their activations
    cells: tl.tensor,
    totals: tl.tensor,  # for each token, the sum of the states before it
    D: tl.constexpr,
    H: tl.constexpr,
    PADDED: tl.constexpr,
    TILE: tl.constexpr,
    ORTHOGONAL: tl.constexpr,
) -> None:
    first, step, length = _walk(starts, lengths, D)
    weight += tl.program_id(1) * 4 * H * H
    unit, gate = tl.arange(0, PADDED), tl.arange(0, 4 * PADDED)
    h = tl.zeros([PADDED], tl.float32)
    c, total, t = h, h, tl.zeros([], tl.int64)
    while t < length:
        row = (first + t * step) * H
        tl.store(previous + row + unit, h, unit < H)
        summed = tl.load(inputs + 4 * row + gate, gate < 4 * H, 0.0)
        summed += _product(previous + row, weight, H, 4 * H, 4 * PADDED, TILE)
        active = tl.where(gate % 4 == 2, _tanh(summed), tl.sigmoid(summed))
        tl.store(gates + 4 * row + gate, active, gate < 4 * H)
        i, f, g, o = _four_gates(active, PADDED)
        c = f * c + i * g
        h = tl.where(unit < H, o * _tanh(c), 0.0)
        if ORTHOGONAL:
            tl.store(totals + row + unit, total, unit < H)
            h -= total * (tl.sum(h * total) / _squared_norm(total, t))
            total += h
        tl.store(cells + row + unit, c, unit < H)
        tl.store(states + row + unit, h, unit < H)
        t += 1


@triton.jit
def backward_kernel(
    d_states: tl.tensor,
    weight: tl.tensor,  # [D, 4H, H]
    d_gates: tl.tensor,  # before their activations
    starts: tl.tensor,
    lengths: tl.tensor,
    gates: tl.tensor,
    cells: tl.tensor,
    totals: tl.tensor,
    D: tl.constexpr,
    H: tl.constexpr,
    PADDED: tl.constexpr,
    TILE: tl.constexpr,
    ORTHOGONAL: tl.constexpr,
) -> None:
    first, step, length = _walk(starts, lengths, D)
    weight += tl.program_id(1) * 4 * H * H
    unit, gate = tl.arange(0, PADDED), tl.arange(0, 4 * PADDED)
    d_h = tl.zeros([PADDED], tl.float32)
    d_c, d_total, t = d_h, d_h, length - 1
    while t >= 0:
        row = (first + t * step) * H
        i, f, g, o = _four_gates(tl.load(gates + 4 * row + gate, gate < 4 * H, 0.0), PADDED)
        tanh_c = _tanh(tl.load(cells + row + unit, unit < H, 0.0))
        c_before = tl.load(cells + row - step * H + unit, unit < H * tl.minimum(t, 1), 0.0)
        d_h += tl.load(d_states + row + unit, unit < H, 0.0)
        if ORTHOGONAL:
            total = tl.load(totals + row + unit, unit < H, 0.0)
            norm, unprojected = _squared_norm(total, t), o * tanh_c
            d_h += d_total
            along = tl.sum(unprojected * total) / norm
            d_along = tl.sum(d_h * total) / norm
            d_h -= d_along * total
            d_total -= along * d_h + d_along * (unprojected - along * total)
        d_c += d_h * o * (1 - tanh_c * tanh_c)
        d_i, d_f = d_c * g * i * (1 - i), d_c * c_before * f * (1 - f)
        d_g, d_o = d_c * i * (1 - g * g), d_h * tanh_c * o * (1 - o)
        side_by_side = tl.interleave(tl.interleave(d_i, d_g), tl.interleave(d_f, d_o))
        tl.store(d_gates + 4 * row + gate, side_by_side, gate < 4 * H)
        d_c *= f
        d_h = _product(d_gates + 4 * row, weight, 4 * H, H, PADDED, TILE)
        t -= 1


@triton.jit
def _walk(starts: tl.tensor, lengths: tl.tensor, D: tl.constexpr) -> tuple[tl.tensor, ...]:
    """Return this program's first row of [T · D, ...], its stride and its number of rows."""
    sequence, direction = tl.program_id(0), tl.program_id(1)
    length = tl.load(lengths + sequence)
    token = tl.load(starts + sequence) + direction * (length - 1)
    return token * D + direction, (1 - 2 * direction) * D, length


@triton.jit
def _product(
    vector: tl.tensor,
    matrix: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PADDED: tl.constexpr,
    TILE: tl.constexpr,
) -> tl.tensor:
    """Multiply a vector [ROWS] that this program has just stored by a matrix [ROWS, COLUMNS].

    The vector goes through memory because a tensor in registers cannot be sliced.
    """
    tl.debug_barrier()  # each thread reads what the others stored
    columns = tl.arange(0, PADDED)[None, :]
    sums = tl.zeros([TILE // PADDED, PADDED], tl.float32)
    for top in range(0, ROWS, TILE // PADDED):
        rows = top + tl.arange(0, TILE // PADDED)
        inside = (rows[:, None] < ROWS) & (columns < COLUMNS)
        tile = tl.load(matrix + rows[:, None] * COLUMNS + columns, inside, 0.0)
        sums += tile * tl.load(vector + rows, rows < ROWS, 0.0)[:, None]
    return tl.sum(sums, 0)


@triton.jit
def _four_gates(side_by_side: tl.tensor, PADDED: tl.constexpr) -> tuple[tl.tensor, ...]:
    even, odd = tl.split(tl.reshape(side_by_side, [PADDED, 2, 2]))
    i, g = tl.split(even)
    f, o = tl.split(odd)
    return i, f, g, o


@triton.jit
def _squared_norm(total: tl.tensor, t: tl.tensor) -> tl.tensor:
    """Return t² × (‖mean‖² + ε), so that the total can stand in for the mean."""
    count = tl.maximum(t, 1).to(tl.float32)
    return tl.sum(total * total) + _EPSILON * count * count


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1
