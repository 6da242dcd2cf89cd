"""Every use of a private or undocumented part of torch, each with a test that sees it move."""

import os
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence


def flash_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    offsets: Tensor,
    longest: int,
    *,
    scale: float,
    dropout: float,
    reach: int | None,
    causal: bool = False,
) -> Tensor:
    """Attend within each example of packed [T, heads, width], up to `reach` tokens either way.

    The public `varlen_attn` calls the same operator, but has no dropout.
    """
    return torch.ops.aten._flash_attention_forward(
        *(q, k, v, offsets, offsets, longest, longest),
        dropout_p=dropout,
        is_causal=causal,
        return_debug_mask=False,
        scale=scale,
        window_size_left=reach,
        window_size_right=0 if causal and reach is not None else reach,
    )[0]


def run_lstm(lstm: nn.Module, inputs: Tensor, sizes: Tensor) -> Tensor:
    """Run `nn.LSTM` on tokens that are already in time-major order, without padding them first."""
    return lstm(PackedSequence(inputs, sizes))[0].data  # documented as not to be built by hand


def default_cuda_generator() -> torch.Generator:
    return torch.cuda.default_generators[torch.cuda.current_device()]


def peak_cpu_bytes(work: Callable[[], object]) -> int:
    """Run the work, and return the most memory that the tensors it allocated held at once."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # silences the profiler's start and stop
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    assert profile.kineto_results  # the public events sum an operator's allocations and frees
    changes = (each for each in profile.kineto_results.events() if each.name() == "[memory]")
    return max(accumulate(each.nbytes() for each in sorted(changes, key=lambda e: e.start_ns())))
