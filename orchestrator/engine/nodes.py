"""A cluster's nodes: those that it has or can get, and whether each is fit for a sweep."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.readiness import unfit_node
from orchestrator.resources import Node, autoscaled_nodes
from orchestrator.storage import Location
from workloads.errors import InputError, headline

_SECONDS_FOR_A_CHECK = 120


def obtainable() -> list[Node]:
    nodes = [_node(each["Resources"]) for each in _alive()]
    present = Counter((node.cores, node.gpus) for node in nodes)
    for node in autoscaled_nodes():
        present[node.cores, node.gpus] -= 1
        if present[node.cores, node.gpus] < 0:
            nodes.append(node)
    return nodes


def check(workspace: Location, seated: Sequence[Node]) -> None:
    """Ask each node that is like one of `seated`. One that joins later finds out at its first."""
    probe, task = f"logs/probe-{uuid4().hex[:8]}", ray.remote(num_cpus=0)(unfit_node)
    try:
        with (workspace / probe / "lock").lock():
            waiting = {
                task.options(
                    scheduling_strategy=NodeAffinitySchedulingStrategy(each["NodeID"], soft=False)
                ).remote(workspace.address, probe): each
                for each in _alive()
                if _node(each["Resources"]) in seated
            }
            while waiting:
                ready, _ = ray.wait(list(waiting), timeout=_SECONDS_FOR_A_CHECK)
                answer = ready[0] if ready else next(iter(waiting))
                if problem := _problem(answer, waiting.pop(answer)):
                    raise InputError(problem)
    finally:
        (workspace / probe).remove_folder()


def _problem(answer: "ray.ObjectRef[str | None]", node: dict[str, Any]) -> str | None:
    name = f"the node {node['NodeManagerHostname']}"
    try:
        return ray.get(answer, timeout=0)
    except TimeoutError:
        return f"{name} did not answer in {_SECONDS_FOR_A_CHECK} s; check its mounts, or remove it"
    except RayError as error:
        if node["NodeID"] not in {each["NodeID"] for each in _alive()}:
            return None
        return f"{name} cannot run a task: {headline(getattr(error, 'cause', None) or error)}"


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _node(resources: Mapping[str, float]) -> Node:
    cores, gpus = (int(resources.get(name, 0)) for name in ("CPU", "GPU"))
    return Node(cores, gpus, resources.get("memory") or math.inf)
