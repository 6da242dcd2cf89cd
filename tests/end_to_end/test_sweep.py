import json
import subprocess
import sys
from pathlib import Path
from statistics import mean, stdev

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score

from tests.support.commands import Command, environment, modification_times, write_sweep, xstance
from tests.support.tracking import logged

METRICS = {
    "dev.macro_f1",
    "test.macro_f1",
    "test.accuracy",
    "test.f1.pro",
    "test.zero_shot.macro_f1",
    "test.few_shot.f1.con",
    "rationale_loss.maw",
    "rationale_loss.gi",
    "auc_tp.maw",
    "auc_tp.gi",
    "auc_tp.random",
}


def table(command, trial, name):
    (path,) = (command.folder / trial["path"]).rglob(f"{name}.parquet")
    return pq.read_table(path).to_pandas()


def test_every_trial_finishes_with_its_metrics(swept):
    grid = {(trial["config"]["prior.lambda"], trial["config"]["seed"]) for trial in swept.trials}
    assert grid == {(0, 0), (0, 1), (4096, 0), (4096, 1)}
    for trial in swept.trials:
        assert (trial["status"], trial["reused"], trial["error"]) == ("finished", False, None)
        assert trial["sizes"] == {"train": 243, "dev": 54, "test": 99}
        assert trial["metrics"].keys() >= METRICS


def test_the_prior_lowers_the_rationale_loss(swept):
    losses = {0: [], 4096: []}
    for trial in swept.trials:
        losses[trial["config"]["prior.lambda"]].append(trial["metrics"]["rationale_loss.maw"])
    assert max(losses[4096]) < min(losses[0])


def test_metrics_follow_from_the_saved_examples(swept):
    for trial in swept.trials:
        predictions = table(swept, trial, "predictions")
        for split, rows in predictions.groupby("split"):
            expected = f1_score(rows.label, rows.predicted, average="macro")
            assert trial["metrics"][f"{split}.macro_f1"] == pytest.approx(expected)
        rows = table(swept, trial, "rationale_loss").query("method == 'maw'")
        omegas = [
            np.average((r.scores - r.oracle) ** 2, weights=r.gamma) for r in rows.itertuples()
        ]
        assert trial["metrics"]["rationale_loss.maw"] == pytest.approx(mean(omegas))


def test_only_the_kept_weights_remain(swept):
    for trial in swept.trials:
        folder = swept.folder / trial["path"]
        kept = {folder / "model" / f"{name}.safetensors" for name in ("weights", "dev")}
        assert set(folder.rglob("*.safetensors")) == kept
        history = json.loads((folder / "history.json").read_text())
        best = max(epoch["metrics"]["dev.macro_f1"] for epoch in history)
        assert trial["metrics"]["dev.macro_f1"] == pytest.approx(best)


def test_analyses_are_ray_tasks_that_start_as_trials_finish(swept):
    assert any(title.startswith("ray::") and "analyse" in title for title in swept.titles)
    folders = [swept.folder / trial["path"] for trial in swept.trials]
    trained = [json.loads((folder / "result.json").read_text())["ended"] for folder in folders]
    analysed = [
        json.loads(path.read_text())["started"]
        for folder in folders
        for path in folder.glob("analyses/rationale-loss*/result.json")
    ]
    if "4 trials at a time" in swept.stderr:
        pytest.skip("with a core for every trial, none has to wait for another")
    assert min(analysed) < max(trained)


def test_the_terminal_shows_the_plan_then_means_over_seeds_and_no_noise(swept):
    lines = swept.stderr.splitlines()
    assert lines[0] == "first: Two settings, two seeds."
    assert "4: 0 already done, 4 to train" in lines[1]
    assert "model-labelled" in swept.stderr
    scores = [t["metrics"]["test.macro_f1"] for t in swept.trials if t["config"]["prior.lambda"]]
    row = next(line for line in lines if line.startswith("4096"))
    assert f"{mean(scores):.3f} ± {stdev(scores):.3f}" in row
    for noise in ("INFO", "WARNING", "pid=", "Loading weights", "Traceback"):
        assert noise not in swept.stderr


def test_nothing_goes_beyond_loopback_and_nothing_is_left_running(swept):
    assert not (swept.folder / "refused.log").exists()
    assert any(status == "LISTEN" for status, _ in swept.addresses), "Ray's sockets went unseen"
    assert {ip for _, ip in swept.addresses} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert swept.started_ray
    assert swept.survivors() == []


