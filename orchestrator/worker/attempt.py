"""One attempt at a trial's training or analysis: its lock, log, device, progress and failure."""

import gc
import os
import socket
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any

import torch

from orchestrator.planning.slots import gpu_refusal
from orchestrator.process import output_to
from orchestrator.provenance import software
from orchestrator.storage import LockLostError
from orchestrator.worker.tasks import TrialTask
from orchestrator.workspace import data, plugins
from orchestrator.workspace.outages import storage_trouble
from orchestrator.workspace.tasks import TaskFolder
from workloads.errors import GpuError, InputError, StorageError, headline
from workloads.hardware.devices import device_name, occupy, peak_memory_bytes
from workloads.hardware.gpus import VISIBILITY
from workloads.models.base import Classifier
from workloads.text.examples import Dataset


@dataclass
class Attempt:
    task: TrialTask
    folder: TaskFolder
    device: torch.device
    passes: int
    confirm_lock: Callable[[], None]
    model: Classifier | None = None  # set by the work once it has one
    _fallbacks_logged: int = 0
    _done: int = 0
    _reported: float = field(default_factory=time.monotonic)
    _started: float = field(default_factory=time.time)

    def load_plugins(self, planned: Mapping[str, str]) -> None:
        """Import the workspace's copy, and refuse it unless it is the code that the key names."""
        if not self.task.plugins:
            return
        sys.breakpointhook = lambda *_, **__: None  # nobody is there to answer it
        loaded = plugins.load_stored(self.task.workspace.root, self.task.plugins)
        if differing := loaded.has_changed(planned):
            raise InputError(
                f"the plug-in {differing[0]} is not the same here as where the sweep was planned: "
                "a constant, file or variable that it reads depends on the machine or on chance"
            )

    def dataset(self) -> Dataset:
        assert self.task.entry.data
        return data.load(self.task.workspace, self.task.entry.data)

    def save(self, write: Callable[[], None]) -> None:
        """Call `write` if the lock is still ours. Wait out an outage here, so no work is lost."""

        def write_if_ours() -> None:
            self.confirm_lock()
            write()

        self.task.retry_on_outage(write_if_ours)

    def progress(self, passes: int) -> None:
        """Count work that is done, log any new fallbacks, and report progress now and then."""
        self._done += passes
        fallbacks = self.model.fallbacks if self.model else []
        news, self._fallbacks_logged = fallbacks[self._fallbacks_logged :], len(fallbacks)
        for fallback in news:
            log(fallback)
        if news or time.monotonic() - self._reported >= 2 * self.task.workspace.root.poll_seconds:
            self.folder.report(min(self._done / max(self.passes, 1), 1.0), fallbacks)
            self._reported = time.monotonic()

    def metadata(self, *, graphed: bool = False) -> dict[str, Any]:
        """Return what every result records of when, where and how it was made."""
        task, device, model = self.task, self.device, self.model
        assert task.entry.data
        assert model
        visible = next(filter(None, map(os.environ.get, VISIBILITY)), None) if task.gpus else None
        path = (model.path.kernel or "plain") + (", CUDA graphs" if graphed else "")
        return {
            "started": self._started,
            "ended": time.time(),
            "data": task.entry.data.digests,
            "peak_memory_bytes": peak_memory_bytes(device),
            "fallbacks": model.fallbacks,
            "provenance": {
                **software(),
                **({"code.plugins": task.plugins.digest} if task.plugins else {}),
                "device.host": socket.gethostname(),
                "device.name": device_name(device),
                "device.path": path,
                "device.precision": model.path.precision,
                "device.threads": str(task.threads),
                "device.visible_gpus": visible,
            },
        }


def attempt_task(
    task: TrialTask,
    folder: TaskFolder,
    passes: int,
    done: Callable[[], object],
    work: Callable[[Attempt], None],
) -> bool:
    """Do the work unless it is done, and return whether it is done now.

    The work's own errors are recorded and not raised, so that they neither stop nor repeat the
    rest of the sweep. A storage outage is waited out, or raised as a `StorageError`. An unusable
    GPU raises a `GpuError` before any work.
    """

    def once() -> bool:
        with folder.claim() as confirm_lock:
            if done():
                return True
            with (
                folder.log.logging() as path,
                output_to(path),
                occupy(task.threads, task.gpus > 0, task.gpu_bytes) as device,
            ):
                failure = _try(work, Attempt(task, folder, device, passes, confirm_lock))
            if failure:
                confirm_lock()
                folder.fail(failure)
                return False
        _freeze_libraries()
        return True

    while True:
        try:
            return task.retry_on_outage(once)
        except LockLostError:  # the lock's new holder may do the work, or may die too
            continue
        except GpuError as error:
            raise GpuError(gpu_refusal(socket.gethostname(), str(error))) from None


def _try(work: Callable[[Attempt], None], attempt: Attempt) -> str | None:
    """Do the work, and return why it failed, or None if it succeeded."""
    task, device = attempt.task, device_name(attempt.device)
    attempt.folder.report(0.0)
    log(f"{task.entry.name} on {socket.gethostname()}: {device}, {task.threads} thread(s)")
    try:
        work(attempt)
    except Exception as error:
        log(traceback.format_exc())
        not_its_own = isinstance(error, StorageError | LockLostError)
        if not_its_own or storage_trouble(task.workspace, error):
            raise
        return headline(error)
    log("ended")
    return None


def log(message: str) -> None:
    with suppress(OSError):
        print(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}Z {message}", flush=True)


@cache
def _freeze_libraries() -> None:
    """Keep loaded libraries out of later collections, which would outlast a small trial."""
    gc.freeze()
