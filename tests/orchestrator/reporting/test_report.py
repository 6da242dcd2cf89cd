import csv
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.image import imread

from orchestrator.comparison.summary import Summary
from orchestrator.reporting.report import Report, heatmaps, latex, plain
from orchestrator.reporting.report.folder import ReportFolder
from orchestrator.reporting.table import Column, Entry, NumberFormat, Table
from tests.support.latex import typeset
from tests.support.made_up import MadeUp
from workloads.errors import InputError
from workloads.plotting import series_style

HOSTILE = ["<script>alert(1)</script>", "=SUM(A1)", "50% & $x_1 {", r"[a] \input|~^#é中$--"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [each[attribute] for _, each in self.tags if attribute in each]


def written(made, folder, **options):
    report = Report.of(made.workspace, made.summary, **options)
    return ReportFolder(folder).write(report.files())


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """Half finished, and with awkward text wherever a user's can go."""

    def results(config):
        if (config["model.encoder"], config["seed"]) != (HOSTILE[-1], 2):
            return {"test": 0.95 if config["model.encoder"] == HOSTILE[1] else 0.8}
        return None

    folder, text = tmp_path_factory.mktemp("hostile"), " ".join(HOSTILE)
    grid = {"model.encoder": [each.replace("/", "") for each in HOSTILE]}
    made = MadeUp(folder, grid, results, labels=HOSTILE[1:3], text=text, topic=text)
    return made, written(made, folder / "report")


def test_the_page_stands_alone_and_text_stays_text(hostile):
    page = Page(hostile[1].read_text())
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe"}
    assert all(source.startswith("data:") for source in page.values("src"))
    assert all(each in page.text for each in HOSTILE)


def test_verdicts_come_first_and_what_is_missing_is_said(hostile):
    text = Page(hostile[1].read_text()).text
    verdict = text.index("encoder = =SUM(A1) against encoder = <script>alert(1)<script>: better on")
    assert verdict < text.index(f"{HOSTILE[-1]}, seed 2: not trained yet") < text.index("mean ± SD")


def test_every_figure_of_a_table_links_to_its_trials(hostile):
    made, path = hostile
    page = Page(path.read_text())
    assert len(set(page.values("id"))) == len(page.values("id"))
    assert set(page.values("href")) <= {f"#{each}" for each in page.values("id")}
    keys = made.run.cells[1].keys
    assert any(all(key in title for key in keys) for title in page.values("title"))
    assert not re.search(r"<td[^>]*>[^<]*±", path.read_text())


def test_csv_has_exact_numbers_and_no_formula(hostile):
    made, path = hostile
    rows = rows_of(path.parent / "tables/scores.csv")
    assert rows[1]["model.encoder"] == "'=SUM(A1)"
    assert rows[2]["model.encoder"] == HOSTILE[2]
    values = made.summary.values(made.run.cells[3], "test.macro_f1")
    assert float(rows[3]["test.macro_f1 mean"]) == pytest.approx(np.mean([*values.values()]))
    assert (rows[3]["seeds"], rows[3]["seeds planned"]) == ("2", "3")
    assert rows[3]["trials"].split() == list(values)


def test_each_table_and_figure_has_its_files(hostile):
    folder, text = hostile[1].parent, Page(hostile[1].read_text()).text
    endings = {"tables": ["csv", "md", "tex"], "figures": ["pdf", "png"], "heatmaps": ["pdf"]}
    named = re.findall(r"(tables|figures|heatmaps)/([a-z0-9-]+)", text)
    assert {kind for kind, _ in named} == endings.keys()
    expected = {folder / kind / f"{name}.{end}" for kind, name in named for end in endings[kind]}
    assert set(folder.glob("*/*")) == expected
    for pdf in folder.glob("*/*.pdf"):
        assert pdf.read_bytes().startswith(b"%PDF")
        assert b"/Type3" not in pdf.read_bytes()


@pytest.mark.parametrize("count", [2, 5])
def test_long_ticks_cut_nothing_off_a_figure(tmp_path, count):
    grid = {"model.encoder": [f"paraphrase-multilingual-MiniLM-L{n}" for n in range(count)]}
    made = MadeUp(tmp_path, grid, lambda _: {"erasure.attention": 0.5}, seeds=[0])
    folder = written(made, tmp_path / "report").parent
    picture = imread(folder / "figures/erasure-attention.png")
    for edge in (picture[0], picture[-1], picture[:, 0], picture[:, -1]):
        assert (edge == 1).all()


def test_series_look_different_even_when_the_colours_run_out():
    assert len({tuple(series_style(number).values()) for number in range(81)}) == 81


@pytest.mark.latex
def test_the_latex_compiles_and_text_stays_text(hostile, tmp_path):
    folder = shutil.copytree(hostile[1].parent, tmp_path / "report")
    every_letter = "".join(map(chr, range(1, 0x180))) + "ẽỹǹẍṽẃ"
    rows = [[Entry(every_letter[start : start + 8])] for start in range(0, 0x188, 8)]
    letters = Table("scores", "[*", [Column("a", "*", numeric=False)], [rows])
    (folder / "tables/scores.tex").write_text(latex.table(letters))
    text = typeset(folder)
    for each in ("<script>alert(1)<script>", "=SUM(A1)", "50% & $x", r"[a] \input|", "[U+4E2D]"):
        assert each in text


def test_latex_and_markdown_escapes():
    assert latex.escaped("50% & $x_1 {") == r"50\% \& \$x\_1 \{"
    assert latex.escaped("Ω (×10⁻⁴)\n\né") == r"$\Omega$ ($\times$10$^{-4}$) é"
    table = Table("t", "A", [Column("a", "a|b", numeric=False)], [[[Entry("<b>*x*\n", marks="*")]]])
    assert "| a\\|b |\n| :--- |\n| \\<b\\>\\*x\\*<sup>\\*</sup> |" in plain.markdown(table)


def test_a_column_shares_one_number_format():
    fmt = NumberFormat.of([4.119e-4, 9.5e-5])
    assert (fmt.unit, fmt.number(9.5e-5), fmt.signed(-1e-9)) == (
        " (×10⁻⁴)",
        "0.950",
        "−0.000",
    )
    assert NumberFormat.of([0.5]).spread({"a": 0.6, "b": 0.4}).text == "0.500 ± 0.141"


def test_settings_that_are_the_same_trials_are_shaded_once(tmp_path):
    grid = {"prior.oracle": ["gold", "uniform"], "prior.lambda": [0, 1]}
    made = MadeUp(tmp_path, grid, lambda _: {"test": 0.8}, seeds=[0])
    cells = list(made.run.cells)
    cells[2] = cells[2].model_copy(update={"keys": cells[0].keys})
    summary = Summary.read(made.workspace, made.run.model_copy(update={"cells": tuple(cells)}))
    (heatmap,) = heatmaps.chosen(summary, made.reader, count=1)
    assert [shading.title for shading in heatmap.shadings] == [
        "Oracle",
        "Gold oracle, λ = 0",
        "Gold oracle, λ = 1",
        "Uniform oracle, λ = 1",
    ]


def test_the_page_says_what_was_set_on_the_command_line(tmp_path):
    made = MadeUp(tmp_path, {"prior.lambda": [0]}, lambda _: None)
    made.summary = Summary.read(
        made.workspace, made.run.model_copy(update={"overrides": ("model.vectors=<b>.txt",)})
    )
    assert "--set 'model.vectors=<b>.txt'" in Page(written(made, tmp_path / "r").read_text()).text


def test_a_sweep_with_no_results_still_has_a_page(tmp_path):
    made = MadeUp(tmp_path, {"prior.lambda": [0, 1]}, lambda _: None)
    assert "λ = 1, seeds 0, 1 and 2: not trained yet" in written(made, tmp_path / "r").read_text()


def test_writing_again_replaces_the_report_and_nothing_else(tmp_path):
    folder = ReportFolder(tmp_path)
    folder.write({"report.html": b"1", "tables/old.csv": b"1"})
    (tmp_path / "tables/mine.csv").write_text("mine")
    folder.write({"report.html": b"2", "tables/new.csv": b"2"})
    assert {path.name for path in tmp_path.glob("tables/*")} == {"mine.csv", "new.csv"}
    with pytest.raises(InputError, match=r"mine\.csv is not from a report"):
        folder.write({"report.html": b"3", "tables/mine.csv": b"3"})
    assert (tmp_path / "report.html").read_text() == "2"


def test_the_question_comes_before_what_was_explored_and_a_paragraph_for_a_paper_last(tmp_path):
    question = {"by": "model.variant", "metric": "conicity", "guard": {"test.accuracy": 0.1}}
    made = MadeUp(
        tmp_path,
        {"model.variant": ["vanilla", "diversity"]},
        lambda config: {"conicity": 0.7 if config["model.variant"] == "vanilla" else 0.2},
        fixed={"model.kind": "lstm", "data.name": "sst"},
        question=question,
    )
    page = written(made, tmp_path / "report")
    asked, _, rest = Page(page.read_text().partition("<main>")[2]).text.partition("Explored")
    assert "before any of these results" in asked
    assert "Diversity against Vanilla: better on Conicity, −0.500" in asked
    assert "no worse on Accuracy (test)" in asked
    assert "Macro-F1" not in asked
    paragraph = rest.rpartition("For a paper's methods section")[2]
    digest = made.run.trials[0].data.digests["test"][:12]
    for fact in (digest, "3 seeds (0, 1, 2)", "a look after every seed", "4 min on a CPU"):
        assert fact in paragraph
    cited = re.findall(r"\\cite{(\w+)}", (page.parent / "methods.tex").read_text())
    assert cited == re.findall(r"@\w+{(\w+),", (page.parent / "references.bib").read_text())
    assert {"socher2013recursive", "mohankumar2020towards"} <= set(cited)
    assert "jayaram2021human" not in cited
