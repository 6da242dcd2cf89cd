"""Move all the tensors of a step from the host to its device in one copy."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

Tree = TypeVar("Tree")
"""A tensor, or dataclasses and dicts that hold tensors. Any other value stays on the host."""

_ALIGNMENT = 16  # bytes; Triton recompiles a kernel for a pointer that is not aligned to this


class Staged(Generic[Tree]):
    """A tree that is ready to be sent: its tensors are in one buffer, which for a GPU is pinned."""

    def __init__(self, tree: Tree, device: torch.device) -> None:
        self.tree, self.device = tree, device
        if device.type != "cpu":
            _ = self.buffer  # fill it now, while the device is busy with earlier work

    def send(self) -> Tree:
        """Start the copy to the device, and return the tree there without waiting for it."""
        if self.device.type == "cpu":
            return self.tree
        return self.views_of(self.buffer.to(self.device, non_blocking=True))

    def views_of(self, buffer: Tensor) -> Tree:
        """Return the tree with its tensors replaced by views of a copy of the buffer."""
        views = self._views(buffer)
        return _map_tensors(lambda _: next(views), self.tree)

    @cached_property
    def shapes(self) -> tuple[tuple[torch.dtype, torch.Size], ...]:
        return tuple((tensor.dtype, tensor.shape) for tensor in self._tensors)

    @cached_property
    def buffer(self) -> Tensor:
        size = sum(_aligned(tensor.nbytes) for tensor in self._tensors)
        buffer = torch.empty(size, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        for view, tensor in zip(self._views(buffer), self._tensors, strict=True):
            view.copy_(tensor)
        return buffer

    @cached_property
    def _tensors(self) -> list[Tensor]:
        tensors: list[Tensor] = []
        _map_tensors(tensors.append, self.tree)
        return tensors

    def _views(self, buffer: Tensor) -> Iterator[Tensor]:
        start = 0
        for tensor in self._tensors:
            yield buffer[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape)
            start += _aligned(tensor.nbytes)


def to_device(tree: Tree, device: torch.device) -> Tree:
    return Staged(tree, device).send()


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, dict):
        return {name: _map_tensors(function, value) for name, value in tree.items()}
    if is_dataclass(tree) and not isinstance(tree, type):
        values = {field.name: getattr(tree, field.name) for field in fields(tree)}
        return replace(tree, **_map_tensors(function, values))
    return tree
