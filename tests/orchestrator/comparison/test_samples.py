"""The statistic that is resampled must equal the metric that a real trial recorded."""

import json

import pytest

from orchestrator import worker
from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.samples import TableReader
from orchestrator.sweeps import load_sweep
from orchestrator.workspace import Workspace, data
from tests.support.plans import make_plan, task_of
from workloads.analyses import ANALYSES
from workloads.datasets.store import DataStore


@pytest.fixture(scope="module", params=["sample", "two classes"])
def trained(request, tmp_path_factory, single):
    folder = tmp_path_factory.mktemp("evidence")
    model = {"kind": "lstm", "vectors": None, "embedding_size": 8, "hidden_size": 8}
    defaults = {"model": model, "train": {"epochs": 2, "learning_rate": 0.03}}
    sweep = {"defaults": defaults | {"data": {"name": "sample", "rationale_holdout": 0.2}}}
    if request.param == "sample":
        sweep["analyses"] = list(ANALYSES)
        sweep["defaults"] |= {"agreement.methods": ["gradient"], "extracted-rationales.epochs": 1}
        sweep["defaults"] |= {"faithfulness.examples": 40}
    else:
        for name, split in single.splits.items():
            rows = (json.dumps({"text": each.text, "label": each.label}) for each in split)
            (folder / f"{name}.jsonl").write_text("\n".join(rows))
        sweep["defaults"]["data"] = {name: f"{name}.jsonl" for name in single.splits}
    (folder / "s.yaml").write_text(json.dumps(sweep))
    workspace = Workspace.open(folder / "runs")
    workspace.create()
    plan = make_plan(load_sweep(str(folder / "s.yaml")), workspace, DataStore(folder))
    data.store(workspace, plan.splits, plan.pretrained.values())
    task = task_of(workspace, plan.run.trials[0])
    assert worker.train(task, lambda _: None)
    assert all(worker.analyse(task, name) for name in task.missing_analyses())
    return TableReader(workspace), task.trial.state(), plan.run


def test_every_metric_is_known_and_is_reproduced_from_the_examples(trained):
    reader, state, run = trained
    assert state.metrics.keys() & {"test.roc_auc", "dev.rationale_loss.maw"}
    for name, value in state.metrics.items():
        metric = Metric.of(run, name)
        if not name.endswith((".examples", ".undefined")):
            assert metric.family in run.catalog.metrics
            observed = reader.observed(state, metric)
            assert (observed is None) == name.startswith("train.")
            assert not observed or observed.statistic.value == pytest.approx(value), name


def test_highlights_are_of_the_texts_own_characters(trained):
    reader, state, _ = trained
    test = reader.split(state.trial.entry.data.digests["test"])
    texts = dict(zip(test.column("id"), test.column("text"), strict=True))
    rows = reader.table(state, "scores", "highlights").to_pylist()
    assert len(rows) == 20
    for row in rows:
        words = [texts[row["id"]][a:b] for a, b in zip(row["starts"], row["ends"], strict=True)]
        assert "".join(words) == "".join(texts[row["id"]].split())
        assert len(row["attention"]) == len(words)
        assert (row["oracle"] is not None) == bool(len(test.annotated))
