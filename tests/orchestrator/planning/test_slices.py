"""Slices by a column, several people's rationales, and other labels, in a sweep on a file."""

import numpy as np
import pytest

from orchestrator.comparison.metrics import Metric
from orchestrator.comparison.samples import TableReader
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.report import Report
from tests.support.own_data import OwnSweep, cued_rows
from tests.support.published_files import FILES, write_files
from tests.support.tables import WAYS, read, save_lines
from workloads.datasets.named import sst
from workloads.errors import InputError


@pytest.fixture
def rows():
    rows = cued_rows({"pro": 90, "con": 90})
    for n, row in enumerate(rows):
        cues = [int(word.startswith("gr")) for word in row["text"].split()]
        row |= {"Age": ["<30", "30+", ""][n % 3], "worker_rationales": [cues, [1, *cues[1:]]]}
    return rows


def test_slices_bias_and_people_reach_verdicts_and_the_report(tmp_path, rows):
    grid = {"grid": {"train.epochs": [1, 6]}, "seeds": [0, 1, 2]}
    own = OwnSweep(tmp_path, rows, analyses=["bias", "plausibility"], **grid)
    summary = own.run("data.slices=[age]", "bias.benign=con", "train.learning_rate=0.02")
    reader, state = TableReader(own.workspace), next(iter(summary.states.values()))
    tested = {each.metric.name: each for each in Answer.of(summary, reader).comparisons}
    young = tested["test.by_age-lt_30.macro_f1"]
    assert young.metric.title == "Macro-F1 (age = lt_30)"
    assert young.interval
    assert tested["bias.bpsn"].interval
    assert "plausibility.token_f1.people" not in tested

    test = reader.split(state.trial.entry.data.digests["test"])
    ages = np.array([rows[int(id_) - 1]["Age"] for id_ in test.column("id")])
    assert young.test.examples == (ages == "<30").sum() > 0
    for name in ("test.by_age-30_plus.accuracy", "bias.bnsp", "bias.bpsn.group_lt_30"):
        sample = reader.observed(state, Metric.of(summary.run, name))
        assert sample.statistic.value == pytest.approx(state.metrics[name])
    files = Report.of(own.workspace, summary).files()
    assert "figures/plausibility.pdf" in files
    assert b"people is each annotator against the others" in files["report.html"]


def test_adding_a_slice_trains_nothing_again_but_a_merge_does(tmp_path, rows):
    own = OwnSweep(tmp_path, rows)
    settings = [], ["data.slices=age"], ["data.merge=majority"]
    plain, sliced, merged = (own.plan(*each).run.trials[0] for each in settings)
    assert plain.key == sliced.key != merged.key
    assert plain.analyses[0].key != sliced.analyses[0].key


@pytest.mark.parametrize("name", WAYS)
def test_a_cell_may_list_several_groups_however_it_was_saved(tmp_path, name):
    groups = [["Women", "Arab"], ["women"], []]
    rows = [{"text": f"t {n}", "label": "a", "who": each} for n, each in enumerate(groups)]
    WAYS[name](tmp_path / name, rows)
    tags = [each.tags for each in read(tmp_path / name, slices="who")[0]]
    assert tags == [("by_who-women", "by_who-arab"), ("by_who-women",), ()]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.slices=[ages]", r"rows.jsonl: data.slices: unknown column 'ages'; .*Age"),
        ("data.slices=[text]", r"line 51: data.slices: 'text' has more than 50 values"),
        ("data.labels={por: a}", r"data.labels: unknown label 'por'; did you mean 'pro'"),
        ("data.labels={pro: con}", r"data.labels: every training row has the label 'con'"),
        ("extra_tests.x={file: rows.jsonl, analyses: [bais]}", r"x.analyses: unknown analysis"),
    ],
)
def test_mistakes_are_named(tmp_path, rows, setting, message):
    with pytest.raises(InputError, match=message):
        OwnSweep(tmp_path, rows).plan(setting)


def test_two_values_never_share_a_slice(tmp_path):
    rows = [{"text": value, "label": "a", "who": value} for value in ("a/b", "a&b")]
    with pytest.raises(InputError, match=r"line 2: data.slices: 'a/b' and 'a&b'"):
        read(save_lines(tmp_path / "f.jsonl", rows), slices="who")


def test_ssts_rationales_enter_only_the_keys_of_what_uses_them(tmp_path, rows):
    own, keys = OwnSweep(tmp_path, rows, analyses=["conicity", "plausibility"]), []
    for word in ("(2 very)", "(3 very)"):
        trees = {name: text.replace("(2 very)", word) for name, text in FILES["sst"].items()}
        trees = {name: text.replace("(4 ", "(3 ") for name, text in trees.items()}
        write_files(tmp_path / "sst", trees)
        without, with_prior = own.plan("data.name=sst", "prior.lambda=[0, 1]").run.trials
        keys.append([without.key, *(each.key for each in without.analyses), with_prior.key])
    assert [a == b for a, b in zip(*keys, strict=True)] == [True, True, True, False, False]


def test_an_extra_set_may_be_for_one_data_sets_models_and_for_some_analyses(tmp_path, rows):
    for name in ("sst", "imdb"):
        write_files(tmp_path / name, FILES[name])
    save_lines(tmp_path / "x.jsonl", [{"text": f"t {n}", "label": "positive"} for n in range(3)])
    extra = {"x": {"file": "x.jsonl", "trained_on": "imdb", "analyses": ["erasure"]}}
    own = OwnSweep(tmp_path, rows, extra_tests=extra, analyses=["conicity", "erasure"])
    on_sst, on_imdb = own.plan("data.name=[sst, imdb]").run.trials
    assert not any(each.extra for each in on_sst.analyses)
    assert [each.name for each in on_imdb.analyses if each.extra] == ["scores-on-x", "erasure-on-x"]


def test_a_fraction_of_sst_from_the_first_release_is_reused(tmp_path, rows, monkeypatch):
    write_files(tmp_path / "sst", FILES["sst"])
    own, settings = (
        OwnSweep(tmp_path, rows),
        ["data.name=sst", "data.fraction=0.5", "train.epochs=1"],
    )
    with monkeypatch.context() as first_release:
        first_release.setattr(sst, "_spans", lambda *_: ())
        own.run_as_the_first_release(*settings, "data.keep_annotated=true")
    for more in ([], ["data.keep_annotated=true"]):
        plan = own.plan(*settings, *more)
        assert not plan.has_work
        assert len(next(iter(plan.datasets.values())).train.annotated) == 20


def test_new_labels_are_the_text_that_was_typed(tmp_path, rows):
    (entry,) = OwnSweep(tmp_path, rows).plan("data.labels={pro: yes, con: 0}").run.trials
    assert entry.data.labels == ("0", "yes")
