"""`xstance audit`, and LoRA on folds with `seeds: auto`, as whole commands."""

import json
import re
import shutil

import pytest
import torch
import yaml
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tests.support.commands import xstance
from tests.support.encoders import save_tiny_classifier
from tests.support.tables import WAYS


@pytest.fixture(scope="module")
def audited(tmp_path_factory, sample):
    """Two classifiers, on rows that have the first one's labels but for five."""
    folder = tmp_path_factory.mktemp("audited")
    save_tiny_classifier(folder / "first", sample, initializer_range=0.6)
    save_tiny_classifier(folder / "second", sample, "gpt2")
    model = AutoModelForSequenceClassification.from_pretrained(folder / "first")
    texts = sample.test.column("text")[:60]
    inputs = AutoTokenizer.from_pretrained(folder / "first")(
        texts, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        classes = (model(**inputs).logits.argmax(1) + (torch.arange(60) < 5)) % 3
    labels = [model.config.id2label[each].lower() for each in classes.tolist()]
    rows = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    WAYS["unix.csv"](folder / "rows.csv", rows)
    return xstance(folder, "audit", "first", "second", "--data", "rows.csv", "--json")


def test_each_model_is_scored_as_it_is_and_its_methods_are_ranked(audited, mlflow_runs):
    first, second = audited.trials
    assert json.loads(audited.stdout)["sweep"] == "audit"
    assert first["metrics"]["test.accuracy"] == pytest.approx(55 / 60)
    assert "encoder = second against encoder = first" in audited.stderr
    assert len(re.findall("is the most faithful|scores best", audited.stderr)) == 6
    assert "has no seeds, so the intervals are over the test examples alone" in audited.stderr
    assert mlflow_runs(audited.folder / "runs", "audit")[1].keys() == {first["key"], second["key"]}
    options = "--by", "method", "--metric", "auc_tp", "--json"
    found = json.loads(xstance(audited.folder, "compare", "audit", *options).stdout)["comparisons"]
    pairs = [(each["candidate"], each["baseline"]) for each in found[:3]]
    assert pairs == [("maw", "gi"), ("maw", "random"), ("gi", "random")]
    assert all(each["interval"][0] < each["difference"] < each["interval"][1] for each in found[:3])


def test_it_ends_with_a_report_of_the_confident_mistakes(audited):
    page = audited.folder / "runs/reports/audit/report.html"
    assert page.as_uri() in audited.stderr
    mistakes = page.read_text().partition("<h2>Confident mistakes")[2].partition("<h2>")[0]
    rows = [each.partition(".")[0] for each in mistakes.split("<figcaption>Row ")[1:4]]
    assert len(set(rows)) == 3
    assert set(rows) <= set("12345")


def test_labels_in_doubt_stop_it_before_any_work(audited, sample, tmp_path):
    save_tiny_classifier(tmp_path / "vague", sample, labels=["LABEL_0", "LABEL_1", "LABEL_2"])
    done = xstance(tmp_path, "audit", "vague", "--data", audited.folder / "rows.csv", expected=2)
    assert all(each in done.stderr for each in ("LABEL_2", "neutral", "model.labels"))
    assert not (tmp_path / "runs").exists()


def test_the_workspace_keeps_a_model_from_a_folder_until_its_weights_are_freed(audited, tmp_path):
    shutil.copytree(audited.folder / "runs", tmp_path / "runs")
    key, folder = audited.trials[0]["key"], audited.folder / "first"
    given = json.loads(xstance(tmp_path, "explain", folder, "--text", "Trams", "--json").stdout)
    folder.rename(moved := folder.with_name("moved"))
    try:
        kept = json.loads(xstance(tmp_path, "explain", key, "--text", "Trams", "--json").stdout)
    finally:
        moved.rename(folder)
    ours = {label.lower(): share for label, share in given["probabilities"].items()}
    assert kept["probabilities"] == pytest.approx(ours, abs=1e-5)
    assert list(tmp_path.glob("runs/bases/*/*.safetensors"))
    xstance(tmp_path, "gc", "--weights", "audit")
    assert not list(tmp_path.glob("runs/bases/*/*.safetensors"))


@pytest.mark.slow
def test_seeds_are_added_on_every_fold_until_the_limit(encoder, tmp_path, mlflow_runs):
    sweep = {
        "defaults": {
            "data": {"name": "sample", "folds": 2},
            "model": {"encoder": str(encoder)},
            "lora": {"rank": 2, "modules": ["query", "value"]},
            "train": {"epochs": 4, "learning_rate": 0.01},
        },
        "grid": {"lora.alpha": [4, 5]},
        "question": {"by": "lora.alpha", "metric": "test.macro_f1", "max_seeds": 4},
        "seeds": "auto",
    }
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(sweep))
    done = xstance(tmp_path, "sweep", "s.yaml", "--json")
    points = {tuple(map(t["config"].get, ("lora.alpha", "data.fold", "seed"))) for t in done.trials}
    assert points == {(a, fold, seed) for a in (4, 5) for fold in (1, 2) for seed in range(4)}
    runs = mlflow_runs(tmp_path / "runs", "s")[1].values()
    assert len({run.data.tags["mlflow.parentRunId"] for run in runs}) == 2
    again = xstance(tmp_path, "sweep", "s.yaml", "--json")
    assert [each["key"] for each in again.trials] == [each["key"] for each in done.trials]
    assert not again.started_ray
