"""The reconciler on real MLflow, through histories that whole sweeps would take minutes to make."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from orchestrator.reporting.colours import styles_of
from orchestrator.tracking import local_uri
from orchestrator.workspace.records import AnalysisEntry
from orchestrator.workspace.trials import Trial
from tests.support.made_up import MadeUp

PARENT = "mlflow.parentRunId"
NOTE = "mlflow.note.content"
DELETED = 2  # mlflow.entities.ViewType.DELETED_ONLY


@pytest.fixture
def lab(empty_database, tmp_path, mlflow_runs):
    from orchestrator.tracking.feed import Updater

    class Lab:
        def record(self, grid, trained=lambda config: {"test": 0.8}, **options):
            self.made = MadeUp(tmp_path, grid, trained, **options)
            if not (tmp_path / "runs/mlflow.db").exists():
                shutil.copy(empty_database, tmp_path / "runs")
            return self.made.run

        def train(self, grid, seeds):
            """Finish the trials of a run that is recorded already."""
            run = self.record(grid, seeds=seeds)
            self.made.workspace.record_file(run.name, run.started).remove_file()

        def analyze(self, run, metrics, key="0"):
            """Record what `xstance analyze` would: a later run, with a new result for each trial.

            With no metrics, the command was interrupted before any result.
            """
            workspace, trials = self.made.workspace, []
            added = AnalysisEntry(name="conicity", key=key, settings={}, passes=1)
            for entry in run.trials:
                folder = workspace.trial(entry).folder
                if folder.training.result():
                    entry = entry.model_copy(update={"analyses": (*entry.analyses, added)})
                    result = {"metrics": metrics, "headline": list(metrics), "files": {}}
                    if metrics:
                        folder.analysis(added).finish(result)
                trials.append(entry)
            later = run.model_copy(update={"started": datetime.now(UTC), "trials": tuple(trials)})
            workspace.record(later)
            return later

        def updater(self):
            return Updater(self.made.workspace, local_uri(self.made.workspace))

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
    lab.updater().rebuild("s")
    members = [run for run in lab.runs(f"grid.{whole.grid}") if run.data.params]
    assert sorted(run.data.metrics["setting.prior.lambda"] for run in members) == [0] * 3 + [1] * 3
    before = lab.ids("content")
    lab.updater().rebuild("s")
    assert lab.ids("content") == before
    assert len(before) == 4 + 2 + 2


def test_a_later_run_that_never_began_does_not_hide_the_means(lab):
    lab.record({}, seeds=[0, 1])
    lab.record({}, lambda _: None, seeds=[5, 6])
    lab.updater().rebuild("s")
    (setting,) = lab.runs("mean_of")
    assert (setting.info.status, setting.data.metrics["n"]) == ("FINISHED", 2)


def test_trials_find_a_new_parent_also_after_a_fault(lab, monkeypatch):
    run = lab.record({}, seeds=[0, 1])
    lab.updater().follow(run, over=True)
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
            lab.updater().rebuild("s")
    lab.updater().follow(run, over=True)
    assert {each.data.tags[PARENT] for each in lab.runs("key")} == lab.ids("mean_of") != {first}
    assert {each.info.status for each in lab.runs("content")} == {"FINISHED"}


def test_a_trial_that_a_search_tried_nests_once_it_is_confirmed(lab):
    run, updater = lab.record({}, seeds=[0, 1]), lab.updater()
    updater.follow(type(run)(**dict(run) | {"cells": (), "trials": run.trials[:1]}), over=False)
    assert [PARENT in each.data.tags for each in lab.runs("key")] == [False]
    updater.follow(run, over=True)
    assert [PARENT in each.data.tags for each in lab.runs("key")] == [True, True]


def test_a_report_that_fails_is_explained_once(lab, tmp_path):
    lab.record({"prior.lambda": [0, 1]}, seeds=[0])
    for file in tmp_path.glob("runs/data/*"):
        file.unlink()
    lab.updater().rebuild("s")
    (summary,) = lab.runs("summary_of")
    assert "is missing or damaged" in summary.data.tags["mlflow.note.content"]
    lab.updater().rebuild("s")
    assert lab.ids("summary_of") == {summary.info.run_id}


def test_an_analysis_added_during_a_sweep_outlasts_the_sweeps_last_update(lab):
    grid, seeds = {"prior.lambda": [0, 1]}, [0, 1]
    run = lab.record(grid, lambda config: None if config["seed"] else {"test": 0.8}, seeds=seeds)
    sweep = lab.updater()
    sweep.follow(run, over=False)
    lab.updater().follow(lab.analyze(run, {"conicity": 0.25}), over=True)
    lab.train(grid, seeds)
    sweep.follow(run, over=True)
    for setting in lab.runs("mean_of"):
        held = setting.data.metrics
        assert (held["n"], held.get("conicity"), held.get("conicity.n")) == (2, 0.25, 1)
    tags = lab.client.get_experiment_by_name("s").tags
    assert "conicity" in tags[f"mlflow.sharedViewState.xstance-{run.grid}"]
    before = lab.ids("content")
    lab.updater().rebuild("s")
    assert lab.ids("content") == before, "sync finds nothing to replace, not even the summary"


def test_an_analysis_that_ends_during_the_sweeps_last_update_is_not_undone(lab, monkeypatch):
    from orchestrator.tracking.reconciler import Reconciler

    run, reconcile = lab.record({}, seeds=[0]), Reconciler.reconcile

    def after_an_analyze(*arguments, **options):
        monkeypatch.setattr(Reconciler, "reconcile", reconcile)
        lab.updater().follow(lab.analyze(run, {"conicity": 0.25}), over=True)
        reconcile(*arguments, **options)

    monkeypatch.setattr(Reconciler, "reconcile", after_an_analyze)
    lab.updater().follow(run, over=True)
    assert [each.data.metrics.get("conicity") for each in lab.runs("mean_of")] == [0.25]


def test_an_interrupted_analyze_does_not_hold_back_the_sweeps_summary(lab):
    run = lab.record({}, seeds=[0])
    lab.analyze(run, {})
    lab.updater().follow(run, over=True)
    assert len(lab.runs("summary_of")) == 1


def test_a_poll_reads_no_completed_trial_again_and_writes_nothing(lab, tmp_path, monkeypatch):
    run, updater, read, state = lab.record({}, seeds=[0, 1]), lab.updater(), [], Trial.state
    monkeypatch.setattr(Trial, "state", lambda trial: read.append(trial.key) or state(trial))
    updater.follow(run, over=False)
    assert len(read) == 2
    before = (tmp_path / "runs/mlflow.db").read_bytes()
    updater.follow(run, over=False)
    assert len(read) == 2
    assert (tmp_path / "runs/mlflow.db").read_bytes() == before
    assert lab.runs("summary_of") == [], "the report waits for the last update"


def test_a_setting_runs_on_after_an_analyze_has_ended(lab):
    run = lab.record({}, lambda config: None if config["seed"] else {"test": 0.8}, seeds=[0, 1])
    sweep = lab.updater()
    sweep.follow(run, over=False)
    lab.updater().follow(lab.analyze(run, {"conicity": 0.25}), over=True)
    sweep.follow(run, over=False)
    assert [each.info.status for each in lab.runs("mean_of")] == ["RUNNING"]


@pytest.mark.parametrize("restored_by", ["sweep", "sync", "the user"])
def test_a_restored_experiment_does_not_revive_superseded_runs(lab, restored_by):
    run = lab.record({"prior.lambda": [0, 1]}, seeds=[0])
    for key, name in enumerate(["conicity.old", "conicity.new"]):
        latest = lab.analyze(run, {name: 0.25}, str(key))
        lab.updater().follow(latest, over=True)
    before = lab.ids("content")
    experiment = lab.client.get_experiment_by_name("s").experiment_id
    assert len(before) == len(lab.client.search_runs([experiment], run_view_type=DELETED)) == 5
    lab.client.delete_experiment(experiment)
    if restored_by == "the user":
        lab.client.restore_experiment(experiment)
    if restored_by == "sweep":
        lab.updater().follow(latest, over=True)
    else:
        lab.updater().rebuild("s")
    assert lab.ids("content") == before


def test_the_view_leads_with_the_verdict_its_limits_and_what_chose_lambda(lab):
    def results(config):
        return {"dev.rationale_loss.maw": 0.5 - 0.2 * config["prior.lambda"], "conicity": 0.4}

    run = lab.record({"prior.lambda": [0, 1]}, results)
    lab.updater().follow(run, over=True)
    (summary,) = lab.runs("summary_of")
    experiment = lab.client.get_experiment_by_name("s")
    first, *others = experiment.tags[NOTE].split("\n\n")
    assert first.startswith("**s, with 2 limits:** λ = 1 against λ = 0 (no prior): no clear diff")
    assert others[0].startswith("Chosen on dev: λ = 1")
    for limit in ("demonstration", "largest that was tried"):
        assert limit in first
        assert limit in summary.data.tags[NOTE]
    view = experiment.tags[f"mlflow.sharedViewState.xstance-{run.grid}"]
    state = json.loads(json.loads(view)["state"])
    assert [each["yaxis"]["key"] for each in state["compareRunCharts"][:5]] == [
        *("dev.macro_f1", "dev.macro_f1.sd"),
        *("dev.rationale_loss.maw", "dev.rationale_loss.maw.sd", "test.macro_f1"),
    ]


def test_a_description_that_a_user_wrote_stays(lab):
    lab.record({"prior.lambda": [0, 1]}, seeds=[0])
    lab.updater().rebuild("s")
    experiment = lab.runs("key")[0].info.experiment_id
    lab.client.set_experiment_tag(experiment, NOTE, "Mine")
    lab.updater().rebuild("s")
    assert lab.client.get_experiment(experiment).tags[NOTE] == "Mine"


def test_a_setting_and_its_seeds_have_the_reports_colour_until_a_user_changes_it(lab):
    grid = {"data.fraction": [0.5, 1.0], "prior.lambda": [0, 1]}
    run = lab.record(grid, seeds=[0, 1])
    lab.updater().rebuild("s")
    colours = {each.info.run_name: each.data.tags["mlflow.runColor"] for each in lab.runs("colour")}
    for cell in run.cells:
        name = "λ = {prior_lambda}, data fraction = {data_fraction:g}".format_map(
            {key.replace(".", "_"): value for key, value in cell.values.items()}
        )
        own = {colours[f"{start}{name}"] for start in ("", "seed 0, ", "seed 1, ")}
        assert own == {styles_of(run)[cell.keys]["color"]}
    assert len(set(colours.values())) == 4

    chosen = min(lab.ids("mean_of"))
    lab.client.set_tag(chosen, "mlflow.runColor", "#123456")
    lab.record(grid | {"prior.lambda": [1, 0]}, seeds=[0, 1, 2])
    lab.updater().rebuild("s")
    assert [each.data.tags["mlflow.runColor"] for each in lab.runs("mean_of")].count("#123456") == 1


def test_slices_are_in_a_table_and_have_no_chart(lab):
    run = lab.record({}, seeds=[0, 1])
    for entry, value in zip(run.trials, (0.2, 0.4), strict=True):
        task = lab.made.workspace.trial(entry).tasks["scores"]
        result = task.result()
        task.finish(result | {"metrics": result["metrics"] | {"test.zero_shot.macro_f1": value}})
    lab.updater().rebuild("s")
    (setting,), trial = lab.runs("mean_of"), lab.runs("key")[0]
    for each in (setting, trial):
        assert "test.accuracy" in each.data.metrics
        assert not [name for name in each.data.metrics if "zero_shot" in name]
    table = lab.client.load_table(setting.info.experiment_id, "metrics.json", [setting.info.run_id])
    (row,) = table[table["slice"] == "zero_shot"].to_dict("records")
    assert (row["mean"], row["sd"], row["n"]) == pytest.approx((0.3, 0.02**0.5, 2))
