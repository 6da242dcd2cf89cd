"""Timing contenders in turn, so that a machine's drift falls on all of them alike."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from operator import truediv
from statistics import median
from typing import Any

import torch

from workloads.devices import device_name

Say = Callable[[str], None]
OURS = "xstance"
_REPEATS = 3


@dataclass(frozen=True)
class Comparison:
    task: str
    hardware: str
    seconds: dict[str, list[float]]
    """Each round's time, for xstance and for the baselines, the main one first."""
    notes: tuple[str, ...] = ()
    peak_bytes: dict[str, int] = field(default_factory=dict)
    """Of the tensors that a contender makes, and so without the weights."""

    @property
    def speedups(self) -> dict[str, float]:
        """Each is the median of the rounds' own ratios, in which drift cancels."""
        ours, theirs = self.seconds[OURS], (each for each in self.seconds if each != OURS)
        return {name: median(map(truediv, self.seconds[name], ours)) for name in theirs}

    def document(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "hardware": self.hardware,
            "speedup": next(iter(self.speedups.values())),
            "speedups": self.speedups,
            "seconds": self.seconds,
            "peak_bytes": self.peak_bytes,
            "notes": self.notes,
        }

    def text(self) -> str:
        lines = [self.task, self.hardware]
        for name, times in self.seconds.items():
            ratio = f"; xstance is {self.speedups[name]:.2f} times as fast" if name != OURS else ""
            memory = f", {self.peak_bytes[name] / 1e6:,.0f} MB" if name in self.peak_bytes else ""
            spread = f"{min(times):.3g} to {max(times):.3g}"
            lines.append(f"  {name}: {median(times):.3g} s ({spread}){memory}{ratio}")
        return "\n".join([*lines, *self.notes])


def compare(
    task: str,
    contenders: Mapping[str, Callable[[], object]],
    device: torch.device,
    repeats: int | None,
    say: Say,
    *,
    with_memory: bool = False,
) -> Comparison:
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    repeats = repeats or _REPEATS
    for round_ in range(repeats + 1):
        for name, contender in contenders.items():
            elapsed = _time(contender, device)
            stage = f"round {round_} of {repeats}" if round_ else "warm-up"
            say(f"{stage}, {name}: {elapsed:.3g} s")
            if round_:
                seconds[name].append(elapsed)
    threads, torch_version = f"{torch.get_num_threads()} threads", f"torch {torch.__version__}"
    hardware = ", ".join([device_name(device), threads, torch_version])
    peaks = {name: _peak_bytes(each, device) for name, each in contenders.items() if with_memory}
    return Comparison(task, hardware, seconds, peak_bytes=peaks)


def _peak_bytes(contender: Callable[[], object], device: torch.device) -> int:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        contender()
        return torch.cuda.max_memory_allocated(device) - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it announces each start and stop
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        contender()
    assert profile.kineto_results
    changes = (each for each in profile.kineto_results.events() if each.name() == "[memory]")
    return max(accumulate(each.nbytes() for each in sorted(changes, key=lambda e: e.start_ns())))


def _time(contender: Callable[[], object], device: torch.device) -> float:
    started = time.perf_counter()
    contender()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - started
