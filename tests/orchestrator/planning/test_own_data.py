"""Ordinary data and ordinary mistakes, with nothing set: the figures must be right."""

from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score

from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.samples import TableReader
from orchestrator.comparison.summary import has_learnt
from orchestrator.planning.estimate import Estimator
from orchestrator.planning.plan import Planner
from orchestrator.planning.reanalysis import plan_analyses, remember_added
from orchestrator.planning.slots import this_machine
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.report import Report, results
from orchestrator.running.debug import debug_trial
from orchestrator.sweeps import load_sweep
from orchestrator.sweeps.recorded import recorded_sweep
from orchestrator.workspace import Workspace
from tests.support.encoders import save_tiny_classifier
from tests.support.own_data import FILLER, LSTM, OwnSweep, cued_rows
from tests.support.plans import make_plan
from tests.support.tables import save_lines
from workloads.analyses import scores
from workloads.datasets.store import DataStore
from workloads.errors import InputError, NotDownloadedError
from workloads.text.batching import Part
from workloads.text.examples import Example, Split
from workloads.training.metrics import majority_scores, prefixed
from workloads.training.spec import TrialSpec

EVEN = {"pro": 100, "con": 100}


def only(summary):
    (state,) = summary.states.values()
    return state


def test_the_epoch_is_chosen_by_f1_and_then_by_loss(tmp_path):
    state = only(OwnSweep(tmp_path, cued_rows(EVEN)).run("train.epochs=20"))
    curve = [epoch["metrics"] for epoch in state.history]
    perfect = [each["dev.loss"] for each in curve if each["dev.macro_f1"] == 1]
    assert len(perfect) > 1
    assert curve[state.metrics["train.kept_epoch"] - 1]["dev.loss"] == min(perfect)
    assert state.metrics["test.macro_f1"] == 1


def test_a_stray_prediction_adds_no_class_to_macro_f1(tmp_path, monkeypatch):
    def one_mistake(model, rows, _progress):
        predicted = rows.labels.copy()
        predicted[0] = model.labels.index("spam")
        return np.eye(3, dtype=np.float32)[predicted]

    monkeypatch.setattr(scores, "predict", one_mistake)
    sweep = OwnSweep(tmp_path, cued_rows(EVEN | {"spam": 2}))
    summary = sweep.run("train.epochs=1")
    state = only(summary)
    table = TableReader(sweep.workspace).table(state, "scores", "predictions", split="test")
    gold, predicted = table["label"].to_pylist(), table["predicted"].to_pylist()
    expected = f1_score(gold, predicted, labels=["pro", "con"], average="macro")
    assert state.metrics["test.macro_f1"] == pytest.approx(expected)
    assert expected > 0.98
    observed = TableReader(sweep.workspace).observed(state, Metric.of(summary.run, "test.macro_f1"))
    assert observed.statistic.value == pytest.approx(expected)
    debugged = debug_trial(sweep.plan("train.epochs=1"), print)
    assert debugged["metrics"]["test.macro_f1"] == pytest.approx(expected)


def test_debugging_an_audit_scores_what_the_audit_does(tmp_path, sample):
    model = save_tiny_classifier(tmp_path / "model", sample, labels=["pro", "con"])
    save_lines(tmp_path / "rows.jsonl", cued_rows({"pro": 5, "con": 5}))
    settings = [f"model.encoder={model}", f"data.test={tmp_path / 'rows.jsonl'}", "analyses=[]"]
    plan = make_plan(
        load_sweep("audit", None, settings), Workspace.open(tmp_path / "runs"), DataStore(tmp_path)
    )
    assert {name.partition(".")[0] for name in debug_trial(plan, print)["metrics"]} == {"test"}


