import csv
import re

import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score

from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.summary import Summary
from orchestrator.planning.analyses import choose
from orchestrator.planning.reanalysis import plan_analyses, remember_added
from orchestrator.reporting.answer import Answer
from orchestrator.sweeps import load_sweep
from orchestrator.sweeps.recorded import recorded_sweep
from orchestrator.worker import analyse, train
from orchestrator.workspace import Workspace, data
from tests.support.plans import make_plan, task_of
from workloads.analyses.shortcut import Shortcut
from workloads.datasets import extra
from workloads.datasets.store import DataStore
from workloads.errors import InputError

THEIRS = {"pro": "FAVOR", "con": "AGAINST", "neutral": "Neutral"}
SETTINGS = ["model.variant=[vanilla, orthogonal]", "seeds=[0, 1, 2]", "train.epochs=4"]
SETTINGS += ["analyses=[erasure]"]


@pytest.fixture
def other(tmp_path, sample):
    """The settings for a file of other rows, with columns and labels of its own."""
    with (tmp_path / "other.csv").open("w", newline="") as file:
        rows = [(f"So: {each.text}", each.topic, THEIRS[each.label]) for each in sample.train][:30]
        csv.writer(file).writerows([("comment", "about", "label"), *rows])
    given = {"file": tmp_path / "other.csv", "columns.text": "comment", "columns.topic": "about"}
    given |= {"labels.FAVOR": "pro", "labels.against": "con"}
    return [f"extra_tests.wrong.{key}={value}" for key, value in given.items()]


def carry_out(plan, workspace):
    workspace.create()
    data.store(workspace, plan.splits, plan.pretrained.values())
    workspace.record(plan.run)
    for task in (task_of(workspace, state.trial.entry) for state in plan.pending):
        assert train(task)
        assert all(analyse(task, name) for name in task.missing_analyses())
    return Summary.read(workspace, plan.run)


def test_a_set_is_added_to_trained_trials_kept_and_compared(tmp_path, other, sample):
    """Its name is also that of a slice, which must not matter."""
    workspace, store = Workspace.open(tmp_path / "runs"), DataStore(tmp_path)
    sweep = load_sweep("lstm", "quick", SETTINGS)
    before = carry_out(make_plan(sweep, workspace, store), workspace)
    plan, _ = plan_analyses(
        recorded_sweep("lstm", before.run, [], other), before.run, workspace, store
    )
    assert all(state.trained for state in plan.pending)
    remember_added(plan, workspace)
    after = carry_out(plan, workspace)

    labels = sample.train.column("label")[:30]
    for key, state in after.states.items():
        assert state.metrics.items() > before.states[key].metrics.items()
        assert "extra.wrong.erasure.attention" in state.metrics
        table = pq.read_table(state.file("scores-on-wrong", "predictions.parquet").local_copy())
        assert table["label"].to_pylist() == labels
        f1 = f1_score(labels, table["predicted"].to_pylist(), average="macro")
        assert state.metrics["extra.wrong.macro_f1"] == pytest.approx(f1)

    names = ["extra.wrong.macro_f1", "extra.wrong.erasure.right.attention"]
    reader, metrics = TableReader(workspace), [Metric.of(after.run, name) for name in names]
    assert [each.title for each in metrics] == [
        "Macro-F1 (on wrong)",
        "Share erased to flip (right, attention on wrong)",
    ]
    assert len(reader.observed(state, metrics[0]).blocks.of_example) == 30
    comparisons = Answer.of(after, reader, metrics=metrics).comparisons
    assert [each.p is not None for each in comparisons] == [True, True]

    (tmp_path / "other.csv").rename(tmp_path / "gone.csv")
    again = recorded_sweep("lstm", after.run, ["conicity"], [])
    steps = plan_analyses(again, after.run, workspace, store)[0].pending[0].tasks
    assert "conicity-on-wrong" in steps
    (tmp_path / "gone.csv").rename(tmp_path / "other.csv")
    for each in (sweep, load_sweep("lstm", "quick", SETTINGS + other)):
        rerun = make_plan(each, workspace, store)
        assert not rerun.pending
        assert Summary.read(workspace, rerun.run).states[key].metrics == state.metrics


