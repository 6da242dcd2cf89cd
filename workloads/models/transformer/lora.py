"""LoRA (Hu et al. 2022) through peft, and the frozen weights under it."""

from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import BeforeValidator, Field
from torch import Tensor, nn

from workloads.errors import InputError, unknown
from workloads.settings import Settings

ALL_LINEAR = "all-linear"


def _as_one_text(given: Any) -> Any:
    names = given.split(",") if isinstance(given, str) else given
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return given
    return ",".join(sorted({name.strip() for name in names} - {""}))


class LoraSettings(Settings):
    rank: int = Field(0, ge=0, le=4096, title="LoRA rank")
    """The rank of the adapters. With 0 there are none, and the whole model is tuned."""
    alpha: float | None = Field(None, gt=0, title="LoRA α")
    """The adapters' scale. By default it is twice the rank."""
    modules: Annotated[str, BeforeValidator(_as_one_text, str | list[str])] = Field(
        ALL_LINEAR, min_length=1, title="LoRA modules"
    )
    """The layers that get adapters, by the ends of their names, as in `[q_proj, v_proj]`. Such a
    list is one value, except under `grid`; a list of lists is an axis."""

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"alpha": self.alpha or 2.0 * self.rank}

    def peft_config(self, targets: list[str], **others: Any) -> Any:
        from peft import LoraConfig

        alpha: Any = self.alpha or 2 * self.rank
        return LoraConfig(r=self.rank, lora_alpha=alpha, target_modules=targets, **others)

    def inject(self, transformer: Any) -> None:
        """Add the adapters in place. They start at 0, so the model's outputs stay as they were."""
        from peft import inject_adapter_in_model

        targets = self._targets(transformer)
        transposed = not isinstance(transformer.get_submodule(targets[0]), nn.Linear)
        inject_adapter_in_model(self.peft_config(targets, fan_in_fan_out=transposed), transformer)
        for weights in transformer.parameters():
            if weights.requires_grad:  # peft gives them the type of the weights that they adapt
                weights.data = weights.data.float()

    def _targets(self, transformer: Any) -> list[str]:
        """Match the names as peft does, by their ends, but refuse each one that matches nothing."""
        layers = [name for name in dense_layers(transformer) if not name.startswith("pooler")]
        if self.modules == ALL_LINEAR:
            return layers
        targets = []
        for wanted in self.modules.split(","):
            if not (found := [name for name in layers if f".{name}".endswith(f".{wanted}")]):
                endings = {name.rpartition(".")[2] for name in layers} | {ALL_LINEAR}
                raise InputError(f"lora.modules: {unknown('layer', wanted, endings)}")
            targets += found
        return targets


def dense_layers(model: nn.Module) -> dict[str, Any]:
    """Return the linear layers by name, with GPT-2's, which store their weights transposed."""
    from transformers.pytorch_utils import Conv1D

    return {n: each for n, each in model.named_modules() if isinstance(each, nn.Linear | Conv1D)}


def store_in_bfloat16(model: nn.Module) -> None:
    """Halve the memory of the frozen matrices. The model still computes in its inputs' type."""
    matrices = set()
    for layer in dense_layers(model).values():
        if not layer.weight.requires_grad:
            matrices.add(layer.weight)
            layer.forward = _FrozenDense(layer)
    for layer in model.modules():
        if isinstance(layer, nn.Embedding) and not layer.weight.requires_grad:
            matrices.add(layer.weight)
            layer.register_forward_hook(_as_float32)
    for weights in model.parameters():
        weights.data = weights.data.to(torch.bfloat16 if weights in matrices else torch.float32)


def _as_float32(_layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
    return output.float()


class _FrozenDense:
    def __init__(self, layer: Any) -> None:
        self._layer = layer

    def __call__(self, inputs: Tensor) -> Tensor:
        layer = self._layer
        weight = layer.weight if isinstance(layer, nn.Linear) else layer.weight.T
        if torch.is_autocast_enabled(inputs.device.type):
            return F.linear(inputs, weight, layer.bias)
        product = _WidenedProduct.apply(inputs, weight)
        return product if layer.bias is None else product + layer.bias


class _WidenedProduct(torch.autograd.Function):
    """Widens a weight for each use. Autograd would keep a float32 copy of every layer at once."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(weight)
        return F.linear(inputs, weight.to(inputs.dtype))

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor, None]:
        return _WidenedProduct.apply(incoming, ctx.saved_tensors[0].T), None
