"""Time whole `xstance sweep` commands beside the scripts that a user would write instead."""

import json
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
import torch

from orchestrator import tracking
from orchestrator.planning.slots import this_machine
from orchestrator.sweeps import load_sweep
from workloads.benchmarks import BENCHMARKS
from workloads.benchmarks.timing import OURS, Benchmark, Comparison, Say
from workloads.datasets.store import DataStore
from workloads.hardware.devices import device_name

_XSTANCE_SWEEP = ["-m", "orchestrator", "sweep", "--workspace=runs", "--address=local", "--yes"]
_SECONDS_BETWEEN_SAMPLES = 2

# whole_sweep runs this shipped sweep.
SWEEP, PROFILE, OVERRIDES = "lstm", "cpu", ("data.name=sst", "resources.gpus=0")

# sweep_overhead runs tiny trials, this many at a time.
SLOTS = 2
CONFIG = {
    "data.name": "sample",
    "model.kind": "lstm",
    "model.vectors": None,
    "model.embedding_size": 8,
    "model.hidden_size": 8,
    "train.epochs": 2,
    "train.batch_size": 256,
}
_PLAIN = ["-m", "orchestrator.benchmarks.plain_tune", "sweep.yaml"]
# Each contender's arguments, and enough trials to outweigh the noise in its start-up time.
_CONTENDERS = {
    OURS: ([*_XSTANCE_SWEEP, "sweep.yaml"], 200),
    "Tune's defaults and its MLflow callback": (_PLAIN, 20),
    "the same, reusing actors": ([*_PLAIN, "--reuse-actors"], 100),
}


class Cost(NamedTuple):
    seconds: float
    busy: float  # the share of all the cores' time, which counts other programs too
    peak_bytes: int


def benchmarks(store: DataStore) -> dict[str, Benchmark]:
    """Return the models' benchmarks, and those here, which need Ray and MLflow."""
    return BENCHMARKS | {"sweep-overhead": sweep_overhead, "sweep": partial(whole_sweep, store)}


def sweep_overhead(repeats: int | None, say: Say) -> list[Comparison]:
    """Time what one more tiny trial adds, beside Tune with its MLflow callback.

    Starting Python, Ray and MLflow costs the same for any sweep, so that time is subtracted.
    """
    seconds: dict[str, list[float]] = {name: [] for name in _CONTENDERS}
    peaks, notes = {}, []
    for _ in range(repeats or 1):
        for name, (arguments, trials) in _CONTENDERS.items():
            few, many = (_measure_tiny_trials(arguments, SLOTS + more) for more in (0, trials))
            if many.seconds <= few.seconds:
                raise RuntimeError("more trials took less time: is the machine busy?")
            seconds[name].append((many.seconds - few.seconds) / trials)
            peaks[name] = many.peak_bytes
            notes.append(
                f"{name}: {few.seconds:.0f} s for {SLOTS} trials, "
                f"{many.seconds:.0f} s for {SLOTS + trials}"
            )
            say(notes[-1])
    task = (
        f"The time that each further trial adds to a whole command, MLflow included: a tiny LSTM, "
        f"trained for {CONFIG['train.epochs']} epochs, scored and saved, {SLOTS} at a time"
    )
    return [Comparison(task, _hardware(), seconds, peaks, tuple(notes))]


def _measure_tiny_trials(arguments: list[str], trials: int) -> Cost:
    resources = {"cpus": 1, "gpus": 0, "parallel": SLOTS}
    sweep = {"defaults": CONFIG, "seeds": list(range(trials)), "resources": resources}
    return _measure(arguments, {"sweep.yaml": json.dumps(sweep)})


def whole_sweep(store: DataStore, repeats: int | None, say: Say) -> list[Comparison]:
    """Time the LSTM sweep on SST with its analyses, beside the same work in one process."""
    sweep, data = load_sweep(SWEEP, PROFILE, OVERRIDES), str(store.root.absolute())
    store.load(sweep.specs[0].data)  # so that a download is not timed
    options = ["--profile", PROFILE, "--data-dir", data, *(f"--set={each}" for each in OVERRIDES)]
    loop = ["-m", "orchestrator.benchmarks.one_process", data, SWEEP, PROFILE, *OVERRIDES]
    contenders = {
        OURS: [*_XSTANCE_SWEEP, SWEEP, *options],
        "one trial after another, in one process, with no MLflow or checkpoints": loop,
    }
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    for _ in range(repeats or 1):
        for name, arguments in contenders.items():
            say(f"{name}…")
            costs[name].append(_measure(arguments))
            say(f"{name}: {costs[name][-1].seconds:.0f} s")
    task = (
        f"The sweep {SWEEP} on SST: {len(sweep.specs)} trials, {len(sweep.analyses)} analyses each"
    )
    seconds = {name: [cost.seconds for cost in each] for name, each in costs.items()}
    peaks = {name: max(cost.peak_bytes for cost in each) for name, each in costs.items()}
    note = f"xstance kept the cores {min(cost.busy for cost in costs[OURS]):.0%} busy."
    return [Comparison(task, _hardware(), seconds, peaks, (note,))]


def _hardware() -> str:
    return f"{device_name(torch.device('cpu'))}, {this_machine().cores} cores"


def _measure(arguments: Sequence[str], files: Mapping[str, str] | None = None) -> Cost:
    """Run Python in a new folder that holds the files, and measure it with its child processes."""
    environment = tracking.environment("")
    del environment["MLFLOW_TRACKING_URI"]  # so that each command makes a new SQLite file
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as output:
        for name, text in (files or {}).items():
            Path(folder, name).write_text(text)
        started, worked, peak = time.perf_counter(), _seconds_worked(), 0
        with subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=output, stderr=output
        ) as command:
            while command.poll() is None:
                parent, total = psutil.Process(command.pid), 0
                with suppress(psutil.Error):
                    for process in (parent, *parent.children(recursive=True)):
                        memory = process.memory_full_info()
                        total += getattr(memory, "pss", memory.rss)  # counts shared pages once
                peak = max(peak, total)
                with suppress(subprocess.TimeoutExpired):
                    command.wait(_SECONDS_BETWEEN_SAMPLES)
        seconds = time.perf_counter() - started
        if command.returncode:
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{log.read_text(errors='replace')}")
        return Cost(seconds, (_seconds_worked() - worked) / seconds / this_machine().cores, peak)


def _seconds_worked() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system