def test_models_of_one_class_are_marked_and_decide_nothing(tmp_path):
    rows = [row | {"rationale": [[0, 4]]} for row in cued_rows({"pro": 180, "con": 20}, cues=1)]
    sections = {"grid": {"prior.lambda": [0, 100]}, "seeds": [0, 1, 2], "analyses": ["conicity"]}
    sweep = OwnSweep(tmp_path, rows, **sections)
    summary = sweep.run("train.epochs=1", "train.learning_rate=1e-6")
    for trial in summary.document()["trials"]:
        assert trial["learnt"] is False
        assert trial["majority"]["test.accuracy"] == pytest.approx(0.9)
        assert trial["majority"]["test.macro_f1"] == pytest.approx(
            f1_score([1] * 9 + [0], [1] * 10, average="macro")
        )
    answer = Answer.of(summary, TableReader(sweep.workspace))
    document = answer.document()
    assert document["choices"] == []
    assert {each["verdict"] for each in document["comparisons"]}.isdisjoint({"better", "worse"})
    assert {each["seeds"] for each in document["comparisons"] if "conicity" in each["metric"]} == {
        0
    }
    assert "6 of 6 trials" in document["notes"][0]
    assert list(answer.in_brief()) == [
        "λ = 100 against λ = 0 (no prior): no verdict, as no trial of either has learnt."
    ]
    table = next(results.tables(summary, answer, {}))
    assert "Majority baseline: Macro-F1 (dev) 0.474" in table.notes[""]
    assert table.rows[0][-1].marks in table.notes


def test_an_extra_test_set_loses_the_rows_that_were_trained_on(tmp_path):
    sweep = OwnSweep(tmp_path, cued_rows(EVEN), grid={"data.fraction": [1, 0.5]})
    again = f"extra_tests.again.file={tmp_path / 'rows.jsonl'}"
    plan = sweep.plan(again)
    tests = [each["again"] for each in plan.extra_tests.values()]
    assert [each.column("text") for each in tests] == [
        plan.datasets[spec.data].test.column("text") for spec in plan.specs.values()
    ]
    kept = sweep.plan(again, "extra_tests.again.keep_leaked=true")
    assert [len(each["again"]) for each in kept.extra_tests.values()] == [200, 200]
    assert any(
        "170 of 200 rows of extra_tests.again are in train" in note for note in kept.run.notes
    )
    trained = next(iter(plan.datasets.values())).train
    save_lines(tmp_path / "seen.jsonl", [{"text": e.text, "label": e.label} for e in trained])
    with pytest.raises(InputError, match=r"none is left.*extra_tests\.seen\.keep_leaked"):
        sweep.plan(f"extra_tests.seen={tmp_path / 'seen.jsonl'}")


def test_a_set_that_the_first_release_added_loses_its_leaks_at_the_next_analysis(tmp_path):
    sweep = OwnSweep(tmp_path, cued_rows(EVEN))
    again = (
        f"extra_tests.again.file={tmp_path / 'rows.jsonl'}",
        "extra_tests.again.keep_leaked=true",
    )

    def analyze(run, names, settings):
        asked = recorded_sweep("s", run, names, settings)
        plan, _ = plan_analyses(asked, run, sweep.workspace, DataStore(tmp_path))
        remember_added(plan, sweep.workspace)
        return sweep.carry_out(plan)

    def rows_scored(summary):
        return pq.read_table(
            only(summary).file("scores-on-again", "predictions.parquet").local_copy()
        )

    summary = analyze(sweep.run("train.epochs=1").run, [], again)
    assert len(rows_scored(analyze(summary.run, ["conicity"], []))) == 200  # as was asked for
    for path in tmp_path.glob("runs/trials/*/analyses/scores-*/result.json"):
        path.write_text(path.read_text().replace('"gold_classes"', '"other"'))
    summary = sweep.run("train.epochs=1")
    assert "170 of 200 rows of extra_tests.again are in train" in summary.run.notes[-1]
    summary = analyze(summary.run, ["conicity"], [])
    assert len(rows_scored(summary)) == 30
    assert ["are left out" in note for note in summary.run.notes if "again" in note] == [True]
    assert len(rows_scored(sweep.run("train.epochs=1"))) == 30


def test_an_extra_test_set_is_checked_as_the_data_is(tmp_path):
    rows = [row | {"topic": "trams"} for row in cued_rows(EVEN)]
    sweep = OwnSweep(tmp_path, rows)
    other = save_lines(tmp_path / "x.jsonl", [row | {"topic": "the trams"} for row in rows])
    notes = sweep.plan(f"extra_tests.x={other}").run.notes
    assert any("170 of 200 rows of extra_tests.x have a text of train" in each for each in notes)
    save_lines(other, [row | {"topic": row["label"][::-1]} for row in rows])
    with pytest.raises(InputError, match=r"gives the label away.*extra_tests\.x\.columns\.topic"):
        sweep.plan(f"extra_tests.x={other}")


