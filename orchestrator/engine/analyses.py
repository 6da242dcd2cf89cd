"""Analyses as Ray tasks."""

import os
from collections import deque
from collections.abc import Callable, Sequence

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.engine.worker_failures import RETRIES, give_up
from orchestrator.worker.tasks import TrialTask
from workloads.errors import GpuError, StorageError
from workloads.hardware.gpus import VISIBILITY, admits_one_process

Halt = StorageError | GpuError
"""What stops a whole sweep, where any other error fails one step."""


def _analyse(task: TrialTask, name: str) -> Halt | None:
    from orchestrator.worker import analyse  # torch belongs in the worker, not in the task's pickle

    try:
        analyse(task, name)
    except (StorageError, GpuError) as error:
        return error  # raised, it would come back as one of Ray's own
    return None


_remote = ray.remote(max_retries=RETRIES)(_analyse)
# CUDA keeps a process on the card that it first saw, whichever card Ray gives its next task.
_remote_on_a_gpu = ray.remote(max_retries=RETRIES, max_calls=1)(_analyse)


def run_in_this_slot(task: TrialTask) -> None:
    """From inside a trial that has just finished: run its analyses on its own cores and GPU.

    Tune's reused actors hold their resources until the sweep drains, so a task that asked for
    its own would starve. These ask for none, and the trial keeps the slot for them by waiting.
    """
    if task.gpus and admits_one_process():
        for name in task.missing_analyses():
            if halt := _analyse(task, name):
                raise halt
        return
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    gpu = {name: os.environ[name] for name in VISIBILITY if task.gpus and name in os.environ}
    remote = _remote.options(num_cpus=0, scheduling_strategy=here, runtime_env={"env_vars": gpu})
    for name in task.missing_analyses():
        _collect(remote.remote(task, name), task, name)


def run_backlog(
    tasks: Sequence[TrialTask], at_once: int, on_start: Callable[[TrialTask], None]
) -> None:
    """From the driver: the missing analyses of trials that were trained earlier."""
    waiting = deque((task, name) for task in tasks for name in task.missing_analyses())
    running: dict[ray.ObjectRef[Halt | None], tuple[TrialTask, str]] = {}
    while waiting or running:
        while waiting and len(running) < at_once:
            task, name = waiting.popleft()
            on_start(task)
            kind = _remote_on_a_gpu if task.gpus else _remote
            remote = kind.options(num_cpus=task.threads, num_gpus=task.gpus)
            running[remote.remote(task, name)] = task, name
        (ended,), _ = ray.wait(list(running))
        _collect(ended, *running.pop(ended))


def _collect(result: "ray.ObjectRef[Halt | None]", task: TrialTask, name: str) -> None:
    try:
        halt = ray.get(result)
    except RayError as error:
        give_up(task, name, error)
        return
    if halt:
        raise halt
