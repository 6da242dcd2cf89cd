import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from orchestrator.cli import app
from orchestrator.resources import ResourceSettings
from orchestrator.space import load_sweep
from workloads.analyses import ANALYSES
from workloads.spec import trial_keys

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SWEEPS = (ROOT / "docs" / "sweeps.md").read_text()


def test_every_setting_is_documented_and_no_other():
    documented = {
        key
        for cell in re.findall(r"^\| (.+?) \|", SWEEPS, re.M)
        for key in re.findall(r"`([\w-]+\.\w+)`", cell)
    }
    analyses = (key for name, each in ANALYSES.items() for key in each.dotted_keys(name))
    assert documented == {*trial_keys(), *analyses, *ResourceSettings.dotted_keys("resources")}


def test_the_example_sweep_loads(tmp_path):
    (tmp_path / "s.yaml").write_text(re.search(r"```yaml\n(.+?)```", SWEEPS, re.S)[1])
    assert len(load_sweep(str(tmp_path / "s.yaml")).specs) == 15
    assert len(load_sweep(str(tmp_path / "s.yaml"), "smoke").specs) == 5


def test_the_sweep_commands_load():
    lines = [
        line
        for page in PAGES
        for line in re.findall(r"^xstance sweep (.+)", page.read_text(), re.M)
    ]
    assert lines
    for line in lines:
        command = get_command(app).commands["sweep"]
        given = command.make_context("sweep", shlex.split(line, comments=True)).params
        assert load_sweep(given["name"], given["profile"], given["overrides"] or ()).specs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
