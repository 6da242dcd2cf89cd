"""The writer on real MLflow, through histories that whole sweeps would take minutes to make."""

import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from orchestrator.tracking import local_uri
from tests.support.made_up import MadeUp

PARENT = "mlflow.parentRunId"


@pytest.fixture
def lab(swept, tmp_path, mlflow_runs):
    from orchestrator.tracking.writer import Writer

    class Lab:
        def record(self, grid, trained=lambda config: {"test": 0.8}, **options):
            self.made = MadeUp(tmp_path, grid, trained, **options)
            if not (tmp_path / "runs/mlflow.db").exists():  # making one takes seconds
                shutil.copy(swept.folder / "runs/mlflow.db", tmp_path / "runs")
            return self.made.run

        def writer(self):
            watchdog = SimpleNamespace(heard=lambda: None, paused=nullcontext)
            return Writer(self.made.workspace, local_uri(self.made.workspace), watchdog)

        def runs(self, tag):
            self.client, _ = mlflow_runs(tmp_path / "runs", "s")
            experiment = self.client.get_experiment_by_name("s").experiment_id
            return self.client.search_runs([experiment], f"tags.`xstance.{tag}` LIKE '%'")

        def ids(self, tag):
            return {run.info.run_id for run in self.runs(tag)}

    return Lab()


def test_sync_keeps_a_shared_setting_in_both_grids_and_changes_nothing_twice(lab):
    whole = lab.record({"prior.lambda": [0, 1]}, seeds=[0, 1])
    lab.record({}, seeds=[0, 1], fixed={"prior.lambda": 0})
    lab.writer().rebuild("s")
    members = [run for run in lab.runs(f"grid.{whole.grid}") if run.data.params]
    assert sorted(run.data.metrics["setting.prior.lambda"] for run in members) == [0] * 3 + [1] * 3
    before = lab.ids("content")
    lab.writer().rebuild("s")
    assert lab.ids("content") == before
    assert len(before) == 4 + 2 + 2


def test_a_later_run_that_never_began_does_not_hide_the_means(lab):
    lab.record({}, seeds=[0, 1])
    lab.record({}, lambda _: None, seeds=[5, 6])
    lab.writer().rebuild("s")
    (setting,) = lab.runs("mean_of")
    assert (setting.info.status, setting.data.metrics["n"]) == ("FINISHED", 2)


def test_trials_find_a_new_parent_also_after_a_fault(lab, monkeypatch):
    run = lab.record({}, seeds=[0, 1])
    lab.writer().follow(run, over=True)
    (first,) = lab.ids("mean_of")
    lab.client.delete_run(first)
    set_tag = type(lab.client).set_tag

    def fail_on_a_parent(client, run_id, key, *rest):
        if key == PARENT:
            raise ConnectionError
        set_tag(client, run_id, key, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(type(lab.client), "set_tag", fail_on_a_parent)
        with pytest.raises(ConnectionError):
            lab.writer().rebuild("s")
    lab.writer().follow(run, over=True)
    assert {each.data.tags[PARENT] for each in lab.runs("key")} == lab.ids("mean_of") != {first}
    assert {each.info.status for each in lab.runs("content")} == {"FINISHED"}


def test_a_trial_that_a_search_tried_nests_once_it_is_confirmed(lab):
    run, writer = lab.record({}, seeds=[0, 1]), lab.writer()
    writer.follow(type(run)(**dict(run) | {"cells": (), "trials": run.trials[:1]}), over=False)
    assert [PARENT in each.data.tags for each in lab.runs("key")] == [False]
    writer.follow(run, over=True)
    assert [PARENT in each.data.tags for each in lab.runs("key")] == [True, True]


def test_a_report_that_fails_is_explained_once(lab, tmp_path):
    lab.record({"prior.lambda": [0, 1]}, seeds=[0])
    for file in tmp_path.glob("runs/data/*"):
        file.unlink()
    lab.writer().rebuild("s")
    (summary,) = lab.runs("summary_of")
    assert "is missing or damaged" in summary.data.tags["mlflow.note.content"]
    lab.writer().rebuild("s")
    assert lab.ids("summary_of") == {summary.info.run_id}