@pytest.mark.parametrize(
    ("gold", "predicted", "learnt"),
    [
        ("aaabbbccc", "aaaaaaaaa", False),
        ("aaabbbccc", "abcabcabc", False),  # twice the baseline's macro-F1, by guessing
        ("aaabbbccc", "aaabaaaaa", True),
        ("aaaaaaaab", "aaaaaabbb", True),  # less accurate than the baseline, and yet of use
        ("aaaaaaaab", "aaaaaaaba", False),
    ],
)
def test_a_trial_has_learnt_if_it_beats_the_baseline_and_guessing(gold, predicted, learnt):
    split = Split.of(Example(str(n), "text", label) for n, label in enumerate(gold))
    gold, predicted = list(gold), list(predicted)
    f1 = f1_score(gold, predicted, average="macro")
    scored = {"dev.macro_f1": f1, "dev.accuracy": np.mean(np.equal(gold, predicted))}
    majority = prefixed("dev", majority_scores(split))
    assert has_learnt(SimpleNamespace(metrics=scored), majority) == learnt


def test_leaks_that_are_kept_are_said_beside_every_verdict_and_table(tmp_path):
    rows = cued_rows({"pro": 20, "con": 20})
    rows = [row | {"split": "train"} for row in rows] + [row | {"split": "test"} for row in rows]
    sweep = OwnSweep(tmp_path, rows, grid={"train.epochs": [1, 2]})
    summary = sweep.run("data.keep_leaked=true")
    answer = Answer.of(summary, TableReader(sweep.workspace))
    sections = Report.of(sweep.workspace, summary).sections
    tables = [table for section in sections for table in section.tables]
    assert len(tables) > 3
    for said in (" ".join(answer.document()["notes"]), *(table.notes[""] for table in tables)):
        assert "34 of 40 test rows have a text that is in train too" in said


@pytest.mark.parametrize(
    ("settings", "read"),
    [
        ({"data.name": "sample"}, ["homework"]),
        ({"data.name": "sst"}, ["the", "homework", "is", "not"]),
        ({"data.file": "a.csv"}, ["the", "homework", "is", "not"]),
        ({"data.file": "a.csv", "model.stopwords": "english"}, ["homework", "not"]),
    ],
)
def test_a_frozen_encoder_keeps_negations_outside_vast(encoder, sample, settings, read):
    config = {"model.kind": "bert-joint", "model.encoder": str(encoder), **settings}
    model = TrialSpec.from_config(config).model.build(sample)
    tokens = model.tokenizer(Example("1", "the homework is not", "pro"))
    assert model.spell(tokens.ids[tokens.parts == Part.TEXT].tolist()) == read


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"data.name": "vast"}, 10),
        ({"data.name": "snli"}, 100),
        ({"data.file": "a.csv"}, 100),
        ({"data.file": "a.csv", "model.max_text_tokens": 499}, 10),
        ({"data.file": "a.csv", "model.kind": "tga-net"}, 64),
    ],
)
def test_a_second_text_is_cut_at_ten_tokens_on_vast_alone(encoder, sample, settings, kept):
    model = TrialSpec.from_config({"model.encoder": str(encoder), **settings}).model.build(sample)
    tokens = model.tokenizer(Example("1", "zoos", "pro", "homework " * 100))
    assert np.count_nonzero(tokens.parts == Part.TOPIC) == kept


def test_the_plan_says_how_much_of_either_text_is_cut(tmp_path):
    rows = [
        {"text": f"w{n:03} " + "tram " * (n % 2 * 6 + 1), "topic": "park lane", "label": n % 3}
        for n in range(60)
    ]
    sweep = OwnSweep(tmp_path, rows, LSTM | {"max_text_tokens": 2, "max_topic_tokens": 1})
    assert Estimator(sweep.plan(), sweep.workspace).estimate([this_machine()]).notes == (
        "rows.jsonl: 30 of 60 texts are cut by truncation at model.max_text_tokens, 2 for LSTM, "
        "and lose 74% of their length.",
        "rows.jsonl: 60 of 60 topics are cut by truncation at model.max_topic_tokens, 1 for LSTM, "
        "and lose 44% of their length.",
    )


