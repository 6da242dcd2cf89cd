"""The tutorial, the manual's Python and the notebook, run as a reader would run them."""

import json
import re
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from zipfile import ZipFile

import pytest

from tests.support.commands import Command, xstance
from tests.support.encoders import save_tiny_classifier
from tests.support.manual import PAGES, ROOT, blocks, build_site, follow_the_tutorial

EXPECTED_OF_PYTHON = {
    "how-to/test-your-own-idea.md": "^$",  # its check raises if a function is wrong
    "how-to/explain-and-export.md": r"predicted.*\n0 +(pro|con|neutral)",
    "how-to/work-in-a-notebook.md": r"(?s)test\.macro_f1.*verdict.*Predicted: .*tensor\(\[\[0\.",
    "reference/python.md": r"\[\d+ rows x \d+ columns\]",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tutorial")


@pytest.fixture(scope="module")
def printed(folder, sample):
    """A tiny classifier stands in for the Hub's. test_installed.py takes the real one."""
    save_tiny_classifier(folder / "classifier", sample, labels=("negative", "positive"))
    return follow_the_tutorial(folder, "classifier")


def test_the_tutorial_audits_a_classifier(printed, folder):
    assert re.search("Sufficiency .+ ahead of", next(iter(printed.values())))
    assert (folder / "runs/reports/audit/report.html").is_file()


def test_the_tutorial_ends_in_its_verdict_and_a_bundle_that_gives_the_same(printed, folder):
    (verdict,) = re.findall("^stray weight = 1 against.+", printed["sweep study.yaml"], re.M)
    assert "better on Average precision (MAW)" in verdict
    assert verdict in printed["compare study"]
    assert verdict in printed["compare study --workspace study.zip"]
    with ZipFile(folder / "study.zip") as bundle:
        assert any(name.endswith("report/report.html") for name in bundle.namelist())


def test_no_page_has_python_that_is_not_run():
    pages = {page.name for page in PAGES if blocks(page, "py(?:thon)?")}
    run_here = {Path(name).name for name in EXPECTED_OF_PYTHON}
    assert pages == {*run_here, "tutorial.md", "README.md"}  # see also test_docs.py


@pytest.mark.usefixtures("printed")
@pytest.mark.parametrize("name", EXPECTED_OF_PYTHON)
def test_a_pages_python_runs(folder, name):
    script = "\n".join(blocks(f"docs/{name}", "python"))
    if "my-model" in script:
        trial = xstance(folder, "status", "study", "--json").trials[0]
        xstance(folder, "export", trial["key"], "--out", "my-model")
    (folder / "script.py").write_text(script)
    output = Command(folder, ["script.py"], program=sys.executable).finish().stdout
    assert re.search(EXPECTED_OF_PYTHON[name], output), output


def test_the_notebook_runs(tmp_path):
    execute = ["-m", "jupyter", "execute", "--output", tmp_path / "done.ipynb", "study.ipynb"]
    (tmp_path / "study.ipynb").write_bytes((ROOT / "examples/study.ipynb").read_bytes())
    own = {"IPYTHONDIR": str(tmp_path / "ipython"), "JUPYTER_DATA_DIR": str(tmp_path / "jupyter")}
    Command(tmp_path, execute, own, program=sys.executable).finish()

    cells = json.loads((tmp_path / "done.ipynb").read_text())["cells"]
    outputs = (output.get("data", {}) for cell in cells for output in cell.get("outputs", ()))
    drawn = "".join(line for each in outputs for line in each.get("text/html", ()))
    assert ">better</td>" in drawn
    assert "the rationale is underlined" in drawn


@pytest.mark.browser
def test_the_site_can_be_searched_and_asks_no_other_host(browser, tmp_path):
    from playwright.sync_api import expect

    build_site(tmp_path)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        site, page, requests = f"http://127.0.0.1:{server.server_port}/", browser.new_page(), []
        page.context.on("request", lambda request: requests.append(request.url))
        page.goto(f"{site}tutorial/")
        page.get_by_role("button", name="Search").first.click()
        page.keyboard.type("rationale_holdout")
        page.locator("a[href*='#datarationale_holdout']").first.click()
        expect(page.locator("h1").first).to_contain_text("Settings")
        server.shutdown()
    assert [each for each in requests if not each.startswith((site, "data:", "blob:"))] == []
