"""Run analyses as Ray tasks, from inside a trial or from the driver."""

import os
from collections import deque
from collections.abc import Callable, Sequence

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.engine.worker_failures import RETRIES, give_up
from orchestrator.worker import analyse
from orchestrator.worker.tasks import TrialTask
from workloads.errors import GpuError, StorageError
from workloads.hardware.gpus import VISIBILITY, admits_one_process

FatalError = StorageError | GpuError
"""These errors stop the whole sweep. Any other fails only its own task."""


def _analyse(task: TrialTask, name: str) -> FatalError | None:
    try:
        analyse(task, name)
    except (StorageError, GpuError) as error:
        return error  # Ray would wrap a raised error in one of its own
    return None


_remote = ray.remote(max_retries=RETRIES)(_analyse)
# CUDA keeps a process on the card that it first saw, whichever card Ray gives its next task.
_remote_on_a_gpu = ray.remote(max_retries=RETRIES, max_calls=1)(_analyse)


def run_in_this_slot(task: TrialTask) -> None:
    """Run the analyses of a trial that has just been trained, on that trial's cores and GPU.

    Tune's reused actors hold their resources until the sweep ends, so a Ray task that asked for
    its own would starve. These ask for none, and the trial keeps its slot while it waits for them.
    """
    if task.gpus and admits_one_process():
        for name in task.missing_analyses():
            if fatal := _analyse(task, name):
                raise fatal
        return
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    gpu = {name: os.environ[name] for name in VISIBILITY if task.gpus and name in os.environ}
    remote = _remote.options(num_cpus=0, scheduling_strategy=here, runtime_env={"env_vars": gpu})
    for name in task.missing_analyses():
        _collect(remote.remote(task, name), task, name)


def run_backlog(
    tasks: Sequence[TrialTask], at_once: int, on_start: Callable[[TrialTask], None]
) -> None:
    """Run the missing analyses of trials that an earlier command trained."""
    waiting = deque((task, name) for task in tasks for name in task.missing_analyses())
    running: dict[ray.ObjectRef[FatalError | None], tuple[TrialTask, str]] = {}
    while waiting or running:
        while waiting and len(running) < at_once:
            task, name = waiting.popleft()
            on_start(task)
            kind = _remote_on_a_gpu if task.gpus else _remote
            remote = kind.options(num_cpus=task.threads, num_gpus=task.gpus)
            running[remote.remote(task, name)] = task, name
        (ended,), _ = ray.wait(list(running))
        _collect(ended, *running.pop(ended))


def _collect(result: "ray.ObjectRef[FatalError | None]", task: TrialTask, name: str) -> None:
    try:
        fatal = ray.get(result)
    except RayError as error:
        give_up(task, name, error)
        return
    if fatal:
        raise fatal
