"""What a reader sees first: the paper's table, its limits, and one screen of `compare`."""

import io
import re

import pytest
from rich.console import Console

import xstance
from orchestrator.cli.display.verdicts import in_full, one_screen
from orchestrator.reporting.main_table import main_table
from orchestrator.reporting.report import Report
from orchestrator.reporting.request import Request
from orchestrator.reporting.terms import Glossary
from tests.support.made_up import ROWS, MadeUp
from workloads.errors import InputError

GRID = {
    "data.fraction": [0.25, 0.5, 1.0],
    "prior.oracle": ["gold", "shuffled"],
    "prior.lambda": [0, 8, 32],
}
QUESTION = {"by": "prior.lambda", "metric": "rationale_loss.maw", "guard": {"test.macro_f1": 0.1}}


def results(config):
    gain = config["prior.lambda"] * (config["prior.oracle"] == "gold") * 1e-5
    loss = 0.0104 - gain + config["seed"] * 1e-6
    return {"rationale_loss.maw": loss, "dev.rationale_loss.maw": loss, "conicity": 0.4}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return MadeUp(tmp_path_factory.mktemp("study"), GRID, results, question=QUESTION)


@pytest.fixture(scope="module")
def answer(study):
    return Request().compared(study.summary, study.reader)


@pytest.fixture(scope="module")
def files(study):
    report = Report.of(study.workspace, study.summary, Request(only=["data.fraction=1"]))
    return report.sections[0].tables[0].name, report.files()


def printed(parts_for):
    console = Console(file=io.StringIO(), width=100)
    for each in parts_for(console):
        console.print(each)
    return console.file.getvalue()


def test_the_main_table_has_a_row_for_each_setting_and_the_questions_metrics(answer):
    table = main_table(answer)
    assert [each.name for each in table.columns] == [
        *GRID,
        *("seeds", "rationale_loss.maw", "test.macro_f1"),
    ]
    assert len(table.rows) == 18
    assert [row[2].text for row in table.rows[:3]] == ["0 (no prior)", "8", "32 (chosen)"]


def test_digits_tell_the_rows_apart(answer):
    means = [row[4].text.partition(" ±")[0] for row in main_table(answer).rows[:3]]
    assert len(set(means)) == 3


def test_only_chooses_rows_and_changes_no_verdict(study, answer):
    only = ["data.fraction=1", "prior.oracle=gold", "prior.lambda=8"]
    chosen = Request(only=only).compared(study.summary, study.reader)
    records = chosen.comparisons.records()
    assert len(records) == 2 * len(answer.comparisons.tables)
    assert all(each in answer.comparisons.records() for each in records)
    assert [row[0].text for row in main_table(chosen).rows] == ["0 (no prior)", "8", "32 (chosen)"]
    assert [each.partition(" against")[0] for each in chosen.on_the_question()[1:]] == ["λ = 32"]


@pytest.mark.parametrize("by", ["prior.lambda", "method"])
def test_only_leaves_out_the_caveats_of_the_settings_that_it_hides(tmp_path, by):
    def results(config):
        dev = 0.5 if config["data.fraction"] == 0.25 else 0.8
        return {"dev": dev, "sufficiency.maw": 0.1, "sufficiency.random": 0.4}

    grid = {"data.fraction": [0.25, 1.0], "prior.lambda": [0, 1]}
    made = MadeUp(tmp_path, grid, results, seeds=[0])

    def not_learnt(*only):
        found = Request(by, only=only).compared(made.summary, made.reader)
        return re.findall(r"\d+ of \d+ trials", " ".join(found.caveats()))

    assert not_learnt() == ["2 of 4 trials"]
    assert not_learnt("data.fraction=0.25") == ["2 of 2 trials"]
    assert not_learnt("data.fraction=1") == []
    report = Report.of(made.workspace, made.summary, Request(only=["data.fraction=1"]), examples=0)
    assert not [
        table.name for each in report.sections for table in each.tables if "‡" in table.notes
    ]