def test_a_set_that_is_replaced_or_removed_leaves_no_old_result(tmp_path, other):
    workspace, store = Workspace.open(tmp_path / "runs"), DataStore(tmp_path)
    one_trial = ["model.variant=vanilla", "seeds=0", "train.epochs=0", "analyses=[]"]

    def sweep(*settings):
        plan = make_plan(load_sweep("lstm", "quick", [*one_trial, *settings]), workspace, store)
        return sizes(carry_out(plan, workspace))

    def analyze(names, *settings):
        run = workspace.latest_run("lstm")
        plan, _ = plan_analyses(recorded_sweep("lstm", run, names, settings), run, workspace, store)
        remember_added(plan, workspace)
        return sizes(carry_out(plan, workspace))

    def sizes(summary):
        (state,) = summary.states.values()
        return {name: n for name, n in state.metrics.items() if re.match("extra.*examples", name)}

    sweep(*other)
    assert analyze(["conicity"]) == sweep(*other) == {"extra.wrong.conicity.examples": 30}
    assert sweep("extra_tests.wrong=sample") == {}
    assert analyze(["erasure"]) == {"extra.wrong.erasure.examples": 99}
    assert sweep("extra_tests.wrong=null") == {}
    assert analyze(["erasure"], "extra_tests.new=sample") == {"extra.new.erasure.examples": 99}
    assert analyze([], "extra_tests.new=null") == sweep() == {}


def test_a_label_or_a_topic_that_does_not_fit_is_refused_in_the_plan(tmp_path, other):
    def plan(*settings):
        sweep = load_sweep("lstm", "quick", settings)
        return make_plan(sweep, Workspace.open(tmp_path), DataStore(tmp_path, download=False))

    with pytest.raises(
        InputError, match=r"other\.csv, the row with the id '\d+' has the label 'AG"
    ):
        plan(*other[:-1])
    with pytest.raises(InputError, match=r"name it with extra_tests\.wrong\.columns\.text"):
        plan(other[0], "extra_tests.wrong.columns.topic=comment")
    with pytest.raises(InputError, match="no row has a topic"):
        plan(*other, "extra_tests.wrong.columns.topic=false")
    with pytest.raises(InputError, match=r"extra_tests\.a: .* did you mean 'imdb'"):
        plan("extra_tests.a=imbd")
    assert plan(*other, "extra_tests.wrong.labels={low: con, high: pro}").pending
    assert "sst is left out, because" in " ".join(plan("extra_tests.sst=sst").run.notes)


def test_analyze_refuses_a_set_that_lists_an_unknown_analysis(tmp_path):
    run = make_plan(load_sweep("lstm", "quick"), Workspace.open(tmp_path), DataStore(tmp_path)).run
    settings = ["extra_tests.new=sample", "extra_tests.new.analyses=erasur"]
    with pytest.raises(InputError, match=r"extra_tests\.new\.analyses: .* did you mean 'erasure'"):
        recorded_sweep("lstm", run, [], settings)


def test_a_later_layer_replaces_a_set_or_removes_it():
    assert list(load_sweep("transfer").extra_tests) == ["imdb", "yelp", "amazon"]
    tests = load_sweep("transfer", "cpu", ["extra_tests.imdb.file=a.csv"]).extra_tests
    (test,) = filter(None, tests.values())
    assert (test.name, test.source.name, test.source.file[-6:]) == ("imdb", None, "/a.csv")


@pytest.mark.parametrize("theirs", ["NA", "-1"])
def test_a_label_that_the_map_names_is_a_class(tmp_path, sample, theirs):
    labels = ["pro", "con"] * 5 + [theirs]
    rows = "".join(f"Row {number},tax,{label}\n" for number, label in enumerate(labels))
    (tmp_path / "t.csv").write_text(f"text,topic,label\n{rows}")
    config = {"extra_tests.t": str(tmp_path / "t.csv"), f"extra_tests.t.labels.{theirs}": "neutral"}
    test = extra.from_config(config)["t"]
    found = test.fitted(test.read(DataStore(tmp_path))[0], sample)
    assert found.column("label") == [*labels[:-1], "neutral"]


def test_an_extra_test_set_has_no_shortcut_even_if_its_ids_are_the_test_sets(make_spec, tmp_path):
    spec = make_spec({"data.shortcut": "single"})
    dataset, folder = (
        DataStore(tmp_path).load(spec.data),
        Workspace.open(tmp_path).trial_folder("a"),
    )
    chosen = choose([Shortcut()], folder, spec, dataset, {"other": dataset.test}, {})
    assert ([e.name for e in chosen.entries], [*chosen.skipped]) == (
        ["shortcut"],
        ["shortcut-on-other"],
    )
