import re

import pytest
from rich.console import Console

from orchestrator.cli.display.summaries import report
from tests.support.own_data import OwnSweep, cued_rows


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    rows = cued_rows({"pro": 40, "con": 40})
    return OwnSweep(tmp_path_factory.mktemp("own"), rows, analyses=["erasure"])


def shown(summary, width):
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        for each in report(summary):
            console.print(each)
    return capture.get()


def test_a_narrow_terminal_shows_every_figure_and_name_whole(sweep):
    summary = sweep.run("train.epochs=1", "seeds=[0,1]")
    wide, narrow = shown(summary, 200), shown(summary, 40)
    figure = r"\d\.\d+ ± \d\.\d+"
    assert len(re.findall(figure, wide)) >= 4
    assert re.findall(figure, narrow) == re.findall(figure, wide)
    assert wide.count("scores, mean ± SD") == 1 < narrow.count("scores, mean ± SD")
    assert "test.macro_f1 ↑" in narrow


def test_an_arrow_shows_the_better_way_except_for_a_control(sweep):
    text = shown(sweep.run("train.epochs=1", "seeds=[0,1]"), 200)
    assert re.search(r"\.attention ↓ +\.random *\n", text)


def test_one_seed_is_promised_no_sd(sweep):
    assert "±" not in shown(sweep.run("train.epochs=1", "seeds=[0]"), 200)