def test_a_prior_that_only_its_own_method_measures_says_so(answer):
    *_, caveat = answer.caveats()
    assert caveat.endswith("has changed is told by other methods, and none was measured.")


def test_a_notebook_does_not_call_a_guards_interval_95_percent(study):
    shown = xstance.show("s", metrics="test.macro_f1", workspace=study.workspace.root.path)
    assert "difference [interval]" in repr(shown)


@pytest.mark.parametrize(
    ("only", "said"),
    [("data.fractio=1", "data.fraction"), ("prior.lambda=7", "32"), ("gold", "KEY=VALUE")],
)
def test_a_wrong_filter_is_named(study, only, said):
    with pytest.raises(InputError, match=said):
        Request(only=[only]).compared(study.summary, study.reader)


def test_metrics_that_are_asked_for_are_the_columns(study):
    request = Request(metrics=["conicity"], only=["data.fraction=1"])
    table = main_table(request.compared(study.summary, study.reader))
    assert [each.name for each in table.columns[-2:]] == ["seeds", "conicity"]


def test_compare_prints_one_screen_with_its_limits_unless_asked_for_all(answer):
    screen = printed(lambda console: one_screen(answer, console))
    assert screen.count("\n") <= 50 < printed(lambda _: in_full(answer)).count("\n")
    for said in ("demonstration", "largest that was tried", "mean attention weight", "--all"):
        assert said in " ".join(screen.split())


def test_the_papers_table_is_first_and_every_table_carries_its_limits(files):
    first, files = files
    assert first == "main-results"
    tables = {name: text.decode() for name, text in files.items() if name.endswith((".md", ".tex"))}
    for name, text in tables.items():
        if name.startswith("tables/"):
            assert "demonstration" in text, name
            assert "MAW" not in text or "mean attention weight" in text, name
    page = files["report.html"].decode().partition("<main>")[2]
    assert page.index("demonstration") < page.index("<table")
    assert page.index("mean attention weight") - page.index("MAW") < 8


def test_a_files_name_says_what_is_compared(files):
    assert [name for name in files[1] if "gold" in name and "shuffled" in name]


def test_an_abbreviation_is_spelt_out_once():
    glossary = Glossary()
    assert [glossary.spelt_out(each) for each in ("AUC-TP (GI) of GIN", "GI and MAW")] == [
        "AUC-TP (area under the threshold-performance curve) (GI, gradient × input) of GIN",
        "GI and MAW (mean attention weight)",
    ]
    assert glossary.spelt_out("Ω (IG, LIME)") == "Ω (IG [integrated gradients], LIME)"


def test_the_examples_that_changed_are_fixed_or_broken_as_they_say(tmp_path):
    made = MadeUp(tmp_path, {"prior.lambda": [0, 1]}, lambda _: {"test": 0.7})
    sections = Report.of(made.workspace, made.summary, examples=2).sections
    (section,) = (each for each in sections if each.title == "Changed most")
    right = {}
    for cell in made.run.cells:
        for state in made.summary.trials(cell):
            table = made.reader.table(state, "scores", "predictions", split="test").to_pylist()
            right[cell.values["prior.lambda"], state.config["seed"]] = {
                row["id"] for row in table if row["label"] == row["predicted"]
            }

    def gain(id_):
        return sum((id_ in right[1, seed]) - (id_ in right[0, seed]) for seed in range(3))

    gains = [
        gain(f"test-{row}") for row in range(ROWS) if f"test-{row}" in right[1, 0] - right[0, 0]
    ]
    names = [each.name for each in section.heatmaps]
    ids = [f"test-{name.rpartition('-')[2]}" for name in names]
    assert [name.partition("-")[0] for name in names] == ["fixed"] * 2 + ["broken"] * 2
    assert [gain(each) for each in ids[:2]] == sorted(gains)[:-3:-1]
    assert all(each in right[0, 0] - right[1, 0] and gain(each) < 0 for each in ids[2:])
    assert all(len(each.shadings) == 2 for each in section.heatmaps)
