"""Replacements for torch's dense and dropout layers that are faster or smaller on a CPU."""

from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from workloads.hardware.devices import device_name

_LEVELS = 2**16  # a dropout rate is rounded to one part in this many


class OneDnnLinear(nn.Linear):
    """Runs a dense layer as a 1 × 1 convolution, which torch hands to oneDNN instead of MKL."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu:
            return super().forward(input)
        image = input.reshape(1, 1, -1, self.in_features).permute(0, 3, 1, 2)  # channels last
        # Dilation does not change a 1 × 1 kernel, but makes torch use oneDNN even on one thread.
        output = F.conv2d(image, self.weight[:, :, None, None], self.bias, dilation=2)
        return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], self.out_features)


class LeanDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p if self.training else 0.0)


def dropout(values: Tensor, rate: float) -> Tensor:
    """Apply dropout, drawing 16 bits for each value and saving one byte for the backward pass.

    Torch's CPU dropout draws a double and saves a float. The faster generator is seeded by torch's.
    """
    if not rate:
        return values
    if not values.is_cpu:
        return F.dropout(values, rate)
    generator, count = np.random.SFC64(int(torch.randint(2**62, ()))), values.numel()
    draws = generator.random_raw((count + 3) // 4).view(np.uint16)[:count]  # four in each 64 bits
    threshold = min(round(rate * _LEVELS), _LEVELS - 1)
    kept = torch.from_numpy(draws >= threshold).view(torch.uint8).view(values.shape)
    return _Masking.apply(values, kept, _LEVELS / (_LEVELS - threshold))


class _Masking(torch.autograd.Function):
    """Computes values × kept × scale with one new tensor, where torch would allocate three."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, kept: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(kept)
        ctx.scale, result = scale, kept.to(values.dtype)
        return torch.addcmul(values.new_zeros(()), result, values, value=scale, out=result)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor, None, None]:
        return _Masking.apply(incoming, *ctx.saved_tensors, ctx.scale), None, None


def use_cpu_kernels(model: nn.Module) -> None:
    """Swap the model's layers for these in place, keeping its parameters and their names."""
    replacements: dict[type, type] = {nn.Dropout: LeanDropout}
    if _mkl_is_slow():
        replacements[nn.Linear] = OneDnnLinear
    for module in model.modules():
        module.__class__ = replacements.get(type(module), type(module))


@cache
def _mkl_is_slow() -> bool:
    """Detect an AMD processor, where MKL avoids its widest instructions and oneDNN is faster."""
    return torch.backends.mkldnn.is_available() and "AMD" in device_name(torch.device("cpu"))
