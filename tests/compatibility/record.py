"""Records what a release promises, in a new folder that is never changed again.

python -m tests.compatibility.record tests/compatibility/format-N
"""

import json
import re
import shutil
import socket
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.worker import train
from tests.compatibility.promises import (
    EVERY_ANALYSIS,
    INPUTS,
    SWEEPS,
    interface,
    keys,
    outputs,
    plan_of,
    summary,
)
from tests.support.commands import xstance
from tests.support.plans import task_of

MADE_AGAIN = ["cache", "logs", "mlflow*", ".*"]
CHANGES = [
    "",
    "prior.lambda=16384",
    "prior.lambda=1 prior.layers=last prior.loss=kl prior.oracle=shuffled prior.seed=3",
    "prior.lambda=1 prior.attribution=ig prior.steps=2 prior.budget=4 prior.weights=tfidf",
    "diversity.weight=0.5 model.encoder_dropout=0 model.stopwords=null",
    "data.fraction=0.5 data.seed=1 data.rationale_holdout=0.2",
    "data.split_seed=1 data.dev_share=0.2",
    "train.optimizer=adamw train.warmup=0.1 train.schedule=linear train.clip_norm=1 seeds=7",
    "faithfulness.methods=[rollout,eg,lime,occlusion,saliency] faithfulness.examples=5",
]


def main(target):
    target.mkdir()
    with TemporaryDirectory(prefix="xstance-") as scratch:
        folder = Path(shutil.copytree(INPUTS, Path(scratch, "project")))
        for sweep in SWEEPS:
            xstance(folder, "sweep", f"{sweep}.yaml")
        xstance(folder, "analyze", "search", "conicity")
        rate(folder, summary(folder, "prior")["trials"][0]["key"])
        interrupt(folder)
        record = {
            "summaries": {sweep: summary(folder, sweep) for sweep in SWEEPS},
            "comparison": json.loads(xstance(folder, "compare", "prior", "--json").stdout),
            "ratings": json.loads(xstance(folder, "study", "show", "--json").stdout),
            "keys": {each: keys(folder, each) for each in listed_sweeps()},
            "interface": interface(),
        }
        shutil.copytree(
            folder / "runs", target / "workspace", ignore=shutil.ignore_patterns(*MADE_AGAIN)
        )
        record["outputs"] = outputs(folder)
    for name, document in record.items():
        (target / f"{name}.json").write_text(json.dumps(document, indent=1) + "\n")
    disguise(target, scratch, "/scratch")
    disguise(target, socket.gethostname(), "host")


def disguise(target, private, public):
    """Names no machine, and keeps each file's size, which its record holds."""
    public = public.ljust(len(private), "_")[: len(private)]
    for file in [*target.rglob("*.json"), *target.rglob("*.txt")]:
        file.write_text(re.sub(rf"(?<!\w){re.escape(private)}\b", public, file.read_text()))


def listed_sweeps():
    lstms = [
        f"prior.yaml seeds=0 prior.lambda=0 model.variant={variant}"
        for variant in ("vanilla", "diversity", "orthogonal model.bidirectional=true")
    ]
    transformers = [f"kinds.yaml model.kind=transformer {each}".strip() for each in CHANGES]
    return [f"{each} {EVERY_ANALYSIS}" for each in ("kinds.yaml", *lstms)] + [
        f"{each} analyses=faithfulness" for each in transformers
    ]


def rate(folder, key):
    """The answers are made up."""
    xstance(folder, "study", "export", key, "--size", 2, "--out", "page.html")
    (study,) = (folder / "runs/studies").iterdir()
    ratings = {"format": 1, "study": study.name, "rater": "A", "saved": "2026-01-01T00:00:00Z"}
    answers = {1: {"congruity": 4}, 2: {"congruity": 1}}
    (folder / "ratings.json").write_text(json.dumps(ratings | {"answers": answers}))
    xstance(folder, "study", "import", "ratings.json")


def interrupt(folder):
    """Leaves a seed that no sweep lists with the checkpoint of its first epoch."""

    def stop(_epoch):
        raise KeyboardInterrupt

    workspace, plan = plan_of(folder, "prior.yaml seeds=3 prior.lambda=64")
    with suppress(KeyboardInterrupt):
        train(task_of(workspace, plan.run.trials[0], checkpoint_seconds=0), stop)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
