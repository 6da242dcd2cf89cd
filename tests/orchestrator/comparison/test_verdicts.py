import subprocess
import sys
from dataclasses import replace

import pytest

import xstance as api
from orchestrator.comparison.design import Design, main_axis
from orchestrator.comparison.metrics import Metric
from orchestrator.reporting.answer import Answer
from orchestrator.reporting.rankings import Rankings
from orchestrator.workspace.records import SearchRecord
from tests.support.made_up import MadeUp
from workloads.errors import InputError

LOSS = "dev.rationale_loss.maw"
BY_LAMBDA = {
    0: {"dev": 0.8, "test": 0.8, LOSS: 4e-4, "auc_tp_like": 1, "conicity": 0.7},
    10: {"dev": 0.8, "test": 0.8, LOSS: 3e-4, "auc_tp_like": 1, "conicity": 0.2},
    100: {"dev": 0.79, "test": 0.95, LOSS: 2e-4, "auc_tp_like": 1, "conicity": 0.9},
    1000: {"dev": 0.6, "test": 0.6, LOSS: 1e-4, "auc_tp_like": 2, "conicity": 0.7},
}


def by_lambda(folder, change=lambda config, results: results, **options):
    def results(config):
        return change(config, BY_LAMBDA[config["prior.lambda"]])

    return MadeUp(folder, {"prior.lambda": list(BY_LAMBDA)}, results, **options)


def compare(made, **options):
    return api.compare("s", workspace=made.workspace.root.path, **options).to_pylist()


def answer(made):
    return Answer.of(made.summary, made.reader)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return by_lambda(tmp_path_factory.mktemp("made"))


def test_verdicts_know_which_way_is_better(made):
    found = {(each["metric"], each["candidate"]): each["verdict"] for each in compare(made)}
    assert found == {
        ("test.macro_f1", 10): "no clear difference",
        ("test.macro_f1", 100): "better",
        ("test.macro_f1", 1000): "worse",
        ("conicity", 10): "better",
        ("conicity", 100): "worse",
        ("conicity", 1000): "no clear difference",
    }


def test_a_comparison_has_its_figures_and_a_corrected_p(made):
    _, gain, _ = compare(made, by="prior.lambda", metrics="test.accuracy")
    assert (gain["baseline"], gain["seeds"], gain["seeds_planned"]) == (0, 3, 3)
    assert (gain["baseline_mean"], gain["difference"]) == pytest.approx((0.8, 0.15))
    assert 0.1 < gain["interval"][0] < 0.15 < gain["interval"][1] < 0.2


def test_only_the_candidates_of_its_own_cell_count_against_a_comparison(tmp_path):
    def p(folder, lambdas, data_sets):
        grid = {"data.name": data_sets, "prior.lambda": lambdas}
        made = MadeUp(tmp_path / folder, grid, lambda config: BY_LAMBDA[config["prior.lambda"]])
        return compare(made, metrics="test.accuracy")[0]["p"]

    alone = p("alone", [0, 100], ["sst"])
    assert 0 < alone == p("cells", [0, 100], ["sst", "imdb", "yelp"])
    assert p("candidates", [0, 100, 10], ["sst"]) == pytest.approx(2 * alone, rel=1e-3)


@pytest.mark.parametrize("baseline", [100, "100", "1e2"])
def test_another_baseline(made, baseline):
    found = compare(made, baseline=baseline, metrics="test.macro_f1")
    assert [(each["candidate"], each["verdict"]) for each in found] == [
        (value, "worse") for value in (0, 10, 1000)
    ]


