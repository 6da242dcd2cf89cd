"""`seeds: auto` and `data.folds`, with made-up results in place of training."""

import math
import random

import numpy as np
import pytest
import yaml

import xstance as api
from orchestrator.planning.estimate import Estimate, TotalCost
from orchestrator.planning.plan import Planner
from orchestrator.planning.slots import Slots
from orchestrator.running.schedules import SeedSchedule
from orchestrator.running.seeds import AutoSeeds
from orchestrator.sweeps import load_sweep
from orchestrator.workspace import Workspace, data
from tests.support.made_up import finish
from tests.support.plans import task_of
from workloads.datasets.store import DataStore

GAPS = {8: 0, 9: -20, 10: -2, 11: 0}  # in SDs over seeds, by model.embedding_size


@pytest.fixture
def load(tmp_path):
    rows = "".join(f"text number {row},{'ab'[row % 2]}\n" for row in range(1000))
    (tmp_path / "rows.csv").write_text(f"text,label\n{rows}")
    sweep = {
        "defaults": {"data.file": "rows.csv", "model": {"kind": "lstm", "vectors": None}},
        "grid": {"model.embedding_size": list(GAPS)},
        "question": {
            "by": "model.embedding_size",
            "metric": "dev.rationale_loss.maw",
            "max_seeds": 14,
        },
        "seeds": "auto",
    }
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(sweep))
    return lambda *overrides: load_sweep(str(tmp_path / "s.yaml"), None, overrides)


def results(config):
    size = config["model.embedding_size"]
    luck = [0, 1, -1][((size > 8) + config["seed"]) % 3]
    return {"dev.rationale_loss.maw": 1 + 0.04 * (GAPS[size] + luck)}


def run(sweep, root, *, slots, seed, trials_allowed=math.inf, fails=lambda config: False):
    """Plays Tune: trials end in a random order. Gives the last plan that was recorded."""
    workspace, rng = Workspace.open(root), random.Random(seed)
    workspace.create()
    auto_seeds = AutoSeeds(Planner(sweep, workspace, DataStore(root)))
    plans, running = [auto_seeds.plan()], []
    data.store(workspace, plans[0].splits, [])
    estimate = Estimate(Slots(1, 1, 0), TotalCost(), (), cost=lambda *_: 1)
    schedule = SeedSchedule(
        auto_seeds, plans[0], lambda entry: task_of(workspace, entry), plans.append, estimate
    )
    while (trials_allowed := trials_allowed - 1) >= 0:
        while len(running) < slots and (task := schedule.next_task()):
            running.append(task)
        if not running:
            break
        task = running.pop(rng.randrange(len(running)))
        if not fails(task.entry.config):
            (dataset,) = plans[0].datasets.values()
            finish(task.trial, dataset, results(task.entry.config))
        schedule.ended(task)
    workspace.record(plans[-1].run)
    return plans[-1].run


def test_seeds_go_where_it_is_undecided_whatever_the_order_or_interruptions(load, tmp_path):
    first = run(load(), tmp_path / "first", slots=1, seed=0)
    baseline, clear, slight, equal = (cell.seeds for cell in first.cells)
    assert clear == 3 < slight < equal == baseline == 14
    verdicts = api.compare("s", workspace=tmp_path / "first")["verdict"].to_pylist()
    assert verdicts[:3] == ["better", "better", "no clear difference"]

    run(load(), tmp_path / "other", slots=9, seed=1, trials_allowed=17)
    again = run(load(), tmp_path / "other", slots=4, seed=2)
    assert again.cells == first.cells
    assert again.question.in_advance
    assert run(load(), tmp_path / "other", slots=1, seed=0, trials_allowed=0).cells == first.cells


def test_a_setting_that_fails_gets_no_more_seeds(load, tmp_path):
    def fails(config):
        return (config["model.embedding_size"], config["seed"]) in ((10, 1), (11, 0))

    ended = run(load(), tmp_path / "runs", slots=2, seed=0, fails=fails)
    assert [cell.seeds for cell in ended.cells] == [3] * 4


def test_folds_give_one_verdict_that_no_fold_reaches_alone(load, tmp_path):
    workspace = Workspace.open(tmp_path / "runs")
    workspace.create()

    def verdicts(*overrides):
        sets = "seeds=[0, 1, 2]", "question=null", "model.embedding_size=[8, 9]", "data.folds=5"
        sweep = load(*sets, *overrides)
        plan = Planner(sweep, workspace, DataStore(tmp_path)).plan(sweep.specs)
        data.store(workspace, plan.splits, [])
        workspace.record(plan.run)
        for state in plan.pending:
            accuracy = 0.7 + 0.045 * (state.config["model.embedding_size"] == 9)
            finish(state.trial, plan.datasets[plan.specs[state.trial.key].data], {"test": accuracy})
        found = api.compare("s", by="model.embedding_size", workspace=workspace.root.path)
        return plan.run, found.to_pylist()

    pooled, (together,) = verdicts()
    assert (together["verdict"], together["seeds"], len(pooled.trials)) == ("better", 3, 30)
    assert len({trial.setting for trial in pooled.trials}) == 2
    apart, each_fold = verdicts("data.fold=[1, 2, 3, 4, 5]")
    assert apart.keys_in_cells == pooled.keys_in_cells
    assert {each["verdict"] for each in each_fold} == {"no clear difference"}
    assert together["difference"] == pytest.approx(np.mean([e["difference"] for e in each_fold]))
