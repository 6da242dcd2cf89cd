"""Small trials through xstance, beside Tune with its MLflow callback."""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from orchestrator import tracking
from orchestrator.resources import this_machine
from workloads.benchmarks.timing import OURS, Comparison, Say
from workloads.devices import device_name

SEATS = 2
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
_OURS = ["-m", "orchestrator", "sweep", "sweep.yaml", "--workspace", "runs", "--address", "local"]
# Each gets enough trials for them to outweigh the noise in its start-up.
_CONTENDERS = {
    OURS: (_OURS, 200),
    "Tune's defaults and its MLflow callback": (_PLAIN, 20),
    "the same, reusing actors": ([*_PLAIN, "--reuse-actors"], 100),
}


def sweep_overhead(repeats: int | None, say: Say) -> Comparison:
    """Starting Python, Ray and MLflow costs the same for any sweep, so it is timed apart."""
    seconds: dict[str, list[float]] = {name: [] for name in _CONTENDERS}
    notes = []
    for _ in range(repeats or 1):
        for name, (arguments, trials) in _CONTENDERS.items():
            few, many = (_time(arguments, SEATS + more) for more in (0, trials))
            if many <= few:
                raise RuntimeError("more trials took less time: is the machine busy?")
            seconds[name].append((many - few) / trials)
            notes.append(
                f"{name}: {few:.0f} s for {SEATS} trials, {many:.0f} s for {SEATS + trials}"
            )
            say(notes[-1])
    task = (
        f"The time that each further trial adds to a whole command, MLflow included: a tiny LSTM, "
        f"trained for {CONFIG['train.epochs']} epochs, scored and saved, {SEATS} at a time"
    )
    hardware = f"{device_name(torch.device('cpu'))}, {this_machine().cores} cores"
    return Comparison(task, hardware, seconds, tuple(notes))


def _time(arguments: list[str], trials: int) -> float:
    with TemporaryDirectory() as folder:
        resources = {"cpus": 1, "gpus": 0, "max_trials": SEATS}
        sweep = {"defaults": CONFIG, "seeds": list(range(trials)), "resources": resources}
        Path(folder, "sweep.yaml").write_text(json.dumps(sweep))
        environment = tracking.environment("")
        del environment["MLFLOW_TRACKING_URI"]  # each has a new SQLite file of its own
        started = time.perf_counter()
        command = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        if command.returncode:
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{command.stderr}")
        return time.perf_counter() - started