def test_a_metric_of_the_whole_trial_is_tested_over_seeds(made):
    assert {each["p"] for each in compare(made, metrics="train.seconds")} == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "lambda"}, "'lambda' is not an axis of s. Its axes: prior.lambda"),
        ({"baseline": 7}, "Its values: 0, 10, 100, 1000"),
        ({"metrics": "test.macrof1"}, r"did you mean 'test.macro_f1'\? The sweep has: .*conicity"),
        ({"baseline": "false"}, "never is 'false'"),
        ({"metrics": "conicity", "better": "up"}, "'higher' or 'lower'"),
        ({"metrics": "zzz"}, "unknown metric 'zzz'. The sweep has: .*test.accuracy"),
        ({"metrics": "auc_tp_like"}, "say which with --better"),
    ],
)
def test_bad_options_are_refused(made, options, message):
    with pytest.raises(InputError, match=message):
        compare(made, **options)


def test_a_direction_can_be_given(made):
    assert compare(made, metrics="auc_tp_like", better="lower")[-1]["verdict"] == "worse"


def test_two_seeds_get_no_verdict_and_seeds_are_paired(tmp_path):
    def unfinished(config, results):
        return None if (config["prior.lambda"], config["seed"]) == (100, 1) else results

    _, gain, loss = compare(by_lambda(tmp_path, unfinished), metrics="test.accuracy")
    assert (gain["seeds"], gain["verdict"], gain["p"]) == (2, "too few seeds", None)
    assert gain["difference"] == pytest.approx(0.15)
    assert loss["verdict"] == "worse"


def test_other_axes_make_cells_and_other_test_sets_are_not_compared(tmp_path):
    def results(config):
        return {
            "test": 0.95 if (config["data.name"], config["prior.lambda"]) == ("sst", 1) else 0.8
        }

    made = MadeUp(tmp_path, {"prior.lambda": [0, 1], "data.name": ["sst", "imdb"]}, results)
    found = [(each["data.name"], each["verdict"]) for each in compare(made)]
    assert found == [("sst", "better"), ("imdb", "no clear difference")]
    with pytest.raises(InputError, match="different test sets"):
        compare(made, by="data.name")


def test_lambda_is_the_best_loss_among_those_whose_f1_holds(made):
    (choice,) = answer(made).choices
    assert choice.chosen.values == {"prior.lambda": 100}
    chosen, verdict = answer(made).in_brief()
    assert chosen.startswith("Chosen on dev: λ = 100, for the lowest held-out rationale loss")
    assert verdict.endswith("λ = 0 (no prior): better on Macro-F1 (test); worse on Conicity.")


def test_the_order_of_the_values_does_not_matter_to_the_choice(tmp_path):
    made = MadeUp(
        tmp_path, {"prior.lambda": [1000, 100, 10]}, lambda c: BY_LAMBDA[c["prior.lambda"]]
    )
    chosen, verdict = answer(made).in_brief()
    assert "λ = 100, for" in chosen
    assert "than with λ = 10. Its dev F1 differs by −0.010 [" in chosen
    assert verdict.startswith("λ = 100 against λ = 10: better")


def test_a_value_that_could_not_be_tested_is_not_chosen_over_one_that_was(tmp_path):
    def unfinished(config, results):
        return None if (config["prior.lambda"], config["seed"]) == (1000, 1) else results

    assert "so far: λ = 100," in next(answer(by_lambda(tmp_path, unfinished)).in_brief())


def test_the_choice_never_sees_the_test_set(tmp_path):
    def ruined(config, results):
        return results | {"test": 0.1 if config["prior.lambda"] == 100 else 1}

    assert answer(by_lambda(tmp_path, ruined)).choices[0].chosen.values == {"prior.lambda": 100}


def test_without_rationales_f1_chooses_and_says_so(tmp_path):
    made = by_lambda(
        tmp_path, lambda config, _: {"dev": 0.9 if config["prior.lambda"] == 10 else 0.8}
    )
    assert "λ = 10, on F1 alone" in next(answer(made).in_brief())


def test_with_one_seed_the_choice_says_that_f1_ruled_nothing_out(tmp_path):
    sentence = next(answer(by_lambda(tmp_path, seeds=[0])).in_brief())
    assert "λ = 1000" in sentence
    assert "None could be ruled out by its F1, as there are too few seeds" in sentence


