"""One attempt at a step: its lock, log, device, progress and failure."""

import gc
import os
import socket
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any

import torch

from orchestrator.jobs import Job
from orchestrator.logs import output_to
from orchestrator.provenance import software
from orchestrator.storage import LockLostError
from orchestrator.workspace import data
from orchestrator.workspace.outages import storage_trouble
from orchestrator.workspace.steps import Step
from workloads.devices import device_name, occupy, peak_memory_bytes, precision
from workloads.errors import StorageError, headline
from workloads.examples import Dataset


@dataclass
class Attempt:
    job: Job
    step: Step
    device: torch.device
    passes: int
    confirm_lock: Callable[[], None]
    _done: int = 0
    _reported: float = field(default_factory=time.monotonic)
    _started: float = field(default_factory=time.time)

    def dataset(self) -> Dataset:
        assert self.job.entry.data
        return data.load(self.job.workspace, self.job.entry.data)

    def save(self, write: Callable[[], None]) -> None:
        """It waits for the storage where it stands, so that an outage costs no work."""

        def while_ours() -> None:
            self.confirm_lock()
            write()

        self.job.patiently(while_ours)

    def tick(self, passes: int) -> None:
        self._done += passes
        if time.monotonic() - self._reported >= 2 * self.step.folder.poll_seconds:
            self.step.report(min(self._done / max(self.passes, 1), 1.0))
            self._reported = time.monotonic()

    def circumstances(self) -> dict[str, Any]:
        """What every result records of how it came about."""
        job, device = self.job, self.device
        assert job.entry.data
        return {
            "started": self._started,
            "ended": time.time(),
            "data": job.entry.data.digests,
            "peak_memory_bytes": peak_memory_bytes(device),
            "provenance": {
                **software(),
                "device.host": socket.gethostname(),
                "device.name": device_name(device),
                "device.precision": precision(device),
                "device.threads": str(job.threads),
                "device.visible_gpus": os.environ.get("CUDA_VISIBLE_DEVICES") if job.gpus else None,
            },
        }


def attempt_step(
    job: Job, step: Step, passes: int, done: Callable[[], object], work: Callable[[Attempt], None]
) -> bool:
    """Do the work unless it is done, and say whether it is done now.

    An error of the work's own is recorded, not raised, so that it neither stops nor repeats the
    rest of the sweep. One of the storage is waited out, or raised as a `StorageError`.
    """

    def once() -> bool:
        with step.claim() as confirm_lock:
            if done():
                return True
            with _logged(step), occupy(job.threads, gpu=job.gpus > 0) as device:
                failure = _try(work, Attempt(job, step, device, passes, confirm_lock))
            if failure:
                confirm_lock()
                step.fail(failure)
                return False
        _spare_the_libraries()
        return True

    while True:
        with suppress(LockLostError):  # whoever has it now may do the work, or may die too
            return job.patiently(once)


def _try(work: Callable[[Attempt], None], attempt: Attempt) -> str | None:
    """Why the work failed, if it did."""
    job, device = attempt.job, device_name(attempt.device)
    attempt.step.report(0.0)
    log(f"{job.entry.name} on {socket.gethostname()}: {device}, {job.threads} thread(s)")
    try:
        work(attempt)
    except Exception as error:
        log(traceback.format_exc())
        if isinstance(error, StorageError | LockLostError) or storage_trouble(job.workspace, error):
            raise
        return headline(error)
    log("ended")
    return None


@contextmanager
def _logged(step: Step) -> Iterator[None]:
    with step.log.logging() as path, output_to(path):
        yield


def log(message: str) -> None:
    with suppress(OSError):
        print(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}Z {message}", flush=True)


@cache
def _spare_the_libraries() -> None:
    """From the collection after each later step, which would take longer than a small trial."""
    gc.freeze()
