"""The manual's pages, without running a sweep. end_to_end/test_manual.py runs their examples."""

import re
import shlex

import pytest
import yaml
from typer.main import get_command

from docs import generate
from orchestrator import __version__
from orchestrator.cli import app
from orchestrator.sweeps import load_sweep, option_sections
from orchestrator.sweeps.question import QuestionSettings
from orchestrator.sweeps.search import SearchSettings
from tests.support.manual import PAGES, ROOT, blocks, build_site
from workloads.datasets.files.columns import USUAL_NAMES
from workloads.plugins import registration
from workloads.plugins.standalone import check_alone
from workloads.training.spec import trial_keys


@pytest.mark.parametrize("page", generate.PAGES)
def test_the_reference_is_up_to_date(page):
    assert (generate.FOLDER / page).read_text() == generate.text_of(page), "run make docs"


def test_the_reference_has_every_setting():
    sections = option_sections() | {"search": SearchSettings, "question": QuestionSettings}
    keys = trial_keys().union(*(each.dotted_keys(name) for name, each in sections.items()))
    analyses = (generate.FOLDER / "analyses.md").read_text()
    shared = re.findall(r"^\| `(\w+)`", analyses.split("## Shared settings")[1], re.M)
    listed = re.findall(r"^### `(.+)`", (generate.FOLDER / "settings.md").read_text(), re.M)
    listed += re.findall(r"^\| `(\S+)`", analyses, re.M)
    assert {key for key in keys - set(listed) if key.partition(".")[2] not in shared} == set()


def test_the_site_builds_with_no_broken_link_and_would_refuse_one(tmp_path):
    built = build_site(tmp_path)
    assert built.returncode == 0, built.stdout + built.stderr
    pages = "".join(page.read_text() for page in tmp_path.glob("site/**/*.html"))
    assert not re.findall(r'<(?:script|link|img)[^>]*"(?:https?:)?//[^>]*>', pages)

    (tmp_path / "docs/tutorial.md").write_text("[a lost section](concepts.md#lost)")
    assert build_site(tmp_path).returncode


def test_the_index_and_the_sites_menu_lead_to_every_page():
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md")}
    for source in ("docs/README.md", "mkdocs.yml"):
        assert pages <= {"README.md", *re.findall(r"[\w/-]+\.md", (ROOT / source).read_text())}


def test_the_readmes_penalty_works(tmp_path):
    (tmp_path / "idea.py").write_text("\n".join(blocks("README.md", "python")))
    (function,) = registration.load([str(tmp_path / "idea.py")], tmp_path).functions.values()
    check_alone(function.declaration, {})


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.yaml")), ids=lambda file: file.stem)
def test_the_examples_sweeps_load(file):
    for profile in (None, "quick"):
        sweep = load_sweep(str(file), profile)
        assert sweep.plugins.used_by(*sweep.analyses, *sweep.specs[-1].active_penalties.values())


@pytest.fixture
def example_sweep(tmp_path):
    def load(page, number=0, profile=None):
        page = f"docs/how-to/{page}.md"
        (tmp_path / "idea.py").write_text("".join(blocks(page, "python")[:1]))
        (tmp_path / "s.yaml").write_text(blocks(page, "yaml")[number])
        return load_sweep(str(tmp_path / "s.yaml"), profile)

    return load


@pytest.mark.parametrize(
    ("example", "trials"),
    [
        (["write-a-sweep"], 15),
        (["write-a-sweep", 0, "smoke"], 5),
        (["write-a-sweep", 1], 6),
        (["test-your-own-idea"], 6),
        (["use-your-own-data"], 6),
        (["audit-a-classifier"], 6),
        (["choose-a-model"], 2),
        (["get-a-verdict"], 6),
    ],
)
def test_an_example_sweep_has_as_many_trials_as_it_should(example_sweep, example, trials):
    assert len(example_sweep(*example).specs) == trials


def test_the_examples_of_extra_tests_and_of_a_search_load(example_sweep):
    assert example_sweep("test-on-other-data").extra_tests["german"].labels["FAVOR"] == "pro"
    assert example_sweep("search-a-range").search.most_trials == 2 * (16 + 2 * 2 + 3)


def test_every_recognised_column_is_listed():
    table = (ROOT / "docs/reference/data-files.md").read_text().split("## Columns")[1]
    rows = re.findall(r"^\| `(\w+)` \| (.+) \|", table.split("## ")[0], re.M)
    listed = {role: " ".join(re.findall("`(.+?)`", names)) for role, names in rows}
    assert listed | {"words": "tokens words"} == USUAL_NAMES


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


def test_the_reference_has_every_option():
    listed = re.findall(r"`(--[a-z-]+)`", (generate.FOLDER / "commands.md").read_text())
    assert flags_of(get_command(app)) <= set(listed)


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