def test_a_setting_at_chance_is_not_chosen_and_has_no_verdict_on_explanations(tmp_path):
    def at_chance(config, results):
        return results | {"dev": 0.5} if config["prior.lambda"] == 1000 else results

    assert compare(by_lambda(tmp_path, at_chance), metrics="conicity")[-1]["seeds"] == 0
    (choice,) = answer(by_lambda(tmp_path / "one", at_chance, seeds=[0])).choices
    assert choice.chosen.values == {"prior.lambda": 100}


def test_gold_is_tested_against_each_control_and_a_prior_by_another_method(tmp_path):
    def results(config):
        loss = {"gold": 1, "shuffled": 3, "uniform": 1}[config["prior.oracle"]]
        return {"rationale_loss.maw": loss, "rationale_loss.gi": 1}

    made = MadeUp(
        tmp_path, {"prior.oracle": ["gold", "shuffled", "uniform"], "prior.lambda": [1, 2]}, results
    )
    found = answer(made)
    tests = {
        (each["baseline"], each["candidate"], each["verdict"])
        for each in found.document()["controls"]
        if each["metric"] == "rationale_loss.maw"
    }
    assert tests == {("shuffled", "gold", "better"), ("uniform", "gold", "no clear difference")}
    assert "Gold oracle against Shuffled oracle (λ = 1): better on" in " ".join(found.in_brief())
    assert found.document()["notes"][-1].endswith("has changed is told by GI.")


def test_lambda_is_chosen_by_the_method_that_the_prior_trains(tmp_path):
    def results(config):
        return {
            LOSS: 1 + config["prior.lambda"],
            "dev.rationale_loss.gi": 9 - config["prior.lambda"],
        }

    made = MadeUp(tmp_path, {"prior.attribution": ["maw", "gi"], "prior.lambda": [0, 5]}, results)
    assert [each.chosen.values["prior.lambda"] for each in answer(made).choices] == [0, 5]


def test_priors_with_a_lambda_each_are_compared_but_not_on_other_tokens(tmp_path):
    def results(config):
        chance = 2 if config["prior.loss"] == "order" else 1
        return {"rationale_loss.maw": 1, "rationale_loss.uniform": chance}

    made = MadeUp(
        tmp_path, {"prior.loss": ["mse", "kl", "order"], "prior.lambda": [0, 1, 9]}, results
    )
    wanted = [("mse", 0), ("mse", 9), ("kl", 1), ("order", 1)]
    cells = tuple(cell for cell in made.run.cells if tuple(cell.values.values()) in wanted)
    summary = replace(made.summary, run=made.run.model_copy(update={"cells": cells}))
    found = Answer.of(
        summary, made.reader, "prior.loss", metrics=[Metric.of(made.run, "rationale_loss.maw")]
    )
    assert [(e.baseline, e.candidate) for e in found.comparisons] == [(cells[1], cells[2])]
    assert [cell for _, cell in found.comparisons.incomparable] == [cells[3]]


def test_the_points_of_a_search_are_compared_whole(tmp_path):
    made = MadeUp(tmp_path, {"prior.lambda": [0, 5], "train.epochs": [1, 2]}, lambda _: None)
    search = SearchRecord(cell={}, metric="", planned=1, draws=(), over=True, confirmed=())
    run = made.run.model_copy(update={"searches": (search,), "cells": made.run.cells[::3]})
    (group,) = Design.of(run, main_axis(run)).groups
    assert [group.own(cell) for cell in group.candidates] == [
        {"prior.lambda": 5, "train.epochs": 2}
    ]


def test_a_damaged_table_is_named(tmp_path):
    made = by_lambda(tmp_path, seeds=[0])
    file = next(tmp_path.glob("runs/trials/*/analyses/*/predictions.parquet"))
    file.write_bytes(b"x" * file.stat().st_size)
    with pytest.raises(InputError, match=r"predictions\.parquet is missing or damaged"):
        compare(made)


