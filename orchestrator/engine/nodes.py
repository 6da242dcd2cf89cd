"""A cluster's nodes: those that it has or can get, and whether each is fit for a sweep."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal
from uuid import uuid4

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.engine.node_checks import examine_node, unfit_node
from orchestrator.planning.resources import Node, autoscaled_nodes
from orchestrator.storage import Location
from workloads.errors import InputError, headline
from workloads.hardware.gpus import Survey

_SECONDS_FOR_A_CHECK = 120


def obtainable(survey: Literal["none", "workers", "all"]) -> list[Node]:
    nodes = list(map(_node, _alive()))
    present = Counter((node.cores, node.gpus) for node in nodes)
    asked = [node for node in nodes if survey == "all" or (survey == "workers" and node.cores)]
    for node, answer in _ask(asked, lambda node: (examine_node, node.gpus)):
        known = (
            node.surveyed(answer) if isinstance(answer, Survey) else node._replace(problem=answer)
        )
        nodes[nodes.index(node)] = known
    for node in autoscaled_nodes():
        present[node.cores, node.gpus] -= 1
        if present[node.cores, node.gpus] < 0:
            nodes.append(node)
    return nodes


def check(workspace: Location, in_slots: Sequence[Node]) -> None:
    """Ask each of the nodes that is there already. One that joins later finds out at its first."""
    probe, present = f"logs/probe-{uuid4().hex[:8]}", [node for node in in_slots if node.ray_id]
    try:
        with (workspace / probe / "lock").lock():
            for _, problem in _ask(present, lambda _: (unfit_node, workspace.address, probe)):
                if problem:
                    raise InputError(problem)
    finally:
        (workspace / probe).remove_folder()


def _ask(
    nodes: Sequence[Node], call: Callable[[Node], tuple[Any, ...]]
) -> Iterator[tuple[Node, Any]]:
    """Run a function with its arguments on each node. An answer may be why the node gave none."""
    waiting = {}
    for node in nodes:
        function, *arguments = call(node)
        there = NodeAffinitySchedulingStrategy(node.ray_id, soft=False)
        task = ray.remote(function).options(num_cpus=0, scheduling_strategy=there)
        waiting[task.remote(*arguments)] = node
    while waiting:
        ready, _ = ray.wait(list(waiting), timeout=_SECONDS_FOR_A_CHECK)
        answer = ready[0] if ready else next(iter(waiting))
        node = waiting.pop(answer)
        yield node, _answer_of(node, answer)


def _answer_of(node: Node, answer: "ray.ObjectRef[Any]") -> Any:
    name = f"the node {node.host}"
    try:
        return ray.get(answer, timeout=0)
    except TimeoutError:
        return f"{name} did not answer in {_SECONDS_FOR_A_CHECK} s; check its mounts, or remove it"
    except RayError as error:
        if node.ray_id not in {each["NodeID"] for each in _alive()}:
            return None
        return f"{name} cannot run a task: {headline(getattr(error, 'cause', None) or error)}"


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _node(described: Mapping[str, Any]) -> Node:
    resources = described["Resources"]
    cores, gpus = (int(resources.get(name, 0)) for name in ("CPU", "GPU"))
    host, memory = described["NodeManagerHostname"], resources.get("memory") or math.inf
    return Node(cores, gpus, memory, host=host, ray_id=described["NodeID"])
