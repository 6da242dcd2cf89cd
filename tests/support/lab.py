"""A small sweep to do harm to, and what must hold once it has been run to its end."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.support.commands import Command

EPOCHS = 40
SWEEP = {
    "defaults": {
        "data": {"name": "sample"},
        "model": {"kind": "lstm", "vectors": None, "embedding_size": 8, "hidden_size": 8},
        "train": {"epochs": EPOCHS, "learning_rate": 0.01},
    },
    "seeds": [0, 1],
    "resources": {"cpus": 1, "gpus": 0, "checkpoint_seconds": 0},
}


def figures(trials):
    return {trial["key"]: trial["metrics"] | {"train.seconds": 0} for trial in trials}


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@dataclass
class Lab:
    folder: Path
    commands: list = field(default_factory=list)

    def __post_init__(self):
        self.workspace = self.folder / "runs"
        (self.folder / "s.yaml").write_text(yaml.safe_dump(SWEEP))

    def start(self, *options):
        self.commands.append(Command(self.folder, ["sweep", "s.yaml", "--json", *options]))
        return self.commands[-1]

    def midway(self, *options):
        """Starts the sweep, and returns once a trial has done a few epochs."""
        command = self.start(*options)
        command.watch_until(lambda: any(len(each) >= 3 for each in self.histories().values()))
        return command

    def histories(self):
        paths = self.workspace.glob("trials/*/history.json")
        return {path.parent.name: json.loads(path.read_text()) for path in paths}

    def epochs_trained(self, key):
        log = (self.workspace / "trials" / key / "log.txt").read_text()
        return len(re.findall(r"Z epoch \d+:", log))

    def close(self):
        for command in self.commands:
            if command.process.poll() is None:
                command.process.kill()
                command.process.wait()
