"""List a cluster's nodes, and run `node_checks` on each of them."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal
from uuid import uuid4

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.engine.node_checks import examine_node, workspace_problem
from orchestrator.planning.slots import Node, autoscaled_nodes
from orchestrator.storage import Location
from workloads.errors import InputError, headline
from workloads.hardware.gpus import GpuReport

_SECONDS_FOR_A_CHECK = 120


def available(examine: Literal["none", "workers", "all"]) -> list[Node]:
    """Return the live nodes, and any that an autoscaler would add. Examine the GPUs of some."""
    nodes = _alive()
    present = Counter((node.cores, node.gpus) for node in nodes)
    asked = [node for node in nodes if examine == "all" or (examine == "workers" and node.cores)]
    for node, answer in _ask(asked, lambda node: (examine_node, node.gpus)):
        worked = isinstance(answer, GpuReport)
        examined = node.with_gpu_report(answer) if worked else node._replace(problem=answer)
        nodes[nodes.index(node)] = examined
    for node in autoscaled_nodes():
        present[node.cores, node.gpus] -= 1
        if present[node.cores, node.gpus] < 0:
            nodes.append(node)
    return nodes


def check(workspace: Location, in_slots: Sequence[Node]) -> None:
    """Check that each live node can use the workspace. A later one finds out at its first task."""
    probe, present = f"logs/probe-{uuid4().hex[:8]}", [node for node in in_slots if node.ray_id]
    try:
        with (workspace / probe / "lock").lock():
            answers = _ask(present, lambda _: (workspace_problem, workspace.address, probe))
            if problem := next((answer for _, answer in answers if answer), None):
                raise InputError(problem)
    finally:
        (workspace / probe).remove_folder()


def _ask(
    nodes: Sequence[Node], call: Callable[[Node], tuple[Any, ...]]
) -> Iterator[tuple[Node, Any]]:
    """Run a function on each node, and yield its answer or the reason why it gave none."""
    waiting = {}
    for node in nodes:
        function, *arguments = call(node)
        there = NodeAffinitySchedulingStrategy(node.ray_id, soft=False)
        task = ray.remote(function).options(num_cpus=0, scheduling_strategy=there)
        waiting[task.remote(*arguments)] = node
    while waiting:
        ready, _ = ray.wait(list(waiting), timeout=_SECONDS_FOR_A_CHECK)
        reference = ready[0] if ready else next(iter(waiting))
        node = waiting.pop(reference)
        name = f"the node {node.host}"
        try:
            answer = ray.get(reference, timeout=0)
        except TimeoutError:
            answer = (
                f"{name} did not answer in {_SECONDS_FOR_A_CHECK} s; check its mounts, or remove it"
            )
        except RayError as error:
            reason = headline(getattr(error, "cause", None) or error)
            has_left = node.ray_id not in {each.ray_id for each in _alive()}
            answer = None if has_left else f"{name} cannot run a task: {reason}"
        yield node, answer


def _alive() -> list[Node]:
    nodes = []
    for each in filter(lambda node: node["Alive"], ray.nodes()):
        resources = each["Resources"]
        cores, gpus = (int(resources.get(name, 0)) for name in ("CPU", "GPU"))
        host, memory = each["NodeManagerHostname"], resources.get("memory") or math.inf
        nodes.append(Node(cores, gpus, memory, host=host, ray_id=each["NodeID"]))
    return nodes
