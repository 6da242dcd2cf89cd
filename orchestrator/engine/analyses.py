"""Analyses as Ray tasks."""

import os
from collections import deque
from collections.abc import Callable, Sequence

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.engine.losses import RETRIES, give_up
from orchestrator.jobs import Job
from workloads.errors import GpuError, StorageError
from workloads.gpus import VISIBILITY, admits_one_process

Halt = StorageError | GpuError
"""What stops a whole sweep, where any other error fails one step."""


def _analyse(job: Job, name: str) -> Halt | None:
    from orchestrator.work import analyse  # torch belongs in the worker, not in the task's pickle

    try:
        analyse(job, name)
    except (StorageError, GpuError) as error:
        return error  # raised, it would come back as one of Ray's own
    return None


_task = ray.remote(max_retries=RETRIES)(_analyse)
# CUDA keeps a process on the card that it first saw, whichever card Ray gives its next task.
_task_on_a_gpu = ray.remote(max_retries=RETRIES, max_calls=1)(_analyse)


def run_in_this_seat(job: Job) -> None:
    """From inside a trial that has just finished: run its analyses on its own cores and GPU.

    Tune's reused actors hold their resources until the sweep drains, so a task that asked for
    its own would starve. These ask for none, and the trial keeps the seat for them by waiting.
    """
    if job.gpus and admits_one_process():
        for name in job.missing_analyses():
            if halt := _analyse(job, name):
                raise halt
        return
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    gpu = {name: os.environ[name] for name in VISIBILITY if job.gpus and name in os.environ}
    task = _task.options(num_cpus=0, scheduling_strategy=here, runtime_env={"env_vars": gpu})
    for name in job.missing_analyses():
        _collect(task.remote(job, name), job, name)


def run_backlog(jobs: Sequence[Job], at_once: int, on_start: Callable[[Job], None]) -> None:
    """From the driver: the missing analyses of trials that were trained earlier."""
    waiting = deque((job, name) for job in jobs for name in job.missing_analyses())
    running: dict[ray.ObjectRef[Halt | None], tuple[Job, str]] = {}
    while waiting or running:
        while waiting and len(running) < at_once:
            job, name = waiting.popleft()
            on_start(job)
            kind = _task_on_a_gpu if job.gpus else _task
            task = kind.options(num_cpus=job.threads, num_gpus=job.gpus)
            running[task.remote(job, name)] = job, name
        (ended,), _ = ray.wait(list(running))
        _collect(ended, *running.pop(ended))


def _collect(task: "ray.ObjectRef[Halt | None]", job: Job, name: str) -> None:
    try:
        halt = ray.get(task)
    except RayError as error:
        give_up(job, name, error)
        return
    if halt:
        raise halt
