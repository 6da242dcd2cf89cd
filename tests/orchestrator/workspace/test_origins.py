"""Sweep files of one stem, in one workspace."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from orchestrator.workspace import Workspace
from orchestrator.workspace.gc import Inventory
from orchestrator.workspace.origins import SUBMITTED_FILE_VARIABLE, Origin
from orchestrator.workspace.records import SweepRun, TrialEntry
from search_spaces import shipped_sweeps
from tests.support.commands import Command, xstance
from workloads.errors import InputError


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The two files have the same text, as they may if each has its data beside it."""
    for folder in "ab":
        write(tmp_path / "project" / folder / "s.yaml")
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def write(file, text="seeds: [0]"):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(text)


def run(file, key, root="runs", *, with_origin=True):
    """Record a run of one finished trial, and give its sweep's name."""
    workspace, file = Workspace.open(root), Path(file)
    workspace.create()
    name = workspace.origins.claim(Origin.of(file)) if with_origin else file.stem
    empty = dict.fromkeys(["axes", "cells", "notes"], ())
    trials = [TrialEntry(name=key, config={}, key=key)]
    workspace.record(
        SweepRun(
            name=name,
            profile=None,
            description="",
            started=datetime.now(UTC),
            trials=trials,
            **empty,
        )
    )
    folder = workspace.trial_folder(key)
    folder.training.finish({"metrics": {}, "weights": {}, "files": {}})
    (folder.model / "weights.safetensors").write_bytes(b"weights")
    return name


def found(argument, root="runs"):
    return Workspace.open(root).latest_run(str(argument)).trials[0].key


def free(*names, cache=False):
    """Give the keys of the trials that still have weights."""
    Inventory(Workspace.open("runs")).cleanup(names, [], None, cache=cache).carry_out()
    return {folder.parent.name for folder in Path("runs").glob("trials/*/model")}


def test_each_file_has_its_own_runs_however_it_is_spelt_or_edited(project):
    assert [run("a/s.yaml", "a1"), run("b/s.yaml", "b1")] == ["s", "s@2"]
    write("a/s.yaml", "seeds: [0, 1]")
    assert run("b/../a/s.yaml", "a2") == "s"
    assert {found(each) for each in ("a/s.yaml", project / "a/s.yaml", "s@1")} == {"a2"}
    assert {found(each) for each in ("./b/s.yaml", "s@2")} == {"b1"}
    workspace = Workspace.open("runs")
    assert [workspace.argument_for(workspace.latest_of(n)) for n in ("s", "s@2")] == ["s@1", "s@2"]


def test_a_stem_serves_until_two_files_have_it():
    run("a/s.yaml", "a1")
    assert found("s") == found("s.yaml") == "a1"
    with pytest.raises(InputError, match=r"no run of the file b/s\.yaml.* s \(/.*/a/s\.yaml\)"):
        found("b/s.yaml")
    run("b/s.yaml", "b1")
    for doubtful in (found, free):
        for argument in ("s", "s.yaml"):
            with pytest.raises(InputError, match=r"s@1 \(.*a/s\.yaml\), s@2 \(.*b/s\.yaml\)"):
                doubtful(argument)


@pytest.mark.parametrize(
    ("change", "root"), [(shutil.move, "runs"), (shutil.copytree, "runs"), (shutil.move, "../runs")]
)
def test_a_project_may_move(project, monkeypatch, change, root):
    run("a/s.yaml", "a1", root), run("b/s.yaml", "b1", root)
    monkeypatch.chdir(change(project, project.with_name("elsewhere")))
    assert [found(f"{each}/s.yaml", root) for each in "ab"] == ["a1", "b1"]
    assert [run(f"{each}/s.yaml", each, root) for each in "ba"] == ["s@2", "s"]


def test_a_workspace_may_move_alone_and_outlive_the_files():
    run("a/s.yaml", "a1"), run("b/s.yaml", "b1")
    root = shutil.move("runs", "b/runs")
    assert found("a/s.yaml", root) == "a1"
    shutil.rmtree("a")
    assert found("a/s.yaml", root) == "a1"
    write("c/s.yaml", "seeds: [7]")
    assert run("c/s.yaml", "c1", root) == "s@3"


