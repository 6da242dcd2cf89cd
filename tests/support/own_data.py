"""Sweeps over a user's file, planned and run in this process."""

import json
import random

import yaml

from orchestrator import worker
from orchestrator.comparison.summary import Summary
from orchestrator.sweeps import load_sweep
from orchestrator.workspace import Workspace, data, plugins
from tests.support.plans import make_plan, task_of
from tests.support.tables import save_lines
from workloads.datasets.store import DataStore

LSTM = {"kind": "lstm", "vectors": None, "embedding_size": 16, "hidden_size": 16}
FILLER = ["tram", "park", "lane", "shop", "hill", "pier", "yard", "gate"]
CUES = {"pro": "grand", "con": "grim", "spam": "casino"}


def cued_rows(sizes, seed=0, cues=3):
    """A row's label is told by one word, which it has several times."""
    rng, rows = random.Random(seed), []
    for label, size in sizes.items():
        for _ in range(size):
            words = rng.choices(FILLER, k=7) + [CUES[label]] * cues
            rows.append({"text": " ".join(rng.sample(words, len(words))), "label": label})
    return rng.sample(rows, len(rows))


class OwnSweep:
    def __init__(self, folder, rows, model=LSTM, **sections):
        self.folder, self.workspace = folder, Workspace.open(folder / "runs")
        save_lines(folder / "rows.jsonl", rows)
        defaults = {"data": {"file": "rows.jsonl"}, "model": model}
        (folder / "s.yaml").write_text(yaml.safe_dump({"defaults": defaults, **sections}))

    def plan(self, *settings):
        sweep = load_sweep(str(self.folder / "s.yaml"), None, settings)
        return make_plan(sweep, self.workspace, DataStore(self.folder, download=False))

    def run(self, *settings):
        return self.carry_out(self.plan(*settings))

    def carry_out(self, plan):
        self.workspace.create()
        data.store(self.workspace, plan.splits, plan.pretrained.values())
        if plan.run.plugins:
            plugins.store(self.workspace.root, plan.sweep.plugins)
        self._record = self.workspace.record(plan.run)
        for state in plan.pending:
            task = task_of(self.workspace, state.trial.entry, plugins=plan.run.plugins)
            assert worker.train(task)
            assert all(worker.analyse(task, name) for name in task.missing_analyses())
        return Summary.read(self.workspace, plan.run)

    def run_as_the_first_release(self, *settings):
        """With its defaults, and a record that lacks the settings which it did not have."""
        named = any(each.startswith("data.name=") for each in settings)
        former = [] if named else ["data.stratify=false", "train.ties=first"]
        summary = self.run(*former, *settings)
        record = self._record.read_json()
        for trial in record["trials"]:
            del trial["config"]["train.ties"]
        self._record.write_bytes(json.dumps(record).encode())
        return summary
