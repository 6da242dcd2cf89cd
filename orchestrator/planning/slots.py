"""Decide how many trials run at once on each node, and the CPUs and GPU share of each.

A slot runs one trial, then that trial's analyses.
"""

import math
import os
import re
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import joblib
import psutil
import torch

from orchestrator.sweeps.resources import SMALLEST_SHARE, ResourceSettings
from workloads.errors import GpuError, InputError, brief
from workloads.hardware.gpus import GpuReport, check_gpus

AUTOSCALER = "XSTANCE_AUTOSCALER"
_EXAMPLE_GROUP = "nodes=8,cpus=4,gpus=1"
_MAX_THREADS = 16  # past this, a batch is too small to keep more of them busy
_THREADS_BESIDE_A_GPU = 2
_SHARES_OF_A_GPU = 10_000  # Ray counts no finer
_UNSEEN_CARD_BYTES = 15e9  # free on a card that an autoscaler has yet to bring
_CUDA_BYTES = 1.5e9  # GPU memory that a trial's and its analyses' processes take beyond tensors


class Node(NamedTuple):
    cores: int
    gpus: int
    memory_bytes: float
    gpu_report: GpuReport = GpuReport()  # of its GPUs, once they have been examined
    host: str = ""
    ray_id: str = ""
    problem: str | None = None  # why it could not be examined

    def with_gpu_report(self, gpu_report: GpuReport) -> "Node":
        return self._replace(gpus=gpu_report.gpus, gpu_report=gpu_report)

    @property
    def free_gpu_bytes(self) -> float:
        """The free memory of the node's fullest card."""
        return min((card.free_bytes for card in self.gpu_report.cards), default=_UNSEEN_CARD_BYTES)


class Needs(NamedTuple):
    """Roughly the memory that one trial takes, in bytes."""

    on_cpus: float
    beside_a_gpu: float = 0  # host memory, when training on a GPU
    on_a_gpu: float = math.inf  # for its tensors; with no estimate it takes a whole card


@dataclass(frozen=True)
class Slots:
    count: int
    threads: int
    gpus: float
    gpu_bytes: int | None = None  # each slot's memory limit, if xstance divided the card


def this_machine() -> Node:
    """Describe this machine within its container's limits and its SLURM allocation.

    SLURM does not always enforce the allocation itself.
    """
    cores, memory = joblib.cpu_count(), psutil.virtual_memory().total
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        memory = min(memory, int(limit))
    cores = min(cores, _allocated("CPUS_ON_NODE") or cores)
    megabytes = _allocated("MEM_PER_NODE") or _allocated("MEM_PER_CPU") * cores
    gpus = min(torch.cuda.device_count(), _most_gpus())
    return Node(cores, gpus, min(memory, megabytes * 2**20 or memory), host=socket.gethostname())


def this_machine_with_gpus() -> Node:
    """Describe this machine with the GPUs that its driver lists, usable or not. Takes seconds."""
    found = check_gpus() if _most_gpus() else GpuReport()
    return this_machine().with_gpu_report(found._replace(gpus=min(found.gpus, _most_gpus())))


def autoscaled_nodes() -> list[Node]:
    """Return the workers that the cluster may scale up to, which Ray does not tell a job."""
    nodes = []
    for group in os.environ.get(AUTOSCALER, "").split():
        if not (sizes := re.fullmatch(r"nodes=(\d{1,4}),cpus=(\d+),gpus=(\d+)", group)):
            raise InputError(f"{AUTOSCALER} should look like {_EXAMPLE_GROUP}, not {brief(group)}")
        count, cores, gpus = map(int, sizes.groups())
        nodes += [Node(cores, gpus, math.inf)] * count
    return nodes


