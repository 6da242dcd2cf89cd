"""Time contenders in turn, so that a machine's drift affects all alike, and report the results."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import truediv
from statistics import median
from typing import Any

import torch

from workloads.hardware.devices import best_precision, device_name
from workloads.hardware.torch_private import peak_cpu_bytes
from workloads.training.steps import Stepper

Say = Callable[[str], None]
Contender = Callable[[], object]
Benchmark = Callable[[int | None, Say], list["Comparison"]]
"""Takes the number of rounds, or None for its default, and a function that shows progress."""

OURS = "xstance"
_REPEATS = {"cpu": 3, "cuda": 9}


@dataclass(frozen=True)
class Comparison:
    task: str
    hardware: str
    seconds: dict[str, list[float]]
    """Each round's time, for xstance and for each baseline. The main baseline comes first."""
    peak_bytes: dict[str, int]  # from `compare`: of new tensors only, so without the weights
    notes: tuple[str, ...] = ()

    @property
    def speedups(self) -> dict[str, float]:
        """For each baseline, the median of the per-round ratios, in which drift cancels."""
        ours, theirs = self.seconds[OURS], (each for each in self.seconds if each != OURS)
        return {name: median(map(truediv, self.seconds[name], ours)) for name in theirs}

    def text(self) -> str:
        return "\n".join([self.task, self.hardware, *map(self._line, self.seconds), *self.notes])

    def _line(self, name: str) -> str:
        times, megabytes = self.seconds[name], self.peak_bytes[name] / 1e6
        spread = f" ({_rounded(min(times))} to {_rounded(max(times))})" if len(times) > 1 else ""
        line = f"  {name}: {_rounded(median(times))} s{spread}, {megabytes:,.0f} MB"
        if name == OURS:
            return line
        if (ratio := self.speedups[name]) >= 1:
            return f"{line}; xstance is {ratio:.2f} times as fast"
        return f"{line}; xstance takes {1 / ratio:.2f} times as long"


def _rounded(seconds: float) -> str:
    return f"{seconds:.3g}" if seconds < 100 else f"{seconds:,.0f}"


def document(name: str, shapes: Sequence[Comparison]) -> dict[str, Any]:
    return {
        "benchmark": name,
        "speedup": next(iter(shapes[0].speedups.values()), None),
        "shapes": [vars(each) | {"speedups": each.speedups} for each in shapes],
    }


def compare(
    task: str,
    contenders: Mapping[str, Contender],
    device: torch.device,
    repeats: int | None,
    say: Say,
    warm_ups: Mapping[str, Contender] | None = None,
) -> Comparison:
    """Time the contenders. Memory is measured during the warm-up, because profiling is slow.

    On a CPU, profiling also takes kilobytes for each operation, so a contender that loops over
    small ones has a shorter warm-up in `warm_ups`: the part of its work that takes the most memory.
    """
    peaks = {}
    for name, contender in {**contenders, **(warm_ups or {})}.items():
        say(f"warm-up, {name}")
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
            before = torch.cuda.memory_allocated(device)
            contender()
            peaks[name] = torch.cuda.max_memory_allocated(device) - before
            contender()  # a CUDA graph is recorded the second time that its shapes occur
        else:
            peaks[name] = peak_cpu_bytes(contender)
    seconds = time_in_turns(contenders, device, repeats or _REPEATS[device.type], say)
    return Comparison(task, hardware(device), seconds, peaks)


def time_in_turns(
    contenders: Mapping[str, Contender], device: torch.device, repeats: int, say: Say
) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for round_ in range(1, repeats + 1):
        for name, contender in contenders.items():
            seconds[name].append(seconds_of(contender, device))
            say(f"round {round_} of {repeats}, {name}: {seconds[name][-1]:.3g} s")
    return seconds


def hardware(device: torch.device) -> str:
    threads, version = f"{torch.get_num_threads()} threads", f"torch {torch.__version__}"
    numbers = "float32" if best_precision(device) == "float32" else "bfloat16 in transformers"
    return ", ".join([device_name(device), threads, version, numbers])


def path_notes(stepper: Stepper) -> tuple[str, ...]:
    """Name the compute path that was timed, so that a fallback cannot pass for the fast one."""
    graphs = ", with CUDA graphs" if stepper.graphed else ""
    return f"xstance took {stepper.model.path}{graphs}.", *stepper.model.fallbacks


def seconds_of(contender: Contender, device: torch.device) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize(device)
    started = time.perf_counter()
    contender()
    synchronize(device)
    return time.perf_counter() - started
