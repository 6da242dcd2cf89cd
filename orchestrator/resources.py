"""Dividing machines into seats. A seat runs one trial, then that trial's analyses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import joblib
import psutil
import torch
from pydantic import Field, PositiveInt

from workloads.errors import InputError
from workloads.settings import Settings

_MAX_THREADS = 16  # past this, a batch is too small to keep more of them busy
_THREADS_BESIDE_A_GPU = 2


class ResourceSettings(Settings):
    cpus: PositiveInt | None = None
    gpus: float | None = Field(None, ge=0, le=1)
    max_trials: PositiveInt | None = None
    checkpoint_seconds: float = Field(600, ge=0)
    storage_wait_seconds: float = Field(60, ge=0)


class Node(NamedTuple):
    cores: int
    gpus: int
    memory_bytes: float


@dataclass(frozen=True)
class Seats:
    count: int
    threads: int
    gpus: float


def this_machine() -> Node:
    memory = psutil.virtual_memory().total
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        memory = min(memory, int(limit))
    return Node(joblib.cpu_count(), torch.cuda.device_count(), memory)


def allocate(
    nodes: Sequence[Node], wanted: ResourceSettings, trials: int, bytes_per_trial: float
) -> Seats:
    """Seats that oversubscribe neither cores nor memory.

    `trials` counts the whole sweep, done or not: the number of threads can move the last digits
    of a result, so a sweep that is resumed must get the same.
    """
    has_gpus = any(node.gpus for node in nodes)
    gpus = float(has_gpus) if wanted.gpus is None else wanted.gpus
    if gpus and not has_gpus:
        raise InputError(f"resources.gpus is {gpus:g}, but there is no GPU here")
    usable = [node for node in nodes if node.cores >= (wanted.cpus or 1) and node.gpus >= gpus]
    if not usable:
        most = max((node.cores for node in nodes), default=0)
        raise InputError(f"resources.cpus is {wanted.cpus or 1}, but no node has more than {most}")

    def room(node: Node) -> int:
        if gpus:
            return node.gpus * math.floor(1 / gpus)
        return max(1, int(node.memory_bytes / bytes_per_trial))

    at_once = min(trials, wanted.max_trials or trials, sum(map(room, usable)))
    fair_share = min(sum(node.cores for node in usable) // at_once, *(n.cores for n in usable))
    threads = wanted.cpus or max(
        1, min(fair_share, _THREADS_BESIDE_A_GPU if gpus else _MAX_THREADS)
    )
    count = min(at_once, sum(min(node.cores // threads, room(node)) for node in usable))
    return Seats(count, threads, gpus)
