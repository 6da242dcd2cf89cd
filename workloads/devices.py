"""Where a model runs, and in which precision."""

import gc
import platform
import resource
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import torch


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def precision(device: torch.device) -> str:
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if native else "float32"


def mixed_precision(device: torch.device) -> AbstractContextManager[None]:
    narrow = precision(device) == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16) if narrow else nullcontext()


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpu_info = Path("/proc/cpuinfo")
    for line in cpu_info.read_text().splitlines() if cpu_info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def peak_memory_bytes(device: torch.device) -> int:
    """The most that this process has held on the device."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def seed_generators(seed: int, device: torch.device) -> None:
    """What `torch.manual_seed` does, without the millisecond that it spends on absent devices."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Weight decay takes unused embeddings' moments below 1e-38, where CPUs are very slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextmanager
def occupy(threads: int, gpu: bool) -> Iterator[torch.device]:
    """Use a share of the machine, and leave its memory free for the process's next job."""
    previous = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield best_device() if gpu else torch.device("cpu")
    finally:
        torch.set_num_threads(previous)
        gc.collect()
        torch.cuda.empty_cache()
