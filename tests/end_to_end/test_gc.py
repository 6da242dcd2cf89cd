"""`xstance sync` and `xstance gc`, on copies of a finished sweep."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.commands import Command, free_port, modification_times, xstance
from tests.support.lab import cut_short, figures
from tests.support.tracking import logged


@pytest.fixture
def copy(swept, tmp_path):
    return Path(shutil.copytree(swept.folder / "runs", tmp_path / "runs"))


def check_runs(client, runs, swept, tmp_path):
    (experiment,) = {run.info.experiment_id for run in runs.values()}
    (summary,) = client.search_runs([experiment], "tags.`xstance.summary_of` LIKE '%'")
    assert "report.html" in {each.path for each in client.list_artifacts(summary.info.run_id)}
    parents = {run.data.tags["mlflow.parentRunId"] for run in runs.values()}
    assert [client.get_run(each).data.metrics["n"] for each in parents] == [2, 2]
    for trial in swept.trials:
        run = runs[trial["key"]]
        assert run.info.status == "FINISHED"
        assert logged(client, run) == pytest.approx(trial["metrics"])
        assert len(client.get_metric_history(run.info.run_id, "epoch.train.loss")) == 6
        figure = client.download_artifacts(run.info.run_id, "deletion.png", tmp_path)
        assert Path(figure).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("database", ["kept", pytest.param("cut short", marks=pytest.mark.slow)])
def test_sync_mends_a_workspace_that_was_copied(swept, copy, tmp_path, mlflow_runs, database):
    original = modification_times(swept.folder / "runs")
    shutil.rmtree(copy / "mlflow-artifacts")
    if database == "cut short":
        cut_short(copy / "mlflow.db")
    assert "first" in xstance(tmp_path, "sync").stdout
    client, runs = mlflow_runs(copy, "first")
    check_runs(client, runs, swept, tmp_path)
    assert all(run.info.artifact_uri.startswith(copy.as_uri()) for run in runs.values())
    assert modification_times(swept.folder / "runs") == original


@pytest.mark.slow
def test_sync_fills_a_server_and_says_when_it_cannot(swept, copy, tmp_path, mlflow_runs):
    port, elsewhere = free_port(), tmp_path / "elsewhere"
    elsewhere.mkdir()
    uri = f"http://127.0.0.1:{port}"
    server = Command(elsewhere, ["ui", "--port", port, "--tracking-uri", "sqlite:///team.db"])
    try:
        server.watch_until(lambda: uri in server.stdout)
        assert (elsewhere / "team.db").exists()
        for _ in range(2):
            xstance(tmp_path, "sync", "--tracking-uri", uri)
        check_runs(*mlflow_runs(uri, "first"), swept, tmp_path)
    finally:
        server.process.terminate()
        server.finish(143)
    failed = xstance(tmp_path, "sync", "--tracking-uri", uri, expected=1)
    assert "could not be updated" in failed.stderr


def test_gc_frees_weights_only_when_told_and_the_results_stay(swept, copy, tmp_path):
    before = modification_times(copy)
    assert "Nothing was freed" in xstance(tmp_path, "gc").stdout
    assert "Would free" in xstance(tmp_path, "gc", "--weights", "first", "--dry-run").stdout
    assert modification_times(copy) == before

    keys = [f"--weights={trial['key'][:10]}" for trial in swept.trials]
    assert json.loads(xstance(tmp_path, "gc", *keys, "--json").stdout)["freed"] > 0
    gone = before.keys() - modification_times(copy).keys()
    assert {path.parent for path in gone} == {
        copy / "trials" / t["key"] / "model" for t in swept.trials
    }
    again = xstance(tmp_path, "sweep", swept.folder / "first.yaml", "--json")
    assert figures(again.trials) == figures(swept.trials)
    assert swept.started_ray
    assert not again.started_ray
    assert "freed" in xstance(tmp_path, "analyze", "first", "conicity", expected=2).stderr