LEAVE_A_RAYLET = """
import subprocess, sys, time
from pathlib import Path

child = [sys.executable, "-c", "import time; time.sleep(600)", "raylet"]
subprocess.Popen(child, start_new_session=True)
while not Path("exit").exists():
    time.sleep(0.1)
"""


def test_a_process_that_is_left_running_would_be_noticed(tmp_path):
    command = Command(tmp_path, ["-c", LEAVE_A_RAYLET], program=sys.executable)
    command.watch_until(lambda: len(command.processes) > 1)
    (child,) = command.process.children()
    try:
        (tmp_path / "exit").touch()
        (title,) = command.finish().survivors(seconds=1)
        assert title.endswith("raylet")
    finally:
        child.kill()
    assert command.survivors() == []


def test_the_network_guard_would_notice(tmp_path):
    # Only the audit event is raised: there is no socket.
    event = "import sys; sys.audit('socket.connect', None, ('192.0.2.1', 80))"
    result = subprocess.run([sys.executable, "-c", event], env=environment(tmp_path))
    assert result.returncode == 1
    assert "192.0.2.1" in (tmp_path / "refused.log").read_text()


def test_mlflow_has_a_run_for_each_trial(swept, mlflow_runs):
    client, runs = mlflow_runs(swept.folder / "runs", "first")
    assert runs.keys() == {trial["key"] for trial in swept.trials}
    for trial in swept.trials:
        run, config = runs[trial["key"]], trial["config"]
        assert run.info.status == "FINISHED"
        assert run.info.run_name == f"seed {config['seed']}, λ = {config['prior.lambda']}"
        assert run.data.tags["xstance.name"] == trial["name"]
        assert run.data.params == {key: str(value) for key, value in config.items()}
        assert logged(client, run) == pytest.approx(trial["metrics"])
        assert run.data.metrics["setting.prior.lambda"] == config["prior.lambda"]
        curve = client.get_metric_history(run.info.run_id, "epoch.dev.macro_f1")
        assert [point.step for point in curve] == [1, 2, 3, 4, 5, 6]
        for tag in (
            "code.version",
            "data.train.digest",
            "pretrained.digest",
            "library.torch",
            "device.name",
        ):
            assert run.data.tags[f"xstance.{tag}"]
        figure = client.download_artifacts(run.info.run_id, "faithfulness.png")
        assert Path(figure).read_bytes().startswith(b"\x89PNG")


def test_a_second_run_trains_nothing_and_starts_no_ray(swept, mlflow_runs):
    before = modification_times(swept.folder / "runs" / "trials")
    again = xstance(swept.folder, "sweep", "first.yaml", "--json")
    assert [trial["reused"] for trial in again.trials] == [True] * 4
    assert [t["metrics"] for t in again.trials] == [t["metrics"] for t in swept.trials]
    assert modification_times(swept.folder / "runs" / "trials") == before
    assert (swept.started_ray, again.started_ray) == (True, False)
    assert len(mlflow_runs(swept.folder / "runs", "first")[1]) == 4
    assert xstance(swept.folder, "status", "first", "--json").trials == again.trials


@pytest.mark.slow
def test_sweeps_share_trials_and_add_only_what_they_lack(swept, encoder, mlflow_runs):
    write_sweep(
        swept.folder / "second.yaml",
        encoder,
        epochs=6,
        grid={"prior.weights": ["tfidf"], "prior.lambda": [0, 64]},
        analyses=["faithfulness"],
    )
    second = xstance(
        swept.folder, "sweep", "second.yaml", "--set", "faithfulness.examples=9", "--json"
    )
    baseline, new = second.trials
    assert (baseline["key"], baseline["reused"]) == (swept.trials[0]["key"], True)
    assert baseline["metrics"]["train.seconds"] == swept.trials[0]["metrics"]["train.seconds"]
    assert baseline["analyses"] == {"scores": "finished", "faithfulness": "finished"}
    assert (new["status"], new["reused"]) == ("finished", False)
    for sweep in ("first", "second"):
        assert baseline["key"] in mlflow_runs(swept.folder / "runs", sweep)[1]
    # The first sweep still reports its own analysis, not the other's on nine examples.
    first = xstance(swept.folder, "status", "first.yaml", "--json")
    assert first.trials[0]["metrics"] == swept.trials[0]["metrics"]
    for folder in (swept.folder / baseline["path"]).glob("analyses/faithfulness-*"):
        assert (folder / "faithfulness.png").exists()
