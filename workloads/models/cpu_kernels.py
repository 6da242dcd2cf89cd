"""The same mathematics as torch's layers, by routes that are faster or leaner on a CPU."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from workloads.devices import device_name

_LEVELS = 2**15  # a dropout rate is rounded to one part in this many


class OneDnnLinear(nn.Linear):
    """A dense layer as a 1 × 1 convolution, which torch hands to oneDNN instead of MKL."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu:
            return super().forward(input)
        image = input.reshape(1, 1, -1, self.in_features).permute(0, 3, 1, 2)  # channels last
        # Dilation does nothing to a 1 × 1 kernel, but on one thread torch asks oneDNN only with it.
        output = F.conv2d(image, self.weight[:, :, None, None], self.bias, dilation=2)
        return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], self.out_features)


class LeanDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p if self.training else 0.0)


def dropout(values: Tensor, rate: float) -> Tensor:
    """Torch's CPU dropout draws a double for each value, and keeps a float for the backward pass.

    This draws 16 bits and keeps a byte.
    """
    if not (rate and values.is_cpu):
        return F.dropout(values, rate) if rate else values
    words = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_()
    draws = words.view(torch.int16)[: values.numel()].view(values.shape).bitwise_and_(_LEVELS - 1)
    threshold = min(round(rate * _LEVELS), _LEVELS - 1)
    kept = (draws >= threshold).view(torch.uint8)
    return (values * kept).mul_(_LEVELS / (_LEVELS - threshold))


def use_cpu_kernels(model: nn.Module) -> None:
    """Change how the model's layers compute. Its parameters and their names stay as they are."""
    replacements: dict[type, type] = {nn.Dropout: LeanDropout}
    if _mkl_is_slow():
        replacements[nn.Linear] = OneDnnLinear
    for module in model.modules():
        module.__class__ = replacements.get(type(module), type(module))


@cache
def _mkl_is_slow() -> bool:
    """MKL keeps its widest instructions for Intel's processors: on AMD's it runs at half speed."""
    return torch.backends.mkldnn.is_available() and "AMD" in device_name(torch.device("cpu"))
