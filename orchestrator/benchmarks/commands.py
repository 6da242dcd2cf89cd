"""What a whole command costs, with every process that it starts."""

import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
import torch

from orchestrator import tracking
from orchestrator.planning.resources import this_machine
from workloads.hardware.devices import device_name

XSTANCE_SWEEP = [
    "-m",
    "orchestrator",
    "sweep",
    "--workspace",
    "runs",
    "--address",
    "local",
    "--yes",
]

_SECONDS_BETWEEN_LOOKS = 2


class Cost(NamedTuple):
    seconds: float
    busy: float  # the share of the cores' time, so nothing else should be running
    peak_bytes: int


def hardware() -> str:
    return f"{device_name(torch.device('cpu'))}, {this_machine().cores} cores"


def run(arguments: Sequence[str], files: Mapping[str, str] | None = None) -> Cost:
    """Python with these arguments, in a new folder that holds the files."""
    environment = tracking.environment("")
    del environment["MLFLOW_TRACKING_URI"]  # each has a new SQLite file of its own
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as output:
        for name, text in (files or {}).items():
            Path(folder, name).write_text(text)
        started, worked, peak = time.perf_counter(), _seconds_worked(), 0
        with subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=output, stderr=output
        ) as command:
            while command.poll() is None:
                peak = max(peak, _memory(psutil.Process(command.pid)))
                with suppress(subprocess.TimeoutExpired):
                    command.wait(_SECONDS_BETWEEN_LOOKS)
        seconds = time.perf_counter() - started
        if command.returncode:
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{log.read_text(errors='replace')}")
        return Cost(seconds, (_seconds_worked() - worked) / seconds / this_machine().cores, peak)


def _seconds_worked() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def _memory(parent: psutil.Process) -> int:
    """Where the system can tell, a library that several processes share counts once."""
    total = 0
    with suppress(psutil.Error):
        for process in (parent, *parent.children(recursive=True)):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total
