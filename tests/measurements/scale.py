"""Time whole commands on a large file, on many judgements, and on a sweep of many trials.

Run it as `python -m tests.measurements.scale [SHARE]`, where a share below 1 shrinks them all.
"""

import csv
import json
import os
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.benchmarks import CONFIG, SLOTS, _measure
from orchestrator.cli.options import DEFAULT_DATA_DIR
from workloads.datasets import DataSettings
from workloads.datasets.store import DataStore

ROWS, JUDGED_TEXTS, WORKERS, TRIALS = 1_000_000, 33_334, 500, 5_000


def report(title, *arguments):
    cost = _measure(["-m", "orchestrator", *map(str, arguments)])
    print(f"{title}: {cost.seconds:.1f} s, {cost.peak_bytes / 1e9:.1f} GB", flush=True)


def texts(count):
    """Yield VAST's training examples over and over, each text made distinct by a number."""
    store = DataStore(Path(os.environ.get("XSTANCE_DATA", DEFAULT_DATA_DIR)))
    examples = list(store.load(DataSettings(name="vast")).train)
    for number in range(count):
        example = examples[number % len(examples)]
        yield number, f"{example.text} {number}", example.label


def save(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
    return path


def large_file(folder, count):
    rows = (
        (text, label, "" if number % 10 else f"0-{len(text)}")
        for number, text, label in texts(count)
    )
    file = save(folder / "rows.csv", ["text", "label", "rationale"], rows)
    report(f"data check, {count:,} rows, {file.stat().st_size / 1e6:.0f} MB", "data", "check", file)


def many_judgements(folder, count):
    rng = random.Random(0)
    rows = (
        (text, label, f"w{worker}", json.dumps([int(rng.random() < 0.2) for _ in text.split()]))
        for _, text, label in texts(count)
        for worker in rng.sample(range(WORKERS), 3)
    )
    file = save(folder / "judgements.csv", ["text", "label", "worker", "rationale"], rows)
    report(f"data oracle, {3 * count:,} judgements", "data", "oracle", file, "--out=oracle.jsonl")


def many_trials(folder, count):
    resources = {"cpus": 1, "gpus": 0, "parallel": SLOTS}
    sweep = {"defaults": CONFIG, "seeds": list(range(count)), "resources": resources}
    (file := folder / "many.yaml").write_text(json.dumps(sweep))
    workspace = f"--workspace={folder / 'runs'}"
    report(f"sweep, {count:,} tiny trials", "sweep", file, workspace)
    report("sweep, with nothing left to do", "sweep", file, workspace)
    report("status", "status", workspace)


def main(share):
    with TemporaryDirectory() as folder:
        large_file(Path(folder), round(ROWS * share))
        many_judgements(Path(folder), round(JUDGED_TEXTS * share))
        many_trials(Path(folder), round(TRIALS * share))


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1)
