import re
import shlex
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from orchestrator import __version__
from orchestrator.cli import app
from orchestrator.sweeps import load_sweep
from orchestrator.sweeps.question import QuestionSettings
from orchestrator.sweeps.resources import ResourceSettings
from orchestrator.sweeps.search import SearchSettings
from workloads.analyses import ANALYSES
from workloads.datasets.files.columns import USUAL_NAMES
from workloads.plugins import registration
from workloads.plugins.standalone import check_alone
from workloads.training.spec import trial_keys

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
SETTINGS = (ROOT / "docs" / "settings.md").read_text()
SWEEPS = (ROOT / "docs" / "sweeps.md").read_text()


def table_rows(text):
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| `")]


def test_every_setting_is_documented_and_no_other():
    first_cells = " ".join(row[0] for row in table_rows(SETTINGS))
    documented = set(re.findall(r"`(\w+\.[\w.]+)`", first_cells))
    others = [*ResourceSettings.dotted_keys("resources"), *SearchSettings.dotted_keys("search")]
    assert documented == {*trial_keys(), *others, *QuestionSettings.dotted_keys("question")}


def test_every_setting_of_an_analysis_is_documented_and_no_other():
    groups = {
        "All": ANALYSES,
        "Those with methods": [n for n, each in ANALYSES.items() if "methods" in each.model_fields],
    }
    documented = {
        f"{analysis}.{setting}"
        for settings, owners, *_ in table_rows(SETTINGS.split("## Analyses")[1].split("## ")[0])
        for setting in re.findall("`(.+?)`", settings)
        for analysis in groups.get(owners) or re.findall("`(.+?)`", owners)
    }
    assert documented == {key for name, each in ANALYSES.items() for key in each.dotted_keys(name)}


def test_the_plugins_in_the_docs_work(tmp_path):
    for page in ("README.md", "docs/plugins.md"):
        blocks = re.findall(r"```python\n(.+?)```", (ROOT / page).read_text(), re.S)
        (tmp_path / "idea.py").write_text("\n".join(each for each in blocks if "@xstance" in each))
        functions = registration.load([str(tmp_path / "idea.py")], tmp_path).functions.values()
        assert functions
        for function in [
            each.declaration for each in functions if each.declaration.kind != "dataset"
        ]:
            check_alone(function, {})


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.yaml")), ids=lambda file: file.stem)
def test_the_examples_sweeps_load(file):
    for profile in (None, "quick"):
        sweep = load_sweep(str(file), profile)
        assert sweep.plugins.used_by(*sweep.analyses, *sweep.specs[-1].active_penalties.values())


def test_the_example_sweep_loads(tmp_path):
    (tmp_path / "s.yaml").write_text(re.search(r"```yaml\n(.+?)```", SWEEPS, re.S)[1])
    assert len(load_sweep(str(tmp_path / "s.yaml")).specs) == 15
    assert len(load_sweep(str(tmp_path / "s.yaml"), "smoke").specs) == 5


def test_the_examples_of_cases_and_of_extra_tests_load(tmp_path):
    (tmp_path / "s.yaml").write_text(re.findall(r"```yaml\n(.+?)```", SWEEPS, re.S)[1])
    assert len(load_sweep(str(tmp_path / "s.yaml")).specs) == 6
    page = (ROOT / "docs" / "extra-tests.md").read_text()
    (tmp_path / "s.yaml").write_text(re.search(r"```yaml\n(.+?)```", page, re.S)[1])
    assert load_sweep(str(tmp_path / "s.yaml")).extra_tests["german"].labels["FAVOR"] == "pro"


def test_the_page_on_own_data_has_a_sweep_that_loads_and_every_recognised_column(tmp_path):
    page = (ROOT / "docs" / "own-data.md").read_text()
    (tmp_path / "s.yaml").write_text(re.search(r"```yaml\n(.+?)```", page, re.S)[1])
    assert len(load_sweep(str(tmp_path / "s.yaml")).specs) == 6
    rows = table_rows(page.split("## Columns")[1].split("## ")[0])
    documented = {
        role.strip("`"): " ".join(re.findall("`(.+?)`", names)) for role, names, _ in rows
    }
    assert documented | {"words": "tokens words"} == USUAL_NAMES


@pytest.mark.parametrize(("page", "trials"), [("audit", 6), ("decoders", 2), ("comparing", 6)])
def test_the_examples_of_models_and_of_a_question_load(page, trials, tmp_path):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    (tmp_path / "s.yaml").write_text(re.search(r"```yaml\n(.+?)```", text, re.S)[1])
    assert len(load_sweep(str(tmp_path / "s.yaml")).specs) == trials


def test_the_example_search_loads(tmp_path):
    page = (ROOT / "docs" / "search.md").read_text()
    (tmp_path / "s.yaml").write_text(re.search(r"```yaml\n(.+?)```", page, re.S)[1])
    assert load_sweep(str(tmp_path / "s.yaml")).search.most_trials == 2 * (16 + 2 * 2 + 3)


def command_and_arguments(line):
    command, words = get_command(app), shlex.split(line.partition(" > ")[0], comments=True)
    while words and not words[0].startswith("-") and hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    return command, words


def flags_of(command):
    flags = (flag for each in command.params for flag in each.secondary_opts or each.opts)
    own = {flag for flag in flags if flag.startswith("--")}
    return own.union(*map(flags_of, getattr(command, "commands", {}).values()))


def in_the_pages(pattern):
    text = "\n".join(page.read_text().replace("\\\n", " ") for page in PAGES)
    return re.findall(pattern, text, re.M)


def test_every_whole_command_parses_and_its_sweep_loads():
    scripts = "".join(in_the_pages(r"```sh\n([^`]+)```"))
    lines = re.findall(r"^(?:\w+=\S+ )*xstance (.+)", scripts, re.M)
    assert len(lines) > 30
    for line in lines:
        command, words = command_and_arguments(line)
        given = command.make_context("xstance", words).params
        if command.name in ("sweep", "submit", "suggest") and not given["name"].endswith(".yaml"):
            assert load_sweep(given["name"], given["profile"], given["overrides"] or ()).specs


def test_every_command_in_a_sentence_exists_with_its_options():
    for line in in_the_pages(r"`xstance ([a-z-][^`]*)`"):
        command, words = command_and_arguments(line)
        flags = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert flags <= flags_of(command) | {"--help"}, line


def test_every_command_and_option_is_documented():
    root = get_command(app)
    assert set(root.commands) <= set(in_the_pages(r"^\| `xstance (\w+)"))
    assert flags_of(root) - set(in_the_pages(r"--[a-z-]+")) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


def test_the_citation_is_of_this_release():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == __version__


def test_the_index_leads_to_every_page():
    linked = set(re.findall(r"\]\(([\w-]+\.md)", (ROOT / "docs/README.md").read_text()))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")} - {"README.md"}
