"""Choose a device and a precision, limit a process's share of it, and copy tensors to it."""

import gc
import logging
import platform
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import fields, is_dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor

from workloads.hardware import gpus

CPU = torch.device("cpu")

Precision = Literal["float32", "bfloat16"]
Tree = TypeVar("Tree")
"""A tensor, or dataclasses and dicts that hold tensors. Any other value stays on the host."""
_ALIGNMENT = 16  # bytes; Triton recompiles a kernel for a pointer that is not aligned to this


class ComputePath(NamedTuple):
    precision: Precision = "float32"
    kernel: str | None = None  # the name of the model's fused kernel, if it uses that

    def __str__(self) -> str:
        return f"{self.kernel or 'the plain path'} in {self.precision}"


PLAIN = ComputePath()


@cache
def best_device() -> torch.device:
    """Return a usable GPU or else the CPU, with a warning if a GPU is present but unusable."""
    if torch.cuda.is_available() and not gpus.failure():
        return _configured_gpu()
    if problem := gpus.check_gpus().problem:
        logging.getLogger(__name__).warning("This runs on the CPU, because %s", problem)
    return CPU


@cache
def _configured_gpu() -> torch.device:
    # cuDNN's LSTM rounds to TF32 by default, unlike the Orthogonal LSTM that it is compared with.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    # If Triton cannot compile, stop recent torch from using it for outer products and the like.
    if gpus.triton_problem() and (compiled := getattr(torch.backends, "python_native", None)):
        compiled.triton.enabled = False
    return torch.device("cuda")


def best_precision(device: torch.device) -> Precision:
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if native else "float32"


def mixed_precision(device: torch.device, precision: Precision) -> AbstractContextManager[None]:
    return torch.autocast(device.type, torch.bfloat16) if precision == "bfloat16" else nullcontext()


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpu_info = Path("/proc/cpuinfo")
    for line in cpu_info.read_text().splitlines() if cpu_info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def peak_memory_bytes(device: torch.device) -> int:
    """Return the most memory that this process has held on the device."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed as `torch.manual_seed` does, without the millisecond it spends on absent devices."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Flush denormals, which are slow on CPUs. Weight decay creates them in Adam's moments."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextmanager
def occupy(threads: int, gpu: bool, gpu_bytes: int | None = None) -> Iterator[torch.device]:
    """Use a share of the machine, and afterwards free its memory for the process's next task.

    With `gpu_bytes`, torch takes no more of the card than that, so that a process which needs more
    splits its own batches and does not starve those that share the card.
    """
    device = CPU
    if gpu:
        gpus.require_usable()
        device = _configured_gpu()
        total = torch.cuda.get_device_properties(device).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, (gpu_bytes or total) / total))
        torch.cuda.reset_peak_memory_stats()
    previous = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield device
    finally:
        torch.set_num_threads(previous)
        gc.collect()
        torch.cuda.empty_cache()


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
