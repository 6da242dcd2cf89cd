"""A search's decisions, with made-up curves in place of training."""

import math
import random
from dataclasses import replace

import pytest
import yaml

from orchestrator.engine.adaptive import stopping_epoch, suggest
from orchestrator.planning.estimate import Estimate, TotalCost
from orchestrator.planning.plan import Planner
from orchestrator.planning.slots import Slots
from orchestrator.running.schedules import SearchSchedule
from orchestrator.running.search import SweepSearch
from orchestrator.sweeps import load_sweep
from orchestrator.worker.tasks import StoppingRule
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import Draw
from tests.support.plans import task_of
from workloads.datasets.store import DataStore
from workloads.errors import InputError

SWEEP = {
    "defaults": {"data.name": "sample", "model": {"kind": "lstm", "vectors": None}},
    "ranges": {"train.learning_rate": {"low": 1e-6, "high": 1, "log": True}},
    "search": {"trials": 14, "parallel": 3},
    "seeds": [0, 1],
}


@pytest.fixture
def load(tmp_path):
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(SWEEP))
    return lambda *overrides: load_sweep(str(tmp_path / "s.yaml"), None, overrides)


def score(config, epoch):
    """Best at a rate of 1e-3."""
    return epoch / 8 / (1 + (math.log10(config["train.learning_rate"]) + 3) ** 2)


def explore(sweep, root, *, slots, seed, epochs_allowed=math.inf):
    """Plays Tune: trials advance an epoch at a time, in a random order. Gives the last plan."""
    workspace, rng = Workspace.open(root), random.Random(seed)
    workspace.create()
    sweep_search = SweepSearch(Planner(sweep, workspace, DataStore(root)), sweep.search)
    schedule = SearchSchedule(
        sweep_search,
        lambda entry: task_of(workspace, entry),
        lambda _: None,
        Estimate(Slots(1, 1, 0), TotalCost(), (), cost=lambda *_: 1),
        0,
    )
    running = []
    while not sweep_search.over and (epochs_allowed := epochs_allowed - 1) >= 0:
        while len(running) < slots and (task := schedule.next_task()) and not sweep_search.over:
            running.append(task)
        if not running:
            continue
        task = rng.choice(running)
        folder = task.trial.folder
        number = min(len(folder.history()) + 1, 8)
        metrics = dict.fromkeys(["dev.accuracy", "dev.macro_f1"], score(task.entry.config, number))
        folder.write_history([*folder.history(), {"metrics": metrics}][:8])
        if stopping_epoch(task.stopping, task.stopping.curve(folder.history())) or number == 8:
            if number == 8:
                folder.training.finish({"metrics": {}, "files": {}, "weights": {}})
            running.remove(task)
            schedule.ended(task)
    return sweep_search.plan()


def test_neither_timing_nor_interruption_changes_a_search(load, tmp_path):
    first = explore(load(), tmp_path / "first", slots=1, seed=0).run.searches
    assert explore(load(), tmp_path / "second", slots=3, seed=1).run.searches == first
    for seed in range(3):
        cut_short = explore(load(), tmp_path / "third", slots=2, seed=seed, epochs_allowed=9)
        assert not cut_short.run.searches[0].confirmed
    assert explore(load(), tmp_path / "third", slots=2, seed=3).run.searches == first
    wider = explore(load("search.trials=16"), tmp_path / "third", slots=2, seed=4).run.searches
    assert wider[0].draws[:14] == first[0].draws


def test_the_best_that_finished_are_confirmed_and_no_stopped_trial_counts(load, tmp_path):
    sweep = load("search.baseline={train: {learning_rate: 0.5}}")
    plan = explore(sweep, tmp_path / "runs", slots=2, seed=0)
    (search,) = plan.run.searches
    finished = [draw for draw in search.draws if len(draw.curve) == 8]
    assert 2 <= len(finished) < 14
    best = [draw.point for draw in sorted(finished, key=lambda draw: -score(draw.point, 8))[:2]]
    assert [cell.values for cell in plan.run.cells] == [{"train.learning_rate": 0.5}, *best]
    assert all(len(cell.keys) == 2 for cell in plan.run.cells)
    stopped = [entry for entry in plan.run.trials if entry.stopped_after]
    assert len(stopped) == 14 - len(finished)
    for entry in stopped:
        workspace = Workspace.open(tmp_path / "runs")
        assert workspace.trial(entry).state().status == "stopped"
        in_a_grid = entry.model_copy(update={"stopped_after": None})
        assert workspace.trial(in_a_grid).state().status == "planned"


