import json
import re
import shlex
import socket
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import xstance
from orchestrator.comparison.summary import Summary
from orchestrator.reporting.bundle import write_bundle
from orchestrator.reporting.report import Report
from orchestrator.reporting.short_paths import ShortPaths
from orchestrator.sweeps import load_sweep
from orchestrator.workspace import Workspace, studies
from tests.support.made_up import MadeUp
from tests.support.own_data import LSTM, OwnSweep, cued_rows
from tests.support.plans import make_plan
from workloads.datasets.store import DataStore
from workloads.errors import InputError

IDEA = """import xstance

NOTES = "{folder}/notes.txt"  # λ


@xstance.penalty
def sharp(view):
    return 1 - (view.attribution("maw") ** 2).sum(1)
"""
SECRET = "zanzibar"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-folder")
    (folder / "idea.py").write_text(IDEA.format(folder=folder))
    rows = [
        row | {"text": f"{row['text']} {SECRET}", "rationale": [[0, row["text"].index(" ")]]}
        for row in cued_rows({"pro": 60, "con": 60})
    ]
    sections = {"grid": {"sharp.weight": [0, 1]}, "analyses": ["rationale-loss", "conicity"]}
    sweep = OwnSweep(folder, rows, LSTM, plugins=["idea.py"], seeds=[0, 1, 2], **sections)
    changes = f"data.file={folder}/rows.jsonl", "train.epochs=2", "train.learning_rate=0.05"
    run = sweep.run(*changes).run
    notes = write_bundle(sweep.workspace, run, folder / "s.zip", texts=False)
    return sweep, run, folder / "s.zip", notes


def readable(file):
    """Return the text of every file in the archive, and of every cell of its tables."""
    with ZipFile(file) as archive:
        contents = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    return {
        name: str(pq.read_table(pa.BufferReader(content)).to_pydict())
        if name.endswith(".parquet")
        else content.decode(errors="replace")
        for name, content in contents.items()
    }


def unpacked(file, into):
    with ZipFile(file) as archive:
        archive.extractall(into)
    (folder,) = into.iterdir()
    return folder


def test_it_has_no_weights_texts_paths_or_host(study):
    _, _, file, notes = study
    contents = readable(file)
    assert {"README.md", "report/report.html", "rerun/s.yaml", "rerun/idea.py"} < contents.keys()
    assert not [name for name in contents if name.endswith((".safetensors", ".txt"))]
    for private in (SECRET, "private-folder", "device.host", json.dumps(socket.gethostname())):
        assert not [name for name, text in contents.items() if private in text], private
    assert "# λ" in contents["rerun/idea.py"]
    assert [name in note for name, note in zip(["idea.py", "rows.jsonl"], notes, strict=True)] == [
        1,
        1,
    ]


def test_its_verdicts_and_results_are_the_workspaces(study):
    sweep, _, file, _ = study
    there, here = (xstance.compare("s", workspace=each) for each in (file, sweep.folder / "runs"))
    assert there.equals(here)
    assert here["interval"].null_count < len(here)
    predictions = xstance.examples("s", "scores", workspace=file)
    assert "text" not in predictions.column_names
    assert len(predictions) == len(xstance.examples("s", "scores", workspace=sweep.folder / "runs"))


def test_its_command_plans_the_same_trials_elsewhere(study, tmp_path, monkeypatch):
    sweep, run, file, _ = study
    folder = unpacked(file, tmp_path)
    monkeypatch.chdir(folder / "rerun")
    (folder / "rerun/rows.jsonl").write_bytes((sweep.folder / "rows.jsonl").read_bytes())
    (command,) = (
        e for e in (folder / "README.md").read_text().splitlines() if "xstance sweep" in e
    )
    _, _, name, *options = shlex.split(command)
    again = load_sweep(name, None, options[1::2])
    plan = make_plan(again, Workspace.open("runs"), DataStore(tmp_path, download=False))
    assert [each.key for each in plan.run.trials] == [each.key for each in run.trials]