def candidates(nodes: Sequence[Node], wanted: ResourceSettings) -> list[Node]:
    """Return the nodes that trials will run on: by default those with GPUs, if there are any."""
    working = [node for node in nodes if node.cores]
    hint = f"if an autoscaler would add one, say so on the head: {AUTOSCALER}={_EXAMPLE_GROUP}"
    if not working:
        raise InputError(f"the cluster has no node with a CPU for trials; start one, or {hint}")
    with_gpus = [node for node in working if node.gpus]
    if wanted.gpus and not with_gpus:
        raise InputError(
            f"resources.gpus is {wanted.gpus:g}, but there is no GPU here; "
            f"add --set resources.gpus=0, or {hint}"
        )
    kind = with_gpus if with_gpus and wanted.gpus != 0 else working
    if (wanted.cpus or 1) > (most := max(node.cores for node in kind)):
        which = "node with a GPU" if kind is with_gpus else "node"
        raise InputError(
            f"resources.cpus is {wanted.cpus}, but no {which} has more than {most}; set it lower"
        )
    return [node for node in kind if node.cores >= (wanted.cpus or 1)]


def usable(nodes: Sequence[Node], wanted: ResourceSettings) -> list[Node]:
    """Return the candidate nodes, and raise if the Python or GPUs of any would not work."""
    for node in (chosen := candidates(nodes, wanted)):
        if node.problem:
            raise InputError(node.problem)
        if node.gpu_report.problem and wanted.gpus != 0:
            raise GpuError(gpu_refusal(node.host, node.gpu_report.problem))
    return chosen


def gpu_refusal(host: str, problem: str) -> str:
    return f"on {host}, {problem}\nTo train on CPUs instead, add --set resources.gpus=0."


def allocate(
    nodes: Sequence[Node],
    wanted: ResourceSettings,
    trials: int,
    needs: Needs,
    left: int | None = None,
) -> Slots:
    """Choose slots that oversubscribe neither cores, host memory nor GPU memory.

    `trials` counts the whole sweep, done or not: the number of threads can move the last digits of
    a result, so a sweep that is resumed must get the same. Cards are divided among only those that
    are `left`.
    """
    nodes = usable(nodes, wanted)
    trials = min(trials, wanted.parallel or trials)
    gpus, gpu_bytes = wanted.gpus or 0, None
    if wanted.gpus is None and nodes[0].gpus:
        sharing = _on_one_card(nodes, wanted.cpus or 1, min(left or trials, trials), needs)
        gpus = _SHARES_OF_A_GPU // sharing / _SHARES_OF_A_GPU
        if sharing > 1:
            gpu_bytes = int(min(node.free_gpu_bytes for node in nodes) / sharing - _CUDA_BYTES)

    def room(node: Node) -> int:
        """Return how many trials the node's cards, or else its memory and cores, can hold."""
        if gpus:
            return node.gpus * math.floor(1 / gpus)
        return max(1, int(min(node.memory_bytes / needs.on_cpus, node.cores)))

    at_once = min(trials, sum(map(room, nodes)))
    fair_share = min(sum(node.cores for node in nodes) // at_once, *(n.cores for n in nodes))
    most_threads = _THREADS_BESIDE_A_GPU if gpus else _MAX_THREADS
    threads = wanted.cpus or max(1, min(fair_share, most_threads))
    count = min(at_once, sum(min(node.cores // threads, room(node)) for node in nodes))
    return Slots(count, threads, gpus, gpu_bytes)


def _on_one_card(nodes: Sequence[Node], threads: int, trials: int, needs: Needs) -> int:
    """Return how many trials share a card.

    It is no more than necessary, because Ray fills one card before it starts on the next.
    """

    def fitting(node: Node) -> float:
        by_host = min(node.cores // threads, node.memory_bytes / max(needs.beside_a_gpu, 1))
        by_card = node.free_gpu_bytes / (needs.on_a_gpu + _CUDA_BYTES)
        return 1 if node.gpu_report.exclusive else min(by_host / node.gpus, by_card)

    needed = math.ceil(trials / sum(node.gpus for node in nodes))
    return max(1, int(min(needed, 1 / SMALLEST_SHARE, *map(fitting, nodes))))


def _most_gpus() -> int:
    return _allocated("GPUS_ON_NODE") if "SLURM_JOB_ID" in os.environ else sys.maxsize


def _allocated(what: str) -> int:
    """Return how much SLURM has allocated, or 0 if it does not say."""
    value = os.environ.get(f"SLURM_{what}", "")
    return int(value) if value.isdigit() else 0
