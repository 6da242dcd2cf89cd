import json

import pytest
import yaml

from tests.support.commands import xstance
from tests.support.lab import SWEEP, Lab, figures

SEARCH = SWEEP | {
    "ranges": {"train.learning_rate": {"low": 1e-5, "high": 0.1, "log": True}},
    "search": {"trials": 8, "parallel": 2, "confirm": 1, "baseline": {"train.learning_rate": 1e-3}},
    "analyses": ["conicity"],
}
SHORT = ["--set", "train.epochs=9"]


def lab_in(folder):
    folder.mkdir()
    lab = Lab(folder)
    (folder / "s.yaml").write_text(yaml.safe_dump(SEARCH))
    return lab


@pytest.mark.slow
def test_a_search_stops_confirms_and_resumes(tmp_path, mlflow_runs):
    whole = lab_in(tmp_path / "whole").start(*SHORT).finish()
    lab = lab_in(tmp_path / "killed")
    first = lab.start(*SHORT)
    first.watch_until(lambda: len(lab.histories()) >= 4)
    first.process.kill()
    assert first.started_ray
    assert first.finish(-9).survivors() == []
    resumed = lab.start(*SHORT).finish()
    (search,) = json.loads(resumed.stdout)["searches"]
    assert [search] == json.loads(whole.stdout)["searches"]
    assert figures(resumed.trials) == figures(whole.trials)

    stopped = [trial for trial in resumed.trials if trial["status"] == "stopped"]
    assert len(stopped) == sum(draw["stopped"] for draw in search["draws"]) > 0
    client, runs = mlflow_runs(lab.workspace, "s")
    assert runs.keys() == {trial["key"] for trial in resumed.trials}
    for trial in stopped:
        assert trial["metrics"] == {}
        assert runs[trial["key"]].info.status == "KILLED"
        assert lab.epochs_trained(trial["key"]) < 9
        assert not list((lab.folder / trial["path"]).rglob("*.safetensors"))
    best = max(draw["curve"][-1] for draw in search["draws"] if not draw["stopped"])
    analysed = {
        (trial["config"]["train.learning_rate"], trial["config"]["seed"]): trial["metrics"]
        for trial in resumed.trials
        if "conicity" in trial["metrics"]
    }
    rate = search["confirmed"][0]["train.learning_rate"]
    assert analysed.keys() == {(each, seed) for each in (rate, 1e-3) for seed in (0, 1)}
    assert analysed[rate, 0]["dev.macro_f1"] == best
    assert f"learning rate = {rate:.6g} against learning rate = 0.001: too few" in resumed.stderr
    nested = [run for run in runs.values() if "mlflow.parentRunId" in run.data.tags]
    assert len(nested) == len(analysed)
    (summary,) = client.search_runs([nested[0].info.experiment_id], "run_name LIKE 'summary%'")
    assert "report.html" in {each.path for each in client.list_artifacts(summary.info.run_id)}

    again = xstance(lab.folder, "sweep", "s.yaml", "--json", *SHORT)
    assert figures(again.trials) == figures(whole.trials)
    assert not again.started_ray
    assert not (lab.folder / "refused.log").exists()