@pytest.mark.parametrize(
    ("name", "whole", "title"),
    [
        ("test.zero_shot.f1.pro", "test.f1.pro", "F1 (zero-shot, pro)"),
        ("test.f1.right", "test.f1.right", "F1 (test, right)"),
        ("conicity.wrong", "conicity", "Conicity (wrong)"),
        ("agreement.js.class_a_b.ig", "agreement.js.ig", "JS divergence (class_a_b, IG)"),
    ],
)
def test_metric_names_are_parsed(tmp_path, name, whole, title):
    metric = Metric.of(MadeUp(tmp_path, {}, lambda _: BY_LAMBDA[0]).run, name)
    assert (metric.whole, metric.title) == (whole, title)


def test_comparing_and_reporting_load_no_heavy_library():
    script = "import sys, xstance, orchestrator.reporting.report; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"torch", "transformers", "sklearn", "ray", "mlflow"}


def test_an_axis_of_numbers_and_words_is_a_column_of_text(tmp_path):
    made = MadeUp(tmp_path, {"prior.layers": ["last", 1, 2]}, lambda _: BY_LAMBDA[0])
    layers = api.results("s", workspace=made.workspace.root.path)["prior.layers"]
    assert set(layers.to_pylist()) == {"last", "1", "2"}
    found = compare(made, baseline=1, metrics="test.macro_f1")
    assert [each["candidate"] for each in found] == ["last", "2"]


QUESTION = {"by": "prior.lambda", "metric": "conicity", "margin": 0.05}


def test_a_question_has_a_margin_and_guards_and_the_rest_is_explored(tmp_path):
    made = by_lambda(tmp_path, question=QUESTION | {"guard": {"test.accuracy": 0.1}})
    found = {(e["metric"], e["candidate"]): (e["role"], e["verdict"]) for e in compare(made)}
    assert found["conicity", 10] == ("question", "better")
    assert found["conicity", 1000] == ("question", "equivalent")
    assert found["test.accuracy", 10] == found["test.accuracy", 100] == ("guard", "no worse")
    assert found["test.accuracy", 1000] == ("guard", "worse")
    assert found["test.macro_f1", 10] == ("explored", "no clear difference")
    _, question, verdict, explored = answer(made).in_brief()
    assert question.startswith(
        "Does prior.lambda change Conicity (or is it equivalent, within 0.05)"
    )
    assert verdict.startswith("λ = 100 against λ = 0 (no prior): worse on Conicity, +0.200 [+0.1")
    assert explored == "Explored: λ = 100 against λ = 0 (no prior): better on Macro-F1 (test)."
    assert {each["role"] for each in compare(made, baseline=10)} == {"explored"}


def test_seeds_fixed_beforehand_get_the_whole_error_rate_and_no_earlier_verdict(tmp_path):
    def gain(folder, **question):
        made = by_lambda(tmp_path / folder, question=QUESTION | question)
        return compare(made, metrics="dev.accuracy")[1]

    assert gain("free")["interval"][1] > gain("fixed", seeds=3)["interval"][1]
    assert gain("free")["interval"] == gain("late", seeds=3, in_advance=False)["interval"]
    early = gain("early", seeds=5)
    assert (early["verdict"], early["needs"]) == ("too few seeds", {"seeds": 2, "examples": None})


def test_an_undecided_comparison_says_what_would_settle_it(tmp_path):
    def results(config):
        lucky = [0, 1, -1][config["seed"] - bool(config["prior.lambda"])]
        return {"conicity": 0.5 + 0.05 * lucky - 0.1 * config["prior.lambda"]}

    made = MadeUp(tmp_path, {"prior.lambda": [0, 1]}, results, question=QUESTION)
    seeds = compare(made)[0]["needs"]["seeds"]
    assert 2 <= seeds <= 8
    cost = f"about {seeds} more seeds ({seeds * 80 / 60:.0f} min of trials here) should settle it"
    assert cost in answer(made).on_the_question()[1]


