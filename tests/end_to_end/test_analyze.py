"""An LSTM sweep, and analyses added to it once its files are gone."""

import shutil

import pytest
import yaml

from tests.support.commands import modification_times, xstance
from tests.support.published_files import FILES, write_files
from tests.support.tracking import logged

SWEEP = {
    "defaults": {
        "data": {"name": "babi1"},
        "model": {"kind": "lstm", "vectors": "vectors.txt", "hidden_size": 16},
        "train": {"epochs": 10, "learning_rate": 0.02},
    },
    "grid": {"model.variant": ["vanilla", "diversity", "orthogonal"]},
    "analyses": ["conicity"],
}
VECTORS = "ann 1 0 0\nbo 0 1 0\ngarden 0 0 1\nkitchen 0 0 -1\nthe 1 1 1\n"


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    folder = tmp_path_factory.mktemp("analyze")
    write_files(folder / "data" / "babi", FILES["babi1"], "tar.gz")
    write_files(folder, {"s.yaml": yaml.safe_dump(SWEEP), "vectors.txt": VECTORS})
    sweep = xstance(folder, "sweep", "s.yaml", "--json")
    before = modification_times(folder / "runs" / "trials")
    (folder / "vectors.txt").rename(folder / "away")
    (folder / "runs" / "cache").rename(folder / "old cache")
    small = ["--set", "agreement.lime_samples=20", "--set", "agreement.steps=3"]
    small += ["--set", "naopc.max_words=4"]
    analyze = xstance(folder, "analyze", "s", "all", *small, "--json", XSTANCE_DATA="nowhere")
    (folder / "away").rename(folder / "vectors.txt")
    return sweep, analyze, before


@pytest.mark.slow
def test_the_variants_train_through_the_same_sweep(commands):
    sweep = commands[0]
    vanilla, diversity, orthogonal = (trial["metrics"]["conicity"] for trial in sweep.trials)
    assert max(diversity, orthogonal) < vanilla
    assert "vectors.txt has 5 of the vocabulary's" in sweep.stderr
    assert not (sweep.folder / "refused.log").exists()


@pytest.mark.slow
def test_analyze_runs_everything_and_touches_nothing_else(commands, mlflow_runs):
    sweep, analyze, before = commands
    assert modification_times(sweep.folder / "runs" / "trials").items() >= before.items()
    client, runs = mlflow_runs(sweep.folder / "runs", "s")
    for earlier, trial in zip(sweep.trials, analyze.trials, strict=True):
        assert list(trial["analyses"].values()) == ["finished"] * 11 + ["skipped"] * 2
        assert trial["metrics"].items() > earlier["metrics"].items()
        run = runs[trial["key"]]
        assert run.info.status == "FINISHED"
        assert logged(client, run) == pytest.approx(trial["metrics"])
        for name in trial["analyses"].keys() - {"scores", "shortcut", "bias"}:
            paths = {
                f.path for at in (None, name) for f in client.list_artifacts(run.info.run_id, at)
            }
            assert {f"{name}/examples.parquet", f"{name.replace('-', '_')}.png"} < paths
    assert not (sweep.folder / "refused.log").exists()


@pytest.mark.slow
def test_what_was_added_stays_in_status_and_in_the_next_sweep(commands):
    sweep, analyze, _ = commands
    for command in ("status", "sweep"):
        again = xstance(sweep.folder, command, "s.yaml", "--json")
        assert [t["metrics"] for t in again.trials] == [t["metrics"] for t in analyze.trials]
        assert sweep.started_ray
        assert not again.started_ray


@pytest.mark.slow
def test_new_settings_rerun_one_analysis_and_leave_no_old_metric(commands, tmp_path, mlflow_runs):
    workspace = shutil.copytree(commands[0].folder / "runs", tmp_path / "runs")
    client, runs = mlflow_runs(workspace, "s")
    for run in runs.values():
        client.set_tag(run.info.run_id, "mlflow.note.content", "mine")
    before = set(workspace.glob("trials/*/analyses/*"))
    setting = "agreement.methods=[gradient]"
    trials = xstance(tmp_path, "analyze", "s", "agreement", "--set", setting, "--json").trials
    new = set(workspace.glob("trials/*/analyses/*")) - before
    assert [path.name.partition("-")[0] for path in new] == ["agreement"] * 3
    _, runs = mlflow_runs(workspace, "s")
    for trial in trials:
        held = runs[trial["key"]].data
        assert logged(client, runs[trial["key"]]) == pytest.approx(trial["metrics"])
        assert "agreement.pearson.lime" not in held.metrics
        assert held.tags["mlflow.note.content"] == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["s", "erasur"], "did you mean 'erasure'?"),
        (["s", "erasure", "--set", "train.epochs=1"], "would need training"),
        (["t"], "unknown sweep 't'"),
    ],
)
@pytest.mark.slow
def test_bad_input(commands, arguments, message):
    assert message in xstance(commands[0].folder, "analyze", *arguments, expected=2).stderr


def test_an_analysis_that_does_not_apply_is_skipped_with_the_reason(swept, tmp_path):
    shutil.copytree(swept.folder / "runs", tmp_path / "runs", ignore=lambda *_: ["cache"])
    before = modification_times(tmp_path)
    command = xstance(tmp_path, "analyze", "first", "erasure", "conicity", "--dry-run", "--json")
    assert modification_times(tmp_path) == before
    assert "erasure is skipped: a transformer does not decide by one" in command.stderr
    analyses = command.trials[0]["analyses"]
    assert (analyses["erasure"], analyses["conicity"]) == ("skipped", "planned")
