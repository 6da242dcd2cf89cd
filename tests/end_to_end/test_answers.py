"""From a finished sweep to its answer: in the terminal, in a report, in MLflow and from Python."""

import json
import re
import shutil
from pathlib import Path
from statistics import mean, stdev

import pytest

import xstance as api
from tests.support.commands import environment, xstance


def every_run(client, tag):
    experiment = client.get_experiment_by_name("first").experiment_id
    return client.search_runs([experiment], f"tags.`{tag}` LIKE '%'")


def test_the_closing_summary_names_the_choice_the_verdict_and_a_link(swept):
    assert re.search(r"Chosen on dev: λ = (0|4096), for the lowest held-out", swept.stderr)
    assert "λ = 4096 against λ = 0 (no prior): too few seeds for a verdict" in swept.stderr
    assert re.search(r"xstance ui first, which serves http://127\.0\.0\.1:5000/#/exp", swept.stderr)


def test_compare(swept):
    options = ["--by", "prior.lambda", "--metric", "auc_tp.maw"]
    (found,) = json.loads(xstance(swept.folder, "compare", "first", *options, "--json").stdout)[
        "comparisons"
    ]
    areas = [t["metrics"]["auc_tp.maw"] - t["metrics"]["auc_tp.random"] for t in swept.trials]
    assert found["difference"] == pytest.approx(mean(areas[1::2]) - mean(areas[::2]))
    assert (found["baseline"], found["candidate"], found["seeds"]) == (0, 4096, 2)
    shown = xstance(swept.folder, "compare", "first", *options).stdout
    assert f"{mean(areas[1::2]):.3f} ± {stdev(areas[1::2]):.3f}" in shown.replace("−", "-")
    assert "prior.lambda" in xstance(swept.folder, "compare", "first", "--by=x", expected=2).stderr


def test_report(swept, tmp_path):
    command = xstance(swept.folder, "report", "first", "--out", tmp_path / "new/r", "--examples", 2)
    assert (tmp_path / "new/r/report.html").as_uri() in command.stdout
    assert command.stderr == ""
    assert len(list(tmp_path.glob("new/r/heatmaps/sample-*.pdf"))) == 2
    assert len(list(tmp_path.glob("new/r/figures/threshold-performance-*.pdf"))) == 2
    assert (tmp_path / "new/r/report.html").read_text().count("<dt>Oracle") == 2


def test_seeds_nest_under_a_run_with_their_mean_sd_and_n(swept, mlflow_runs):
    client, runs = mlflow_runs(swept.folder / "runs", "first")
    settings = {run.info.run_name: run for run in every_run(client, "xstance.mean_of")}
    assert settings.keys() == {"λ = 0", "λ = 4096"}
    for value, trials in ((0, swept.trials[::2]), (4096, swept.trials[1::2])):
        run, seeds = settings[f"λ = {value}"], [runs[trial["key"]] for trial in trials]
        assert {each.data.tags["mlflow.parentRunId"] for each in seeds} == {run.info.run_id}
        assert (run.info.status, run.data.params["prior.lambda"]) == ("FINISHED", str(value))
        held, areas = run.data.metrics, [trial["metrics"]["auc_tp.gi"] for trial in trials]
        assert (held["n"], held["setting.prior.lambda"]) == (2, value)
        assert [held["auc_tp.gi"], held["auc_tp.gi.sd"]] == pytest.approx(
            [mean(areas), stdev(areas)]
        )
        curve = client.get_metric_history(run.info.run_id, "epoch.train.loss")
        last = mean(each.data.metrics["epoch.train.loss"] for each in seeds)
        assert ([point.step for point in curve], curve[-1].value) == (
            [*range(1, 7)],
            pytest.approx(last),
        )
        assert "faithfulness.png" in {each.path for each in client.list_artifacts(run.info.run_id)}


def test_the_summary_run_has_the_verdicts_and_the_report(swept, mlflow_runs, tmp_path):
    client, _ = mlflow_runs(swept.folder / "runs", "first")
    (run,) = every_run(client, "xstance.summary_of")
    assert run.info.status == "FINISHED"
    assert "too few seeds" in run.data.tags["mlflow.note.content"]
    folder = Path(client.download_artifacts(run.info.run_id, "", tmp_path))
    for name in ("report.html", "tables/scores.csv", "figures/test-macro-f1.png"):
        assert (folder / name).stat().st_size


def test_a_sweep_from_python_adds_a_seed_to_its_setting(swept, tmp_path, monkeypatch, mlflow_runs):
    shutil.copytree(swept.folder / "runs", tmp_path / "runs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", environment(tmp_path))
    settings = {"seeds": range(3), "prior.lambda": [0], "analyses": []}
    table = api.sweep(swept.folder / "first.yaml", settings=settings, quiet=True)
    assert table == api.results("first")
    assert table["seed"].to_pylist() == [0, 1, 2]
    scores = table["test.macro_f1"].to_pylist()
    assert scores[:2] == [trial["metrics"]["test.macro_f1"] for trial in swept.trials[::2]]

    client, runs = mlflow_runs(tmp_path / "runs", "first")
    (parent,) = {runs[key].data.tags["mlflow.parentRunId"] for key in table["key"].to_pylist()}
    run = client.get_run(parent)
    assert (run.info.lifecycle_stage, run.data.metrics["n"]) == ("active", 3)
    assert run.data.metrics["test.macro_f1"] == pytest.approx(mean(scores))
    assert len(client.get_metric_history(parent, "epoch.train.loss")) == 6
    assert len(every_run(client, "xstance.mean_of")) == 2
    assert len(every_run(client, "xstance.summary_of")) == 1

    with pytest.raises(api.InputError, match=r"did you mean 'prior\.lambda'"):
        api.sweep(swept.folder / "first.yaml", settings={"prior.lamda": 1}, quiet=True)
    with pytest.raises(api.InputError, match=r"^unknown sweep 'KeyError: x'"):
        api.sweep("KeyError: x", quiet=True)
