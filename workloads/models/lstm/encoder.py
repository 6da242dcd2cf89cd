"""One LSTM layer, in one direction or both, over sequences that are laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from workloads.hardware.torch_private import run_lstm
from workloads.models.lstm.cell import recur, recur_plainly
from workloads.text.examples import Indices


class Encoded(NamedTuple):
    states: Tensor  # [T, width]
    final: Tensor  # [B, width], each direction's last state; 0 for an empty sequence


@dataclass(frozen=True)
class Spans:
    """The positions, among a batch's tokens, of the sequences that one encoder reads."""

    starts: Tensor  # [B]
    lengths: Tensor  # [B]


class LstmEncoder(nn.Module):
    def __init__(self, inputs: int, width: int, *, bidirectional: bool, orthogonal: bool) -> None:
        super().__init__()
        count = 2 if bidirectional else 1
        self.directions = nn.ModuleList(nn.LSTM(inputs, width // count) for _ in range(count))
        self.width = width
        self.orthogonal = orthogonal
        self.plain = False  # whether to leave the backward pass to autograd

    def forward(self, inputs: Tensor, lengths: Sequence[int]) -> Encoded:
        if not len(inputs):
            return Encoded(*(inputs.new_zeros(n, self.width) for n in (0, len(lengths))))
        counts = np.array(lengths)
        starts = np.cumsum(counts) - counts
        origins = [(starts, 1), (starts + counts - 1, -1)]
        outputs = [
            self._run(lstm, inputs, counts, *origin)
            for lstm, origin in zip(self.directions, origins, strict=False)
        ]
        if len(outputs) == 1:
            return outputs[0]
        return Encoded(*(torch.cat(parts, 1) for parts in zip(*outputs, strict=True)))

    def fused(self, inputs: Tensor, spans: Spans) -> Encoded:
        """Encode with the Triton kernel. The sequences may have other tokens between them."""
        from workloads.models.lstm import kernel  # CPU builds of torch come without Triton

        starts, lengths = spans.starts, spans.lengths
        states = kernel.recur(list(self.directions), inputs, starts, lengths, self.orthogonal)
        ends = zip(states.unbind(1), [starts + lengths - 1, starts], strict=False)
        finals = [each.index_select(0, end.clamp(0, len(inputs) - 1)) for each, end in ends]
        return Encoded(states.flatten(1), torch.cat(finals, 1) * (lengths > 0).unsqueeze(1))

    def _run(
        self, lstm: nn.Module, inputs: Tensor, counts: Indices, origins: Indices, stride: int
    ) -> Encoded:
        """Read each sequence from its origin, a token at a time in the direction of `stride`."""

        def on_device(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(inputs.device, non_blocking=True)

        longest_first = np.argsort(-counts, kind="stable")
        steps, sequences = np.nonzero(np.arange(counts.max())[:, None] < counts[longest_first])
        order = origins[longest_first][sequences] + stride * steps  # [T], time-major
        by_step = self._recur(lstm, inputs.index_select(0, on_device(order)), np.bincount(steps))
        states = by_step.index_select(0, on_device(np.argsort(order)))
        ends = (origins + stride * (counts - 1)).clip(0, len(inputs) - 1)
        final = states.index_select(0, on_device(ends)) * on_device(counts > 0)[:, None]
        return Encoded(states, final)

    def _recur(self, lstm: nn.Module, inputs: Tensor, sizes: Indices) -> Tensor:
        # cuDNN cannot orthogonalise, and has no backward pass in evaluation mode.
        cudnn_can = not self.orthogonal and (self.training or not torch.is_grad_enabled())
        if inputs.is_cuda and cudnn_can and not self.plain:
            return run_lstm(lstm, inputs, torch.from_numpy(sizes))
        input_weight, recurrent_weight, input_bias, recurrent_bias = lstm.parameters()
        gates = F.linear(inputs, input_weight, input_bias + recurrent_bias)
        cell = recur_plainly if self.plain else recur
        return cell(gates, recurrent_weight, sizes.tolist(), self.orthogonal)