def test_each_cell_is_searched_and_a_point_drawn_twice_is_one_trial(load, tmp_path):
    sweep = load("train.learning_rate={choices: [1e-3, 1e-5]}", "model.hidden_size=[4, 8]")
    plan = explore(sweep, tmp_path / "runs", slots=3, seed=0)
    assert [search.cell for search in plan.run.searches] == [
        {"model.hidden_size": n} for n in (4, 8)
    ]
    assert all(search.confirmed[0] == {"train.learning_rate": 1e-3} for search in plan.run.searches)
    assert sum(entry.config["seed"] == 0 for entry in plan.run.trials) == 4


def test_optuna_draws_nearer_the_best_than_chance_does(load):
    search, past = load().search, []
    for number in range(40):
        point = suggest(search, number, past)
        past.append(Draw(point=point, curve=(score(point, 8),)))
    distances = sorted(abs(math.log10(d.point["train.learning_rate"]) + 3) for d in past[20:])
    assert distances[10] < 0.75  # the median, which is 1.5 by chance


@pytest.mark.parametrize(
    ("curve", "epoch"),
    [
        ([0.29], 1),
        ([0.31, 0], None),
        ([0.31, 0.4, 0.59], 3),
        ([0.31, 0.4, 0.6, 0, 0, 0, 0, 0, 0], None),
    ],
)
def test_asha_keeps_the_top_third_at_epochs_1_and_3(curve, epoch):
    curves = [(0.1,), (0.2,), (0.3,), (0.4, 0.5, 0.6)]
    rule = StoppingRule(
        metric="", selection="", epochs=9, grace_epochs=1, reduction=3, curves=curves
    )
    assert stopping_epoch(rule, curve) == epoch


def test_a_search_has_work_until_its_last_draw_is_judged(load, tmp_path):
    sweep = load("seeds=0", "search.trials=1", "analyses=[]")
    assert explore(sweep, tmp_path / "runs", slots=1, seed=0, epochs_allowed=7).has_work
    plan = explore(sweep, tmp_path / "runs", slots=1, seed=0, epochs_allowed=0)
    assert replace(plan, pending=()).has_work


def test_ranges_that_clash_are_refused_in_the_plan(load, tmp_path):
    sweep = load("prior.lambda={low: 0, high: 9}", "model.attention={choices: [tanh, uniform]}")
    with pytest.raises(InputError, match="uniform attention is not learnt"):
        explore(sweep, tmp_path / "runs", slots=1, seed=0, epochs_allowed=0)


def test_draws_are_valid_settings_within_their_ranges(load):
    search = load(
        "model.hidden_size={low: 4, high: 64, step: 4}",
        "train.batch_size={low: 1, high: 100, log: true}",
        "data.fraction={low: 0.999, high: 1}",
        "model.max_text_tokens={choices: [null, 5]}",
    ).search
    points = [suggest(search, number, []) for number in range(20)]
    assert len({point["data.fraction"] for point in points}) > 15
    for point in points:
        assert point["model.hidden_size"] in range(4, 65, 4)
        assert type(point["train.batch_size"]) is int
        assert 0.999 <= point["data.fraction"] <= 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (
            "search.metric=test.macro_f1",
            "--set: search.metric: 'test.macro_f1' is not a dev metric",
        ),
        ("search.metric=rationale_loss.maw", "is not a dev metric"),
        ("search.metric=dev.macrof1", "did you mean 'dev.macro_f1'"),
        ("prior.lambda={low: 5, high: 5}", "--set: prior.lambda: the range is empty"),
        ("prior.lambda={low: 9, high: 5}", "the range is empty"),
        ("prior.lambda={choices: []}", "the range is empty"),
        ("prior.lambda={}", "the range of prior.lambda is empty"),
        ("prior.lambda={low: 1}", "a range has low and high"),
        ("prior.lambda={low: 1, hihg: 2}", "did you mean 'prior.lambda.high'"),
        ("prior.lambda={low: -1, high: 5}", "prior.lambda should be greater than or equal to 0"),
        ("prior.lambda={low: 0, high: 5, log: true}", "needs a low above 0"),
        ("model.hidden_size={low: 4, high: 64}", "should be a multiple of 2"),
        ("train.epochs={low: 1, high: 5}", "cannot have a range"),
        ("train.epochs=0", "no dev scores"),
        ("train.learning_rate=0.1", "no setting has a range"),
        ("search.baseline={prior.lambda: 0}", "which has no range"),
        ("search.baseline={train.learning_rate: -1}", "should be greater than 0"),
        ("search.trials=100000", "less than or equal to 1000"),
    ],
)
def test_bad_searches_are_refused(load, setting, message):
    with pytest.raises(InputError) as error:
        load(setting)
    assert message in str(error.value)