def test_a_shipped_sweep_is_apart_from_a_file_of_its_name():
    write("lambda.yaml")
    run("lambda.yaml", "mine"), run(shipped_sweeps()["lambda"], "shipped")
    assert (found("lambda"), found("lambda.yaml")) == ("shipped", "mine")
    run("lambda.yaml", "mine")
    with pytest.raises(InputError, match=r"lambda@2 \(the shipped sweep\)"):
        found("lambda")


def test_a_job_records_the_file_that_it_was_made_from(project, monkeypatch):
    for number, folder in enumerate("aba"):
        write(copy := project.with_name(f"job{number}") / "s.yaml", f"seeds: {number}")
        with monkeypatch.context() as job:
            job.setenv(SUBMITTED_FILE_VARIABLE, str(project / folder / "s.yaml"))
            run(copy, f"{folder}{number}")
    assert (found("a/s.yaml"), found("b/s.yaml")) == ("a2", "b1")


def test_a_folder_that_ray_uploads_again_is_the_same_project(project, monkeypatch):
    for number in "12":
        write(upload := project.with_name("runtime_resources") / number / "a/s.yaml", number)
        with monkeypatch.context() as job:
            job.chdir(upload.parents[1])
            assert run(upload, number, project / "runs") == "s"
    assert found("a/s.yaml") == "2"


def test_commands_that_start_together_get_a_name_each():
    workspace = Workspace.open("runs")
    workspace.create()
    for number in range(8):
        write(f"{number}/s.yaml")
    origins = [Origin.of(Path(f"{number}/s.yaml")) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(workspace.origins.claim, origins))) == 8


def test_gc_frees_one_files_weights():
    run("a/s.yaml", "a1"), run("a/s.yaml", "both"), run("b/s.yaml", "both"), run("b/s.yaml", "b1")
    assert free("a/s.yaml") == {"both", "b1"}
    assert free("s@1", "s@2") == set()


def test_a_record_with_no_file_is_found_by_its_stem_and_is_not_freed_by_a_guess():
    run("a/s.yaml", "old a", with_origin=False), run("b/s.yaml", "old b", with_origin=False)
    assert found("s") == found("b/s.yaml") == "old b"
    with pytest.raises(InputError, match="1 of the trials of 's' are from runs that did not"):
        free("b/s.yaml")
    assert run("b/s.yaml", "old b") == "s"
    with pytest.raises(InputError, match="Give s to free those too"):
        free("b/s.yaml")
    assert free("s") == set()


def test_gc_leaves_the_users_own_files_and_the_cache_of_a_running_trial():
    run("a/s.yaml", "a1")
    ours = [f"cache/{'0' * 32}.arrow", f"inputs/{'1' * 16}/a.csv", f"encoders/{'2' * 64}.json"]
    theirs = ["cache/notes.txt", "inputs/posts.csv", "encoders/tuned/config.json"]
    for name in ours + theirs:
        write(f"runs/{name}")
    with (
        Workspace.open("runs").trial_folder("a1").training.claim(),
        pytest.raises(InputError, match="running trials"),
    ):
        free(cache=True)
    free(cache=True)
    assert [name for name in ours + theirs if Path("runs", name).exists()] == theirs


@pytest.mark.slow
def test_two_sweeps_of_one_stem_from_start_to_report(project, mlflow_runs):
    model = "{kind: lstm, vectors: null, embedding_size: 8, hidden_size: 8}"
    defaults = f"defaults: {{data.name: sample, train.epochs: 1, model: {model}}}"
    files, keys = ["a/s.yaml", "b/s.yaml"], []
    for seed, file in enumerate(files):
        write(file, f"{defaults}\nseeds: {seed}")
        keys.append(Command(project, ["sweep", file, "--json"]).finish().trials[0]["key"])
    for file, name, key in zip(files, ("s", "s@2"), keys, strict=True):
        assert xstance(project, "status", file, "--json").trials[0]["key"] == key
        assert mlflow_runs(project / "runs", name)[1].keys() == {key}
        xstance(project, "report", file)
        assert key in Path(f"runs/reports/{name}/report.html").read_text()
    assert json.loads(xstance(project, "gc", "--weights", files[0], "--json").stdout)["freed"]
    assert free() == {keys[1]}
