"""Timing contenders in turn, so that a machine's drift falls on all of them alike."""

import os
import time
from collections.abc import Callable, Mapping
from itertools import accumulate

import torch

from workloads.benchmarks.results import Comparison, Say
from workloads.hardware.devices import best_precision, device_name
from workloads.training.steps import Stepper

Contender = Callable[[], object]

_REPEATS = {"cpu": 3, "cuda": 9}


def compare(
    task: str,
    contenders: Mapping[str, Contender],
    device: torch.device,
    repeats: int | None,
    say: Say,
    warm_ups: Mapping[str, Contender] | None = None,
) -> Comparison:
    """Memory is measured in the warm-up, because watching it takes time.

    On a CPU it also takes kilobytes for each operation, so a contender that loops over small ones
    has a shorter warm-up in `warm_ups`: the part of its work that takes the most memory.
    """
    peaks = {}
    for name, contender in {**contenders, **(warm_ups or {})}.items():
        say(f"warm-up, {name}")
        peaks[name] = _peak_bytes(contender, device)
        if device.type == "cuda":
            contender()  # a CUDA graph is recorded the second time that its shapes come
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    repeats = repeats or _REPEATS[device.type]
    for round_ in range(1, repeats + 1):
        for name, contender in contenders.items():
            seconds[name].append(seconds_of(contender, device))
            say(f"round {round_} of {repeats}, {name}: {seconds[name][-1]:.3g} s")
    return Comparison(task, hardware(device), seconds, peaks)


def hardware(device: torch.device) -> str:
    threads, version = f"{torch.get_num_threads()} threads", f"torch {torch.__version__}"
    numbers = "float32" if best_precision(device) == "float32" else "bfloat16 in transformers"
    return ", ".join([device_name(device), threads, version, numbers])


def path_notes(stepper: Stepper) -> tuple[str, ...]:
    """Which path was timed, so that a fall back to a slower one cannot pass for the fast one."""
    graphs = ", with CUDA graphs" if stepper.graphed else ""
    return f"xstance took {stepper.model.path}{graphs}.", *stepper.model.fallbacks


def seconds_of(contender: Contender, device: torch.device) -> float:
    _wait_for(device)
    started = time.perf_counter()
    contender()
    _wait_for(device)
    return time.perf_counter() - started


def _wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def _peak_bytes(contender: Contender, device: torch.device) -> int:
    """Of the tensors that a contender makes, and so without the weights."""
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
