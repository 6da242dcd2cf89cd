"""The raters' page, in Chromium."""

import json

import pytest

from orchestrator.humans.rating_page import Shown, render
from workloads.humans.questions import FORMS

pytestmark = pytest.mark.browser


def test_a_session_outlasts_a_new_name_and_a_reload_but_not_starting_again(tmp_path, browser):
    shown = Shown(None, "pro", "con", [[("", "Trams", 1)]])
    (tmp_path / "s.html").write_text(render("0" * 12, FORMS["errors"], [shown]))
    page = browser.new_context(offline=True).new_page()
    page.goto((tmp_path / "s.html").as_uri())

    def saved_as(rater):
        page.fill("#rater", rater)
        with page.expect_download() as download:
            page.click("#save")
        return json.loads(download.value.path().read_text())["session"]

    first = saved_as("Ann")
    page.reload()
    assert saved_as("Ann Lee") == first
    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#clear")
    assert saved_as("Bo") != first
