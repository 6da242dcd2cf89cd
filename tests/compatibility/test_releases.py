"""What earlier releases recorded. If one of these fails, mend the code and never the record."""

import json
import shutil
from itertools import repeat
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import xstance as api
from orchestrator.worker import analyse, train
from orchestrator.workspace import FORMAT, data
from tests.compatibility.promises import INPUTS, SWEEPS, interface, keys, outputs, plan_of, summary
from tests.support.commands import xstance
from tests.support.plans import task_of
from tests.support.tracking import logged

HERE = Path(__file__).parent
FORMER_DEFAULTS = {
    "every sweep": ["data.stratify=false", "data.keep_annotated=true", "train.ties=first"],
    "prior.yaml": ["train.select_by=accuracy"],
    "kinds.yaml": ["model.max_topic_tokens=10", "model.stopwords=english", "model.long_texts=cut"],
}
OVER_CLASSES = {"scores", "faithfulness", "scores-on-others", "faithfulness-on-others"}
"""Those whose macro-F1 was corrected, on rows that lack a class."""


@pytest.fixture(params=sorted(HERE.glob("format-*")), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def recorded(release):
    return lambda name: json.loads((release / f"{name}.json").read_text())


@pytest.fixture
def folder(release, tmp_path):
    shutil.copytree(INPUTS, tmp_path, dirs_exist_ok=True)
    shutil.copytree(release / "workspace", tmp_path / "runs")
    return tmp_path


def holds(now, then, within=1e-9):
    """A later release may add to a document."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], each, within) for key, each in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then, repeat(within)))
    return now == (pytest.approx(then, abs=within) if isinstance(then, float) else then)


def test_every_format_has_a_record():
    markers = HERE.glob("format-*/workspace/workspace.json")
    assert {json.loads(each.read_text())["format"] for each in markers} == {*range(1, FORMAT + 1)}


def test_no_public_name_is_gone_and_no_default_has_changed(recorded):
    assert set(recorded("interface")) - set(interface()) == set()


def test_no_metric_column_or_field_is_gone(recorded, folder):
    assert set(recorded("outputs")) - set(outputs(folder)) == set()


def test_the_same_settings_have_the_same_keys(recorded, folder):
    """With the defaults that have been corrected since then set as they were."""
    for line, then in recorded("keys").items():
        name, *settings = line.split()
        former = [*FORMER_DEFAULTS["every sweep"], *FORMER_DEFAULTS[name]]
        now = keys(folder, " ".join([name, *former, *settings]))
        assert now.keys() == then.keys(), line
        for trial, analyses in then.items():
            assert now[trial].keys() == analyses.keys()
            assert {name for name in analyses if now[trial][name] != analyses[name]} <= OVER_CLASSES


def test_the_papers_data_has_the_same_keys(folder):
    for line, then in json.loads((HERE / "sample-keys.json").read_text()).items():
        assert keys(folder, line) == then, line


def test_its_results_are_read_whole_and_its_sweeps_lack_nothing(recorded, folder):
    for sweep in SWEEPS:
        assert holds(summary(folder, sweep), recorded("summaries")[sweep])
        assert not plan_of(folder, f"{sweep}.yaml")[1].has_work


def test_its_models_predict_what_they_did(folder):
    for sweep in SWEEPS:
        workspace, plan = plan_of(folder, f"{sweep}.yaml")
        entry = plan.run.trials[0]
        test = data.load(workspace, entry.data).test
        for entry in plan.run.trials:
            if file := workspace.trial(entry).state().file("scores", "predictions.parquet"):
                then = pq.read_table(file.path, filters=[("split", "=", "test")])["probabilities"]
                texts, topics = test.column("text"), test.column("topic")
                now = api.explain(entry.key, texts, topics, workspace=folder / "runs")
                for ours, theirs in zip(
                    now["probabilities"].to_pylist(), then.to_pylist(), strict=True
                ):
                    assert list(ours.values()) == pytest.approx(theirs, abs=1e-4)
            else:
                assert entry.stopped_after


def test_an_interrupted_trial_goes_on_from_its_checkpoint(folder):
    workspace, plan = plan_of(folder, "prior.yaml seeds=3 prior.lambda=64")
    task, trained = task_of(workspace, plan.run.trials[0]), []
    assert train(task, trained.append)
    assert [epoch.number for epoch in trained] == [2]
    assert analyse(task, "scores")


def test_it_is_compared_reported_and_put_in_mlflow(recorded, folder, mlflow_runs):
    for name, command in (("comparison", ["compare", "prior"]), ("ratings", ["study", "show"])):
        printed, then = json.loads(xstance(folder, *command, "--json").stdout), recorded(name)
        if name == "comparison":  # no trial of it has learnt, and a λ was chosen all the same
            assert printed["choices"] == []
            assert printed["comparisons"][0]["majority"] > 0
            then |= {"choices": [], "notes": [printed["notes"][0], *then["notes"]]}
            assert printed["notes"][0].startswith("Not learnt")
        assert holds(printed, then, within=0.02)  # NumPy may change its random draws
    xstance(folder, "sync")
    for sweep, then in recorded("summaries").items():
        client, runs = mlflow_runs(folder / "runs", sweep)
        for trial in then["trials"]:
            assert holds(logged(client, runs[trial["key"]]), trial["metrics"])
        experiment = client.get_experiment_by_name(sweep).experiment_id
        (report,) = client.search_runs([experiment], "tags.`xstance.summary_of` LIKE '%'")
        assert "report.html" in {each.path for each in client.list_artifacts(report.info.run_id)}


def test_a_later_format_is_refused_and_left_alone(folder):
    marker, later = folder / "runs/workspace.json", json.dumps({"format": FORMAT + 1})
    marker.write_text(later)
    assert "upgrade xstance" in xstance(folder, "sweep", "prior.yaml", expected=2).stderr
    assert marker.read_text() == later


def test_settings_of_a_later_release_are_refused(recorded, folder):
    (record,) = (folder / "runs/sweeps/prior").iterdir()
    record.write_text(record.read_text().replace('"config":{', '"config":{"train.novel":1,'))
    said = xstance(folder, "analyze", "prior", "conicity", expected=2).stderr
    assert "later release (unknown setting 'train.novel'); upgrade xstance" in said

    model = folder / "runs/trials" / recorded("summaries")["prior"]["trials"][0]["key"] / "model"
    description = json.loads((model / "model.json").read_text())
    for change in ({"novel": 1}, {"variant": "novel"}, {"kind": "novel"}):
        changed = description | {"settings": description["settings"] | change}
        (model / "model.json").write_text(json.dumps(changed))
        with pytest.raises(api.InputError, match=r"later release \(.*novel.*\); upgrade xstance"):
            api.explain(model, "Zoos", "zoos")
