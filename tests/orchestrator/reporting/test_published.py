import math

import pytest

from orchestrator.keys import canonical
from orchestrator.reporting import published
from orchestrator.reporting.published.papers import Case, papers
from orchestrator.reporting.report import plain
from orchestrator.sweeps import load_sweep
from tests.support.made_up import ROWS, MadeUp
from workloads.training.spec import trial_keys


def tables(made):
    return {table.name: table for table in published.tables(made.summary, made.reader)}


def texts(table):
    return [[entry.text for entry in row] for row in table.rows]


def test_every_row_has_a_figure_for_each_column_and_known_cases():
    numbers = [[table.number for table in paper.tables] for paper in papers()]
    assert numbers == [[2, 3, 4, 8, 9, 10, 11, 12], [1, 2, 3, 5, 6, 7, 8, 9]]
    for paper in papers():
        for table in paper.tables:
            for row in table.rows:
                assert paper.case(row.split(", ")).where
                for figures in table.figures(row).values():
                    assert len([float(each) for each in figures]) <= len(paper.sources)


@pytest.mark.parametrize(
    ("sweep", "paper", "numbers", "rows"),
    [("lambda", 0, [8, 10], 19), ("lstm", 1, [1], 30), ("constrained-attention", 1, [5, 7], 39)],
)
def test_the_shipped_sweeps_have_the_papers_settings(sweep, paper, numbers, rows):
    paper, covered = papers()[paper], 0
    configs = [canonical(spec.to_config()) for spec in load_sweep(sweep).specs]
    for row in (row for table in paper.tables if table.number in numbers for row in table.rows):
        case = paper.case(row.split(", "))
        wanted = case.settings | {k: v for k, v in case.where.items() if v != "positive"}
        wanted = {key: value for key, value in wanted.items() if key in trial_keys()}
        own = (c for c in configs if case.covers(c))
        covered += any(all(c.get(k, 0) in (v, "auto") for k, v in wanted.items()) for c in own)
    assert covered == rows


def test_a_covered_cell_has_both_figures_and_flags_what_differs(tmp_path):
    def results(config):
        loss = {"rationale_loss.maw": 4e-4, "rationale_loss.examples": 30}
        return {"test": 0.7 + config["seed"] / 10, "rationale_loss.zero_shot.maw": 4e-4} | loss

    fixed = {"data.name": "vast", "data.fraction": 0.25, "train.epochs": 3}
    found = tables(MadeUp(tmp_path, {"prior.lambda": [0, 7, 32768]}, results, fixed=fixed))
    base, prior = found["jayaram table 3"].rows
    assert [e.text for e in base][:4] == ["25%, base", "All, average", "0.673", "3"]
    assert [e.text for e in base][4:] == ["0.800 ± 0.100", "+0.127"]
    notes = found["jayaram table 3"].notes
    assert "train.epochs is 3, not 20" in notes[""]
    assert "size.train is 300, not 3,801" in notes[""]
    assert (base[4].marks, notes[prior[4].marks]) == ("", "prior.lambda is 32768, not 49152.")
    assert "ours: prior.lambda is 32768, not 49152." in plain.csv(found["jayaram table 3"])

    whole, zero_shot, *_ = found["jayaram table 8"].rows
    assert zero_shot[4].fields["mean"] == pytest.approx(math.sqrt(1638.4 * 4e-4))
    assert whole[4].fields["mean"] == pytest.approx(math.sqrt(1638.4 * 4e-4 * 30 / ROWS))
    assert [row[0] for row in texts(found["jayaram table 10"])] == ["25%, λ = 0", "25%, λ = 32768"]
    assert found["jayaram table 11"].rows[0][4].fields[""] == pytest.approx(1000, rel=0.01)
    assert not any(name.startswith("bouwman") for name in found)


def test_claims_get_verdicts_by_test(tmp_path):
    by_variant = {
        "vanilla": {"test": 0.99, "conicity": 0.7, "permutation.tvd": 0.2},
        "diversity": {"test": 0.99, "conicity": 0.2, "permutation.tvd": 0.2},
        "orthogonal": {"test": 0.7, "conicity": 0.3, "permutation.tvd": 0.2},
    }
    fixed = {"data.name": "sst", "model.kind": "lstm"}
    grid = {"model.variant": list(by_variant)}
    found = tables(MadeUp(tmp_path, grid, lambda c: by_variant[c["model.variant"]], fixed=fixed))
    assert [row[-1] for row in texts(found["bouwman table 4"])] == [
        "Supported in 1 of 2; contradicted in 1 of 2",
        "Supported in 2 of 2",
        "Not tested",
        "Not shown in 2 of 2",
        *["Not tested"] * 6,
    ]
    accuracy = ["SST, Vanilla", "Accuracy", "81.79", "80.3", "3", "99.0 ± 0.0", "+18.7"]
    assert texts(found["bouwman table 1"])[0] == accuracy
    assert ["SST", "Positive in test (%)", "50", "50", "0"] in texts(found["bouwman table 9"])


def test_a_trial_that_has_not_learnt_is_no_difference_in_the_setting(tmp_path, monkeypatch):
    def results(config):
        return {"dev": 0.5 if config["model.variant"] == "diversity" else 0.8}

    monkeypatch.setattr(Case, "differences", lambda *_: [])
    fixed, grid = {"data.name": "sst", "model.kind": "lstm"}, ["vanilla", "diversity"]
    found = tables(MadeUp(tmp_path, {"model.variant": grid}, results, seeds=[0], fixed=fixed))
    assert "have not learnt" in found["bouwman table 4 tests"].notes["a"]
    assert not found["bouwman table 4"].notes


def test_other_data_covers_nothing(tmp_path):
    grid = {"model.variant": ["vanilla", "diversity"]}
    assert not tables(MadeUp(tmp_path, grid, lambda _: {"test": 0.8}, fixed={"model.kind": "lstm"}))