def test_nothing_can_be_run_in_it(study, tmp_path):
    folder = unpacked(study[2], tmp_path)
    assert Workspace.open_to_read(folder).sweep_names() == ["s"]
    for place in (study[2], folder, folder / "results"):
        with pytest.raises(InputError, match="is a bundle, which only compare"):
            Workspace.open(place)


def test_a_file_that_is_cut_short_or_another_archive_is_named(study, tmp_path):
    (tmp_path / "cut.zip").write_bytes(study[2].read_bytes()[:-900])
    with ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("results/a.txt", "a")
    for name, said in (("cut.zip", "cannot be read as a bundle"), ("other.zip", "is not a bundle")):
        with pytest.raises(InputError, match=f"{name} {said}"):
            Workspace.open_to_read(tmp_path / name)


def test_texts_come_when_asked_for_raters_are_numbered_and_what_is_missing_stays_so(tmp_path):
    def results(config):
        return None if config["seed"] == 2 else {"test": 0.8}

    made = MadeUp(tmp_path, {"prior.lambda": [0, 1]}, results, text=SECRET)
    item, key = studies.Item(example="test-0", trials=(0,)), made.run.trials[0].key
    about = {"kind": "quality", "method": "maw", "data": None, "items": [item]}
    studies.save(made.workspace, studies.Study(id="0" * 12, keys=[key], names=["a"], **about))
    rated = {"format": 1, "study": "0" * 12, "saved": "2026-01-01T00:00:00Z"}
    rated |= {"rater": "a private name", "answers": {1: {"congruity": 5}}}
    studies.add(made.workspace, studies.Ratings(**rated))
    write_bundle(made.workspace, made.run, tmp_path / "s.zip", texts=True)
    contents = readable(tmp_path / "s.zip")
    assert SECRET in contents["report/report.html"]
    assert not [name for name, text in contents.items() if "private name" in text]
    assert not [name for name, text in contents.items() if "train-0" in text]
    opened = Workspace.open_to_read(tmp_path / "s.zip")
    there = Report.of(opened, Summary.read(opened, opened.latest_run("s")))
    here = Report.of(made.workspace, made.summary)
    assert there.missing == here.missing != []
    assert [each.tables for each in there.sections] == [each.tables for each in here.sections]


@pytest.mark.parametrize(
    ("source", "shared"),
    [
        ('token.startswith("/r/")', None),
        ("a.sum(1) /n/2 (a /b/c) ~mask/2", "a.sum(1) /n/2 (a /b/c) ~mask/2"),
        ("https://example.org/home/a/b", None),
        ('open("/home/a b/c d/rows.csv")', 'open("rows.csv")'),
        ("{file: s3://acme/alice/rows.csv, b: ~/clients/x.csv}", "{file: rows.csv, b: x.csv}"),
        ("See file:///home/alice/x.md or `/Users/alice/y.md`", "See x.md or `y.md`"),
        ('["/home/alice", "s3://acme"]', '["FOLDER", "FOLDER"]'),
        ("[/home/a.smith, /Users/a.smith, s3://acme.data]", "[FOLDER, FOLDER, FOLDER]"),
    ],
)
def test_places_lose_their_folders_and_other_slashes_stay(source, shared):
    assert ShortPaths([]).in_source(source) == (shared or source)


def test_held_out_training_rows_have_no_texts_and_added_analyses_are_in_the_rerun(tmp_path):
    rows = [
        row | {"text": f"{row['text']} n{number}n", "rationale": [[0, row["text"].index(" ")]]}
        for number, row in enumerate(cued_rows({"pro": 30, "con": 30}))
    ]
    sweep = OwnSweep(tmp_path, rows, analyses=["conicity"], seeds=[0])
    run = sweep.run("data.rationale_holdout=0.5", "train.epochs=1").run
    write_bundle(
        sweep.workspace, run.model_copy(update={"options": {}}), tmp_path / "z", texts=True
    )
    contents, sizes = readable(tmp_path / "z"), run.trials[0].data.sizes
    assert len(set(re.findall(r" n\d+n", str(contents)))) == sizes["dev"] + sizes["test"]
    assert "\n    xstance analyze s.yaml conicity\n" in contents["README.md"]
