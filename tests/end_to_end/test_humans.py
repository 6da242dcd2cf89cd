"""From workers' highlights to a trained prior, and from trials to raters and back."""

import csv
import json
import random
import shutil
from pathlib import Path

import pytest
import yaml

from orchestrator.humans import rating_page
from tests.support.commands import xstance
from tests.support.latex import typeset
from workloads.humans.questions import FORMS

HOSTILE = '</script><img src=x onerror="document.title=1"> {{ 7 * 7 }}'


@pytest.mark.slow
def test_raw_judgements_train_a_prior(tmp_path, sample, encoder):
    """Two made-up workers copy the sample's rationales, and a third marks a random character."""
    rng = random.Random(0)
    with (tmp_path / "judgements.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["WorkerId", "Post", "Target", "Stance", "Highlights", "Split"])
        for side, split in sample.splits.items():
            for each in split:
                careful, place = (
                    [span[:2] for span in each.rationale or ()],
                    rng.randrange(len(each.text)),
                )
                marks = {
                    "a": careful,
                    "b": careful,
                    "careless": [[place, place + 1]] if careful else [],
                }
                for worker, spans in marks.items():
                    rows.writerow(
                        [worker, each.text, each.topic, each.label, json.dumps(spans), side]
                    )
    made = xstance(tmp_path, "data", "oracle", "judgements.csv", "--out", "oracle.jsonl", "--json")
    assert json.loads(made.stdout)["annotated"] == sum(
        len(s.annotated) for s in sample.splits.values()
    )
    with (tmp_path / "oracle.workers.csv").open(encoding="utf-8-sig") as file:
        quality = {row["worker"]: float(row["quality"]) for row in csv.DictReader(file)}
    assert quality["a"] == quality["b"] > quality["careless"]

    train = {"epochs": 3, "learning_rate": 3e-3}
    defaults = {
        "data": {"file": "oracle.jsonl"},
        "model": {"encoder": str(encoder)},
        "train": train,
    }
    sweep = {
        "defaults": defaults,
        "grid": {"prior.lambda": [0, 4096]},
        "analyses": ["rationale-loss"],
    }
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(sweep))
    base, prior = xstance(tmp_path, "sweep", "s.yaml", "--json").trials
    assert prior["metrics"]["rationale_loss.maw"] < base["metrics"]["rationale_loss.maw"]


@pytest.fixture
def study(swept, pair, tmp_path):
    """Export a study from a copy of the workspace, and return its unblinded record."""
    shutil.copytree(swept.folder / "runs", tmp_path / "runs")
    keys = [trial["key"] for trial in pair]
    xstance(tmp_path, "study", "export", *keys, "--out", "study.html", "--size", 4)
    (record,) = tmp_path.glob("runs/studies/*/study.json")
    return json.loads(record.read_text())


def test_ratings_reach_the_report_and_mlflow(study, tmp_path, mlflow_runs):
    answers = {
        n: {"congruity": 2 + 3 * item["trials"][0]} for n, item in enumerate(study["items"], 1)
    }
    file = {"format": 1, "study": study["id"], "rater": "a", "saved": "2026-01-01T00:00:00Z"}
    (tmp_path / "a.json").write_text(json.dumps(file | {"answers": answers}), "utf-8-sig")
    imported = xstance(tmp_path, "study", "import", "a.json", "--json")
    metrics = json.loads(imported.stdout)["studies"][0]["metrics"]
    assert [metrics[f"ratings.congruity.trial_{n}"] for n in (1, 2)] == [0.5, 2]

    client, trials = mlflow_runs(tmp_path / "runs", "first")
    experiments = [next(iter(trials.values())).info.experiment_id]
    (run,) = client.search_runs(experiments, f"tags.`xstance.study` = '{study['id']}'")
    assert (run.data.metrics, run.info.status) == (metrics, "FINISHED")
    (summary,) = client.search_runs(experiments, "tags.`xstance.summary_of` LIKE '%'")
    table = client.download_artifacts(
        summary.info.run_id, f"tables/quality-ratings-{study['id']}.csv", str(tmp_path)
    )
    with Path(table).open() as file:
        row = next(csv.DictReader(file))
    assert (row["question"], row["trial_1"], row["trial_2"]) == ("congruity", "0.5", "2.0")


