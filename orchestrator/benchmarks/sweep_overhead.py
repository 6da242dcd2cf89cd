"""Small trials through xstance, beside Tune with its MLflow callback."""

import json

from orchestrator.benchmarks import commands
from workloads.benchmarks.results import OURS, Comparison, Say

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
_OURS = [*commands.XSTANCE_SWEEP, "sweep.yaml"]
# Each gets enough trials for them to outweigh the noise in its start-up.
_CONTENDERS = {
    OURS: (_OURS, 200),
    "Tune's defaults and its MLflow callback": (_PLAIN, 20),
    "the same, reusing actors": ([*_PLAIN, "--reuse-actors"], 100),
}


def sweep_overhead(repeats: int | None, say: Say) -> list[Comparison]:
    """Starting Python, Ray and MLflow costs the same for any sweep, so it is timed apart."""
    seconds: dict[str, list[float]] = {name: [] for name in _CONTENDERS}
    peaks, notes = {}, []
    for _ in range(repeats or 1):
        for name, (arguments, trials) in _CONTENDERS.items():
            few, many = (_cost(arguments, SLOTS + more) for more in (0, trials))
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
    return [Comparison(task, commands.hardware(), seconds, peaks, tuple(notes))]


def _cost(arguments: list[str], trials: int) -> commands.Cost:
    resources = {"cpus": 1, "gpus": 0, "parallel": SLOTS}
    sweep = {"defaults": CONFIG, "seeds": list(range(trials)), "resources": resources}
    return commands.run(arguments, {"sweep.yaml": json.dumps(sweep)})
