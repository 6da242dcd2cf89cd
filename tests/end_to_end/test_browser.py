"""MLflow's real UI and the report, in Chromium."""

import re
from statistics import mean

import pytest
from playwright.sync_api import expect

from tests.support.commands import Command, free_port, xstance
from workloads.plotting import series_style

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def link(swept):
    port = free_port()
    server = Command(swept.folder, ["ui", "first", "--port", port])
    try:
        server.watch_until(lambda: str(port) in server.stdout)
        link = re.search(r"http://\S+", server.stdout)[0]
        assert link.replace(str(port), "5000") in swept.stderr
        yield link
    finally:
        server.process.terminate()
        server.finish(143)


@pytest.fixture
def page(browser, link):
    page = browser.new_page(viewport={"width": 2200, "height": 6000})
    page.goto(link)
    yield page
    page.close()


def card(page, title):
    cards = page.get_by_test_id("experiment-view-compare-runs-card")
    return cards.filter(has_text=title, has_not_text=".sd")


def traces(page, title):
    plot = card(page, title).locator(".js-plotly-plot")
    expect(plot.locator(".point").first).to_be_visible()
    return plot.evaluate("plot => plot.data.filter(d => d.x?.length).map(d => [d.x, d.y])")


def test_the_link_opens_on_charts_that_need_no_setting_up(page, swept):
    ((lambdas, losses),) = traces(page, "vs. rationale_loss.maw")
    of_trials = [trial["metrics"]["rationale_loss.maw"] for trial in swept.trials]
    means = {0: mean(of_trials[::2]), 4096: mean(of_trials[1::2])}
    assert dict(zip(lambdas, losses, strict=True)) == pytest.approx(means)
    axes = card(page, "Parallel Coordinates").locator(".dimension")
    expect(axes.first).to_contain_text("setting.prior.lambda")
    expect(axes).to_have_count(8)
    assert {tuple(steps) for steps, _ in traces(page, "epoch.train.loss")} == {(*range(1, 7),)}
    assert len({tuple(values) for _, values in traces(page, "epoch.train.loss")}) == 2
    expect(card(page, "faithfulness").locator("img:visible")).to_have_count(2 * 3)


def test_the_verdict_comes_first_then_dev_and_then_test(page):
    texts = [
        "too few seeds for a verdict",
        "vs. dev.macro_f1",
        "vs. test.macro_f1",
    ]
    tops = [page.get_by_text(each).first.bounding_box()["y"] for each in texts]
    assert tops == sorted(tops)
    expect(page.get_by_text(re.compile(r"first, with \d limit"))).to_be_visible()
    expect(page.get_by_text("vs. dev.macro_f1.sd")).to_be_visible()


def test_each_setting_is_drawn_in_the_reports_colour(page):
    plot = card(page, "epoch.train.loss").locator(".js-plotly-plot")
    expect(plot.locator(".point").first).to_be_visible()
    drawn = plot.evaluate(
        "p => p.data.filter(d => d.x?.length).map(d => [d.name, d.marker.color.slice(0, 7)])"
    )
    assert dict(drawn) == {"λ = 0": series_style(0)["color"], "λ = 4096": series_style(1)["color"]}


def test_a_trial_shows_its_slices_in_a_table(page):
    page.get_by_role("link", name="λ = 0").first.click()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("metrics.json").first.click()
    expect(page.get_by_role("columnheader", name="slice")).to_be_visible()
    expect(page.get_by_role("cell", name="zero_shot", exact=True).first).to_be_attached()


def test_seeds_unfold_and_can_be_compared(page, swept):
    for name in ("λ = 0", "λ = 4096"):
        page.locator(".ag-row", has_text=name).locator("button:has(svg)").first.click()
    for trial in swept.trials:
        name = "seed {seed}, λ = {lambda}".format_map(
            {key.rpartition(".")[2]: value for key, value in trial["config"].items()}
        )
        row = page.locator(".ag-row", has_text=name)
        row.locator(".ag-selection-checkbox input").check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("Comparing 4 Runs")).to_be_visible()
    lambdas = page.get_by_role("row").filter(has_text="prior.lambda").first
    expect(lambdas.get_by_role("cell", name="4096")).to_have_count(2)


def test_the_summary_run_shows_the_report_and_leads_to_the_settings(page):
    page.get_by_role("link", name="summary of first").first.click()
    expect(page.get_by_text("The report is report.html")).to_be_visible()
    expect(page.get_by_text("too few seeds for a verdict").first).to_be_visible()
    side_by_side = page.get_by_role("link", name="side by side").get_attribute("href")
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html").first.click()
    expect(page.frame_locator("iframe").get_by_role("heading", name="Verdicts")).to_be_visible()
    page.goto(page.url.partition("#")[0] + side_by_side)
    page.get_by_text("faithfulness.png", exact=True).click()
    expect(page.locator("img[src^='blob:']:visible")).to_have_count(2)


def test_the_report_fits_a_phone_and_loads_nothing(browser, swept, tmp_path):
    xstance(swept.folder, "report", "first", "--out", tmp_path)
    page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (tmp_path / "report.html").as_uri())
    assert [each for each in requests if not each.startswith("data:")] == [address]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    cut = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert page.locator(".scrolls").evaluate_all(cut) == 0
    page.locator("#scores td a").last.click()
    expect(page.locator("tbody:has(:target)")).to_contain_text(swept.trials[-1]["key"])
