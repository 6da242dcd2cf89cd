"""Dividing machines into seats. A seat runs one trial, then that trial's analyses."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import joblib
import psutil
import torch
from pydantic import Field, PositiveInt, field_validator

from workloads.errors import InputError, brief
from workloads.settings import Settings

AUTOSCALER = "XSTANCE_AUTOSCALER"
_A_GROUP = "nodes=8,cpus=4,gpus=1"
_MAX_THREADS = 16  # past this, a batch is too small to keep more of them busy
_THREADS_BESIDE_A_GPU = 2
_SMALLEST_SHARE = 0.01


class ResourceSettings(Settings):
    cpus: PositiveInt | None = None
    gpus: float | None = Field(None, ge=0)
    parallel: PositiveInt | None = None
    checkpoint_seconds: float = Field(600, ge=0)
    storage_wait_seconds: float = Field(60, ge=0)

    @field_validator("gpus")
    @classmethod
    def _is_a_share_of_one(cls, gpus: float | None) -> float | None:
        if gpus and not _SMALLEST_SHARE <= gpus <= 1:
            raise ValueError(
                f"a trial's share of one GPU is 0, or {_SMALLEST_SHARE} to 1, not {gpus:g}"
            )
        return gpus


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
    """Within its container's limits and its SLURM allocation, which SLURM need not enforce."""
    cores, memory = joblib.cpu_count(), psutil.virtual_memory().total
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        memory = min(memory, int(limit))
    cores = min(cores, _allocated("CPUS_ON_NODE") or cores)
    megabytes = _allocated("MEM_PER_NODE") or _allocated("MEM_PER_CPU") * cores
    gpus = torch.cuda.device_count()
    if "SLURM_JOB_ID" in os.environ:
        gpus = min(gpus, _allocated("GPUS_ON_NODE"))
    return Node(cores, gpus, min(memory, megabytes * 2**20 or memory))


def autoscaled_nodes() -> list[Node]:
    """All the workers that the cluster may have at once. Ray's autoscaler does not tell a job."""
    nodes = []
    for group in os.environ.get(AUTOSCALER, "").split():
        if not (sizes := re.fullmatch(r"nodes=(\d{1,4}),cpus=(\d+),gpus=(\d+)", group)):
            raise InputError(f"{AUTOSCALER} should look like {_A_GROUP}, not {brief(group)}")
        count, cores, gpus = map(int, sizes.groups())
        nodes += [Node(cores, gpus, math.inf)] * count
    return nodes


def usable(nodes: Sequence[Node], wanted: ResourceSettings) -> list[Node]:
    """Those that trials will run on: unless told otherwise, the ones with GPUs if there are any."""
    working = [node for node in nodes if node.cores]
    to_come = f"if an autoscaler would add one, say so on the head: {AUTOSCALER}={_A_GROUP}"
    if not working:
        raise InputError(f"the cluster has no node with a CPU for trials; start one, or {to_come}")
    with_gpus = [node for node in working if node.gpus]
    if wanted.gpus and not with_gpus:
        raise InputError(
            f"resources.gpus is {wanted.gpus:g}, but there is no GPU here; "
            f"add --set resources.gpus=0, or {to_come}"
        )
    kind = with_gpus if with_gpus and wanted.gpus != 0 else working
    if (wanted.cpus or 1) > (most := max(node.cores for node in kind)):
        which = "node with a GPU" if kind is with_gpus else "node"
        raise InputError(
            f"resources.cpus is {wanted.cpus}, but no {which} has more than {most}; set it lower"
        )
    return [node for node in kind if node.cores >= (wanted.cpus or 1)]


def allocate(
    nodes: Sequence[Node],
    wanted: ResourceSettings,
    trials: int,
    bytes_per_trial: float,
    most_on_a_gpu: int = 1,
) -> Seats:
    """Seats that oversubscribe neither cores nor memory.

    `trials` counts the whole sweep, done or not: the number of threads can move the last digits
    of a result, so a sweep that is resumed must get the same.
    """
    nodes, trials = usable(nodes, wanted), min(trials, wanted.parallel or trials)
    gpus = wanted.gpus
    if gpus is None:
        gpus = _share(nodes, wanted.cpus or 1, trials, most_on_a_gpu) if nodes[0].gpus else 0

    def room(node: Node) -> int:
        if gpus:
            return node.gpus * math.floor(1 / gpus)
        return max(1, int(min(node.memory_bytes / bytes_per_trial, node.cores)))

    at_once = min(trials, sum(map(room, nodes)))
    fair_share = min(sum(node.cores for node in nodes) // at_once, *(n.cores for n in nodes))
    threads = wanted.cpus or max(
        1, min(fair_share, _THREADS_BESIDE_A_GPU if gpus else _MAX_THREADS)
    )
    count = min(at_once, sum(min(node.cores // threads, room(node)) for node in nodes))
    return Seats(count, threads, gpus)


def _share(nodes: Sequence[Node], threads: int, trials: int, most_on_a_gpu: int) -> float:
    """No smaller than is needed, because Ray fills one card before it starts on the next."""
    needed = math.ceil(trials / sum(node.gpus for node in nodes))
    fed = min(node.cores // threads // node.gpus for node in nodes)
    return math.floor(100 / max(1, min(needed, fed, most_on_a_gpu))) / 100


def _allocated(what: str) -> int:
    value = os.environ.get(f"SLURM_{what}", "")
    return int(value) if value.isdigit() else 0
