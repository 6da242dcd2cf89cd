"""MLflow's real UI, in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.commands import Command, free_port

pytestmark = pytest.mark.browser

NO_OUTSIDE_CALLS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def page(swept):
    port = free_port()
    server = Command(swept.folder, ["ui", "--port", port])
    try:
        server.watch_until(lambda: str(port) in server.stdout)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=NO_OUTSIDE_CALLS
            )
            page = browser.new_page(viewport={"width": 1500, "height": 1000})
            page.goto(re.search(r"http://\S+", server.stdout)[0])
            yield page
    finally:
        server.process.terminate()
        server.finish(143)


def test_the_printed_link_opens_on_runs_that_can_be_compared(page, swept):
    expect.set_options(timeout=60_000)
    for trial in swept.trials:
        expect(page.get_by_text(trial["name"], exact=True)).to_be_visible()
    page.locator(".ag-header-select-all input").first.check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("Comparing 4 Runs")).to_be_visible()
    lambdas = page.get_by_role("row").filter(has_text="prior.lambda").first
    expect(lambdas.get_by_role("cell", name="4096")).to_have_count(2)
    expect(page.get_by_role("link", name=re.compile(r"^auc_tp\.")).first).to_be_attached()