def test_data_that_cannot_be_had_leaves_out_its_own_trials_alone(tmp_path):
    def plan(names):
        settings = ["model.kind=lstm", "model.vectors=null", f"data.name={names}"]
        (tmp_path / "s.yaml").write_text("seeds: [0, 1]")
        sweep = load_sweep(str(tmp_path / "s.yaml"), None, settings)
        return Planner(sweep, Workspace.open(tmp_path), DataStore(tmp_path)).plan(sweep.specs)

    found = plan("[tweets,sample]")  # nobody can download the first
    assert (found.left_out, len(found.pending), len(found.run.cells)) == (2, 2, 1)
    assert found.run.notes[-1].startswith("Some trials are left out, because")
    with pytest.raises(NotDownloadedError):
        plan("tweets")


# What the first release stored


def test_a_stored_trial_is_redone_only_if_it_kept_a_wrong_epoch(tmp_path):
    sweep = OwnSweep(tmp_path, cued_rows(EVEN), grid={"train.epochs": [1, 20]})
    old = sweep.run_as_the_first_release("train.select_by=roc_auc")
    one_epoch, too_early = old.states.values()
    assert too_early.metrics["dev.macro_f1"] < 1
    plan = sweep.plan()
    assert [
        entry.key == state.trial.key
        for entry, state in zip(plan.run.trials, old.states.values(), strict=True)
    ] == [True, False]
    assert [state.config["train.epochs"] for state in plan.pending] == [20]
    assert plan.pending[0].trial.entry.data == one_epoch.trial.entry.data
    assert any("keeps the split" in note for note in plan.run.notes)
    assert len(sweep.plan("data.stratify=true").pending) == 2


def test_a_stored_split_that_lacks_a_class_is_drawn_again(tmp_path):
    sweep = OwnSweep(tmp_path, cued_rows(EVEN | {"spam": 3}))
    sweep.run_as_the_first_release("train.epochs=1", "train.select_by=accuracy")
    plan = sweep.plan("train.epochs=1")
    (dataset,) = plan.datasets.values()
    assert (len(plan.pending), dataset.dev.classes, dataset.test.classes) == (1, 3, 3)


@pytest.mark.parametrize("annotated", [False, True])
def test_a_stored_fraction_is_redone_only_if_it_was_too_large(tmp_path, annotated):
    rows = [
        row | {"rationale": [[0, 4]]} if annotated and n % 2 else row
        for n, row in enumerate(cued_rows(EVEN))
    ]
    sweep, settings = OwnSweep(tmp_path, rows), ["train.epochs=1", "data.fraction=0.2"]
    sweep.run_as_the_first_release(*settings, "data.keep_annotated=true", "train.select_by=roc_auc")
    plan = sweep.plan(*settings)
    assert (plan.has_work, plan.run.trials[0].data.sizes["train"]) == (annotated, 28)


@pytest.mark.parametrize("harm", [None, "a cut topic", "a deleted negation"])
def test_a_stored_model_is_redone_only_if_vasts_habits_harmed_it(tmp_path, encoder, harm):
    rows = [row | {"topic": "zoos"} for row in cued_rows({"pro": 30, "con": 30})]
    if harm == "a cut topic":
        rows[0]["topic"] = " ".join(FILLER)
    for number, row in enumerate(rows):
        negated = row["label"] == "con" if harm == "a deleted negation" else number % 2
        row["text"] += " not" * negated
    sweep = OwnSweep(tmp_path, rows, {"kind": "bert-joint", "encoder": str(encoder)})
    former = ["model.stopwords=english", "model.keep_negations=false", "model.max_topic_tokens=10"]
    sweep.run_as_the_first_release("train.epochs=1", "model.long_texts=cut", *former)
    assert sweep.plan("train.epochs=1").has_work == bool(harm)
