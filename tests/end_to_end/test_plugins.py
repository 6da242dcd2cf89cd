"""A user's own idea, from an empty folder to a verdict, on real Ray and MLflow."""

import json
import sys

import pytest

from tests.support.commands import Command, xstance

SCRIPT = """
import random, pandas, xstance
POWER = 2

@xstance.penalty
def sharp(view):
    print("this must not spoil the JSON")
    return 1 - (view.attribution("maw") ** POWER).sum(1)

@xstance.metric(better="higher")
def peak(view):
    return view.attribution("maw").amax(1)

rng = random.Random(0)
rows = [{"text": f"{rng.random()} a {word} film", "label": word} for word in ["good", "bad"] * 60]
trials = xstance.sweep(
    {
        "defaults": {
            "data": pandas.DataFrame(rows),
            "model": {"kind": "lstm", "vectors": None, "embedding_size": 8, "hidden_size": 8},
            "train": {"epochs": 4, "learning_rate": 0.03},
        },
        "grid": {"sharp.weight": [0, 10]},
        "analyses": ["peak"],
    },
    name="mine",
)
print(*trials["peak"].to_pylist(), len(xstance.compare("mine")))
"""


def test_from_init_to_a_verdict(tmp_path, mlflow_runs):
    xstance(tmp_path, "init", "study")
    assert "would be overwritten" in xstance(tmp_path, "init", "study", expected=2).stderr
    fewer = "--set=seeds=[0,1,2]", "--set=faithfulness.examples=10"
    trials = xstance(tmp_path, "sweep", "study/study.yaml", *fewer, "--json").trials
    (tmp_path / "study/idea.py").unlink()

    found = json.loads(xstance(tmp_path, "compare", "study", "--json").stdout)["comparisons"]
    verdicts = {each["metric"]: each["verdict"] for each in found}
    assert verdicts["focus"] == "better"
    assert "auc_tp.norm" in verdicts
    runs = mlflow_runs(tmp_path / "runs", "study")[1]
    assert [runs[t["key"]].data.metrics["focus"] for t in trials] == [
        t["metrics"]["focus"] for t in trials
    ]


@pytest.mark.slow
def test_an_export_runs_its_method_only_when_trusted(tmp_path):
    xstance(tmp_path, "init", ".")
    Command(tmp_path, ["-m", "pytest", "test_idea.py"], program=sys.executable).finish()
    small = "--set=seeds=0", "--set=sharp.weight=1", "--set=train.epochs=1"
    (trial,) = xstance(tmp_path, "sweep", "study.yaml", *small, "--json").trials
    xstance(tmp_path, "export", trial["key"], "--out=model")
    asked = "--text=Zoos help", "--topic=zoos", "--method=norm", "--json"
    own = xstance(tmp_path, "explain", trial["key"], *asked).stdout
    assert "--trust-remote-code" in xstance(tmp_path, "explain", "model", *asked, expected=2).stderr
    for way in ("--trust-remote-code", "--plugin=idea.py"):
        assert xstance(tmp_path, "explain", "model", *asked, way).stdout == own


@pytest.mark.slow
def test_a_script_sweeps_its_own_functions_on_its_own_table(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    printed = Command(tmp_path, ["script.py"], program=sys.executable).finish().stdout
    plain, sharpened, comparisons = map(float, printed.split())
    assert sharpened > plain
    assert comparisons > 0
