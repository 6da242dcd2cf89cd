import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import xstance as api
from orchestrator.reporting import pages as shown
from orchestrator.workspace.trained import Trained
from tests.support.commands import environment, xstance
from tests.support.tables import WAYS
from workloads.attributions import method_named
from workloads.attributions.explanations import explain
from workloads.datasets.files.table import unlabelled
from workloads.errors import InputError

HOSTILE = "<script>alert(1)</script> [red]zoos\x1b[2J"

# The checkout is hidden, so that only the export's own copy of the code can be imported.
THROUGH_MLFLOW = """
import json, sys
sys.path = [each for each in sys.path if each != sys.argv[3]]
import mlflow.pyfunc, pandas
model = mlflow.pyfunc.load_model(sys.argv[1])
frame = model.predict(pandas.read_csv(sys.argv[2])[["text", "topic"]])
code, outputs = sys.modules["workloads"].__file__, model.metadata.signature.outputs.input_names()
print(json.dumps([code, outputs, frame.to_dict("list")]))
"""


@pytest.fixture(scope="module")
def trial(swept):
    return swept.trials[-1]


@pytest.fixture
def saved_probabilities(swept, trial, sample, tmp_path):
    """Of the test rows, which are put in a file."""
    rows = [{"id": each.id, "text": each.text, "topic": each.topic} for each in sample.test]
    WAYS["unix.csv"](tmp_path / "new.csv", rows)
    WAYS["pandas.csv"](tmp_path / "frame.csv", rows)
    (path,) = (swept.folder / trial["path"]).rglob("predictions.parquet")
    return [
        row["probabilities"] for row in pq.read_table(path).to_pylist() if row["split"] == "test"
    ]


def test_a_file_is_explained_as_the_trial_predicted_it_with_no_ray(
    swept, trial, saved_probabilities, tmp_path
):
    options = "--file", tmp_path / "new.csv", "--json", "--html", tmp_path / "page.html"
    done = xstance(swept.folder, "explain", trial["key"][:8], *options)
    found = json.loads(done.stdout)
    for each, expected in zip(found, saved_probabilities, strict=True):
        assert list(each["probabilities"].values()) == pytest.approx(expected, abs=1e-5)
    assert (tmp_path / "page.html").read_text().count("<figure") == len(found)
    assert swept.started_ray
    assert not done.started_ray


def test_rows_are_explained_by_id_under_several_trials(swept, trial, saved_probabilities, sample):
    ids, first = [*sample.test.column("id")[:2], sample.dev.column("id")[0]], swept.trials[0]
    options = [f"--id={each}" for each in ids]
    done = xstance(swept.folder, "explain", first["key"], trial["key"], *options, "--json")
    found = json.loads(done.stdout)
    models = [f"{each['name']} ({each['key']})" for each in (first, trial)]
    assert [(e["id"], e["model"]) for e in found] == [(i, m) for i in ids for m in models]
    assert [*found[3]["probabilities"].values()] == pytest.approx(saved_probabilities[1], abs=1e-5)
    with pytest.raises(InputError, match="no row with the id 'absent'"):
        Trained.find(trial["key"], str(swept.folder / "runs")).rows([ids[0], "absent"])


def test_a_page_replaces_only_the_same_models_unless_told_to(swept, trial, tmp_path):
    page, name = tmp_path / "page.html", f"{trial['name']} ({trial['key']})"
    page.write_text("<title>My thesis</title>")
    options = "--text", "Zoos", "--topic", "zoos", "--html", page
    refused = xstance(swept.folder, "explain", trial["key"], *options, expected=2)
    assert "name another with --html, or add --overwrite" in refused.stderr
    assert page.read_text() == "<title>My thesis</title>"
    xstance(swept.folder, "explain", trial["key"], *options, "--overwrite")
    assert shown.is_page_of(page, [name])
    assert not shown.is_page_of(page, ["another"])


def test_a_users_text_stays_text(swept, trial, tmp_path):
    model = Trained.find(trial["key"], str(swept.folder / "runs")).model
    (found,) = explain(model, unlabelled([(HOSTILE, HOSTILE)]), method_named("maw"))
    printed = shown.for_the_terminal([found], ["a"], numbered=False).plain
    assert printed.count(HOSTILE.replace("\x1b", "�")) == 2
    shown.write_page(tmp_path / "page.html", [HOSTILE], method_named("maw"), [[found]])
    assert "<script" not in (tmp_path / "page.html").read_text()


def test_an_export_works_with_no_workspace_and_through_mlflow(
    swept, trial, saved_probabilities, sample, tmp_path
):
    xstance(swept.folder, "export", trial["key"], "--out", tmp_path / "first place")
    folder = (tmp_path / "first place").rename(tmp_path / "moved")
    assert not [*folder.rglob("*.pkl"), *tmp_path.glob(".*"), *tmp_path.glob("ml*")]
    private = str(Path(trial["config"]["model.encoder"]).parents[1]).encode()
    assert not [f.name for f in folder.iterdir() if f.is_file() and private in f.read_bytes()]
    first = next(iter(sample.test))
    (found,) = api.explain(folder, first.text, first.topic, workspace=tmp_path / "none").to_pylist()
    assert list(found["probabilities"].values()) == pytest.approx(saved_probabilities[0], abs=1e-5)

    arguments = folder, tmp_path / "frame.csv", Path(__file__).parents[2]
    variables = environment(tmp_path) | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    command = [sys.executable, "-c", THROUGH_MLFLOW, *arguments]
    code, outputs, frame = json.loads(subprocess.check_output(command, cwd=tmp_path, env=variables))
    assert code.startswith(str(folder))
    assert outputs == list(frame)
    assert frame["probability.con"] == pytest.approx([p[0] for p in saved_probabilities], abs=1e-5)
    assert not (tmp_path / "refused.log").exists()

    assert "exists already" in xstance(tmp_path, "export", "x", "--out", folder, expected=2).stderr
    with pytest.raises(api.InputError, match="draws on the training data"):
        api.explain(folder, "Zoos", "zoos", method="eg")
    (folder / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(api.InputError, match="moved is not a whole saved model"):
        api.explain(folder, "Zoos", "zoos")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ffffff", "no trial's key begins"),
        ("", "keys begin"),
        ("/no/such", "not a key or an exported folder"),
    ],
)
def test_a_trial_that_is_not_there_is_refused(swept, name, message):
    with pytest.raises(api.InputError, match=message):
        Trained.find(name, str(swept.folder / "runs"))