def test_methods_are_tested_against_one_another_and_against_chance(tmp_path):
    means = {"maw": 0.5, "gi": 0.3, "ig": 0.1, "random": 0.1}
    made = MadeUp(tmp_path, {}, lambda _: {f"comprehensiveness.{k}": v for k, v in means.items()})
    found = compare(made, by="method", metrics="comprehensiveness")
    assert {(each["candidate"], each["baseline"]): each["verdict"] for each in found} == {
        **{("maw", other): "better" for other in ("gi", "ig", "random")},
        **{("gi", other): "better" for other in ("ig", "random")},
        ("ig", "random"): "no clear difference",
    }
    against_gi = compare(made, by="method", baseline="gi")
    assert [each["verdict"] for each in against_gi] == ["better", "worse", "worse"]
    assert against_gi[0]["p"] == found[0]["p"]
    assert list(Rankings.asked_for(made.summary, made.reader, [], None).sentences()) == [
        "Comprehensiveness: MAW is the most faithful, clearly ahead of GI and IG; "
        "IG is not clearly above chance."
    ]
    with pytest.raises(InputError, match="unknown family of metrics 'auc'"):
        compare(made, by="method", metrics="auc")


def test_no_method_is_called_the_most_faithful_if_none_beats_chance(tmp_path):
    means = {"maw": 0.3, "gi": 0.1, "random": 0.5}
    made = MadeUp(tmp_path, {}, lambda _: {f"comprehensiveness.{k}": v for k, v in means.items()})
    assert list(Rankings.asked_for(made.summary, made.reader, [], None).sentences()) == [
        "Comprehensiveness: no method is clearly above chance; "
        "MAW scores best, clearly ahead of GI."
    ]


def test_a_model_that_only_loses_more_under_any_masking_is_not_more_faithful(tmp_path):
    def results(config):
        maw, chance = {0: (0.3, 0.1), 1: (0.5, 0.3), 2: (0.3, 0.02)}[config["prior.lambda"]]
        return {"comprehensiveness.maw": maw, "comprehensiveness.random": chance}

    made = MadeUp(tmp_path, {"prior.lambda": [0, 1, 2]}, results)
    weaker, better = compare(made, metrics="comprehensiveness.maw")
    assert (weaker["verdict"], better["verdict"]) == ("no clear difference", "better")
    assert (better["baseline_mean"], better["difference"]) == pytest.approx((0.2, 0.08))
    assert better["less"] == "comprehensiveness.random"
    assert "better on Comprehensiveness minus random's (MAW)" in " ".join(answer(made).sentences())


def test_a_question_about_a_search_compares_each_values_best_point(tmp_path):
    grid = {"model.dropout": [0.1, 0.2], "train.epochs": [1, 2]}
    question = {"by": "model.dropout", "metric": "test.macro_f1"}
    made = MadeUp(tmp_path, grid, lambda _: {"test": 0.8}, question=question)
    searches = tuple(
        SearchRecord(
            cell={"model.dropout": rate},
            **{"metric": "", "planned": 2, "draws": (), "over": True},
            confirmed=({"train.epochs": best}, {"train.epochs": 3 - best}),
        )
        for rate, best in ((0.1, 2), (0.2, 1))
    )
    (group,) = Design.of(made.run.model_copy(update={"searches": searches}), "model.dropout").groups
    assert [tuple(cell.values.values()) for cell in group.cells] == [(0.1, 2), (0.2, 1)]


def test_a_given_models_methods_are_ranked_even_if_it_fails_on_the_data(tmp_path):
    results = {"dev": 0.5, "sufficiency.maw": 0.1, "sufficiency.random": 0.4}
    made = MadeUp(tmp_path, {}, lambda _: results, seeds=[0])
    assert compare(made, by="method")[0]["verdict"] == "too few seeds"
    given = tuple(each.model_copy(update={"given": True}) for each in made.run.trials)
    made.workspace.record(made.run.model_copy(update={"trials": given}))
    (found,) = compare(made, by="method")
    assert (found["verdict"], found["not_learnt"]) == ("better", 1)