@pytest.mark.latex
def test_every_table_of_a_real_report_compiles_with_its_ratings(study, tmp_path):
    for rater in (1, 2):
        answers = {n: {"congruity": 1 + (n + rater) // 3} for n in range(1, 9)}
        file = {"format": 1, "study": study["id"], "saved": "2026-01-01T00:00:00Z"}
        file |= {"rater": f"Rater_{rater} & co", "answers": answers}
        (tmp_path / f"{rater}.json").write_text(json.dumps(file))
    xstance(tmp_path, "study", "import", "1.json", "2.json")
    xstance(tmp_path, "report", "first", "--out", "report")
    text = typeset(tmp_path / "report")
    assert all(each in text for each in ("α", "λ", "mean attention weight"))


@pytest.mark.browser
def test_a_study_is_filled_in_by_keyboard_over_a_reload(study, tmp_path, browser):
    for rater, worst in (("First rater", "1"), ("Second rater", "3")):
        context = browser.new_context(offline=True)
        page = context.new_page()
        page.goto((tmp_path / "study.html").as_uri())
        page.keyboard.type(f"{rater}\n")
        for number, item in enumerate(study["items"]):
            typed = "541" if item["trials"] == [1] else f"{worst}24"
            page.keyboard.type(typed[0])
            if number == 2:
                page.reload()
            page.keyboard.type(typed[1:])
        assert page.inner_text("#progress") == "8 of 8 items done"
        with page.expect_download() as download:
            page.keyboard.press("s")
        download.value.save_as(tmp_path / download.value.suggested_filename)
    files = [path.name for path in tmp_path.glob("ratings-*.json")]
    (found,) = json.loads(xstance(tmp_path, "study", "import", *files, "--json").stdout)["studies"]
    assert found["raters"] == ["First rater", "Second rater"]
    expected = {
        "congruity.trial_1": 0.5,
        "congruity.trial_2": 2,
        "sufficiency.trial_1": 0.5,
        "sufficiency.trial_2": 1.5,
        "irrelevance.trial_1": 1.5,
        "irrelevance.trial_2": 0,
        "sufficiency.alpha": 1,
        # The values 1, 3 and 5 come 4, 4 and 8 times, so their midranks are 2, 6 and 12.
        "congruity.alpha": 1 - 15 * (4 * 2 * 4**2) / (2 * (16 * 4**2 + 32 * 10**2 + 32 * 6**2)),
    }
    assert {name: found["metrics"][f"ratings.{name}"] for name in expected} == pytest.approx(
        expected
    )


@pytest.mark.browser
def test_examples_stay_text_in_the_page(tmp_path, browser):
    shown = rating_page.Shown(HOSTILE, HOSTILE, "other", [[("", HOSTILE, 1)]])
    (tmp_path / "s.html").write_text(rating_page.render("0" * 12, FORMS["errors"], [shown]))
    page = browser.new_page()
    page.goto((tmp_path / "s.html").as_uri())
    assert page.inner_text("section").count(HOSTILE) == 3
    assert page.locator("img").count() == 0


@pytest.fixture
def rating(tmp_path, browser):
    """Open a tab on a study of two items, each with three questions."""
    shown = rating_page.Shown("a topic", "pro", "pro", [[("", "words", 1)]])
    (tmp_path / "s.html").write_text(rating_page.render("0" * 12, FORMS["quality"], [shown] * 2))
    context = browser.new_context(has_touch=True, viewport={"width": 390, "height": 700})

    def new_tab():
        page = context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto((tmp_path / "s.html").as_uri())
        return page

    yield new_tab
    context.close()


def checked(page):
    return page.locator(":checked").evaluate_all("all => all.map(each => each.value).join('')")


@pytest.mark.browser
def test_typing_goes_on_after_a_click_and_after_a_reload_with_no_name(rating):
    page = rating()
    page.locator("fieldset:visible label").nth(1).click()
    page.keyboard.type("3")
    page.reload()
    page.keyboard.type("1")
    assert (checked(page), page.input_value("#rater")) == ("231", "")


@pytest.mark.browser
def test_typing_skips_a_question_that_was_clicked(rating):
    page = rating()
    for question in (1, 0):
        page.locator("fieldset:visible").nth(question).locator("label").first.click()
    page.keyboard.type("3")
    assert checked(page) == "113"


@pytest.mark.browser
def test_starting_again_in_one_tab_starts_the_other_again(rating):
    from playwright.sync_api import expect

    first = rating()
    first.keyboard.type("A rater\n111111")
    expect(first.locator("#message")).to_contain_text("All done")
    rating().get_by_role("button", name="Start again").click()
    expect(first.locator("#progress")).to_have_text("0 of 2 items done")
    assert first.inner_text("#message") == checked(first) == ""
    expect(first.get_by_role("heading", name="Item 1 of 2")).to_be_visible()


@pytest.mark.browser
def test_by_touch_the_last_item_can_be_saved(rating):
    page = rating()
    page.fill("#rater", "A rater")
    for last in (False, True):
        for question in page.locator("fieldset:visible").all():
            question.locator("label").first.tap()
        if not last:
            page.get_by_role("button", name="Next").tap()
    with page.expect_download() as download:
        page.locator("main").get_by_role("button", name="Save").tap()
    assert len(json.loads(download.value.path().read_text())["answers"]) == 2
