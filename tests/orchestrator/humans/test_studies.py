import json
from collections import Counter

import pyarrow.parquet as pq
import pytest
from scipy import stats

from orchestrator.comparison.ratings import Results
from orchestrator.humans import rating_page
from orchestrator.humans.ratings import receive
from orchestrator.reporting.ratings import tables
from orchestrator.workspace import Workspace, studies
from orchestrator.workspace.studies import Item, Ratings, Study
from orchestrator.workspace.trained import Trained
from workloads.attributions import method_named
from workloads.errors import InputError
from workloads.humans.questions import FORMS

ID = "0123456789ab"


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace.open(tmp_path / "runs")
    workspace.create()
    return workspace


@pytest.fixture
def rate(workspace, tmp_path):
    """Save a study of the given items, and return a function that imports a rater's file."""

    def begin(kind, items):
        names = ("base", "prior")
        study = Study(
            id=ID, kind=kind, method="maw", keys=names, names=names, data=None, items=items
        )
        studies.save(workspace, study)

        def send(rater, question, answers, raters=None, /, **changes):
            given = {n: {question: answer} for n, answer in enumerate(answers, 1) if answer}
            file = {"format": 1, "study": ID, "rater": rater, "saved": "2026-01-01T00:00:00Z"}
            (tmp_path / "r.json").write_text(json.dumps(file | {"answers": given} | changes))
            (rated,), warnings = receive(workspace, [tmp_path / "r.json"], raters)
            return Results.of(rated).metrics(), " ".join(warnings)

        return send

    return begin


def test_quality_ratings_become_means_a_difference_and_correlations(rate):
    roots = [0.3, 0.2, 0.4, 0.1, 0.15, 0.05]
    items = [
        Item(example="abc"[n % 3], trials=[n // 3], omega={"gi": r**2}) for n, r in enumerate(roots)
    ]
    send = rate("quality", items)
    alone, warnings = send("a", "congruity", [1, 2, 1, 5, 3, 4])
    assert "answers 6 of 18 questions" in warnings
    assert "ratings.congruity.alpha" not in alone
    found, _ = send("b", "congruity", [1, 4, None, 5, 4, 4])
    base, prior = [0, 1, 0], [2, 1.25, 1.5]
    test = stats.ttest_rel(prior, base)
    expected = {
        "trial_1": 1 / 3,
        "trial_2": 4.75 / 3,
        "difference": 1.25,
        "difference.low": test.confidence_interval().low,
        "difference.p": test.pvalue,
        "r.gi": stats.pearsonr(roots, base + prior).statistic,
        # The values 1 to 5 come 2, 1, 1, 4 and 2 times; 2 and 4 are 3.5 apart, 3 and 4 are 2.5.
        "alpha": 1 - 9 * 2 * (3.5**2 + 2.5**2) / 1530,
    }
    assert {name: found[f"ratings.congruity.{name}"] for name in expected} == pytest.approx(
        expected
    )
    assert "ratings.sufficiency.trial_1" not in found


def test_half_rated_means_are_over_the_examples_that_a_rater_rated_under_both(rate):
    send = rate("quality", [Item(example=each, trials=[n]) for n in (0, 1) for each in "abcd"])

    def figures(*answers):
        found, names = send(*answers)[0], ("trial_1", "trial_2", "difference", "pairs", "items")
        return [found.get(f"ratings.congruity.{name}") for name in names]

    lenient = [5, 5, 5, 5, None, None, None, None]
    assert figures("lenient", "congruity", lenient) == [None, None, None, 0, 4]
    half = [1, 2, 5, None, 2, 3, None, 1]
    assert figures("half", "congruity", half) == [0.25, 0.75, 0.5, 2, 7]


ANSWERS = [1, 2, 2, 1, 2, 1]
OTHERS = [2, 2, 1, 1, 1, 1]


@pytest.fixture
def send(rate):
    """Import a file of ratings, and return the number of raters and their α."""
    begun = rate("errors", [Item(example=each, trials=[0]) for each in "abcdef"])

    def send(rater, answers, raters=None, **changes):
        found, _ = begun(rater, "amount", answers, raters, **changes)
        return found["ratings.raters"], found.get("ratings.amount.alpha")

    return send


def test_one_session_is_one_rater_whatever_its_name(send):
    send("Ann", ANSWERS[:2], session="1")
    assert send("Ann Lee", ANSWERS, session="1") == (1, None)
    assert send("Bo", ANSWERS, session="2") == (2, 1)


@pytest.mark.parametrize(("decision", "raters"), [("same", 1), ("different", 2)])
@pytest.mark.parametrize(
    ("first", "rater", "answers", "session"),
    [(None, "Bo", ANSWERS, None), ("1", "Bo", OTHERS, "1"), ("1", "ann", OTHERS, "2")],
    ids=["copied", "taken over", "namesakes"],
)
def test_the_user_decides_what_could_be_one_rater_or_two(
    send, workspace, first, rater, answers, session, decision, raters
):
    send("Ann", ANSWERS, session=first)
    with pytest.raises(InputError, match=r"r\.json .*--raters same .* --raters different"):
        send(rater, answers, session=session)
    assert len(studies.read(workspace, ID).files) == 1
    assert send(rater, answers, decision, session=session)[0] == raters
    assert send(rater, answers, None if session else decision, session=session)[0] == raters


def test_stored_copies_count_once_until_the_user_says_otherwise(send, workspace):
    send("Ann", ANSWERS)
    (stored,) = studies.read(workspace, ID).files
    studies.add(workspace, Ratings(**dict(stored) | {"rater": "Bo"}))
    results = Results.of(studies.read(workspace, ID))
    assert (len(results.raters), results.outcomes["amount"].alpha) == (1, None)
    assert "Ann and Bo count as one rater" in next(tables(results)).notes[""]
    assert send("Bo", ANSWERS, "different") == (2, 1)


def test_a_preference_is_for_the_model_and_not_the_side(rate):
    orders = [(0, 1), (1, 0), (0, 1), (1, 0)]
    send = rate("preference", [Item(example=str(n), trials=each) for n, each in enumerate(orders)])
    found, _ = send("a", "preference", [3, 1, 2, 3])
    assert [found[f"ratings.preference.trial_{n}"] for n in (1, 2)] == [1.5 / 4, 2.5 / 4]


def test_a_unanimous_preference_has_a_difference_and_no_test(rate):
    send = rate("preference", [Item(example=each, trials=(0, 1)) for each in "abcd"])
    found, _ = send("a", "preference", [3, 3, 3, 3])
    assert found["ratings.preference.difference"] == 1
    assert "ratings.preference.difference.p" not in found


def test_a_raters_later_answers_count_whichever_file_comes_first(rate):
    send = rate("errors", [Item(example=each, trials=[0]) for each in "abcd"])
    send("Rater One", "amount", [2, 2, None, None], saved="2026-01-02T00:00:00Z")
    found, warnings = send(" rater  one", "amount", [1, 1, 2, 1])
    assert (found["ratings.raters"], found["ratings.amount.trial_1"]) == (1, 0.75)
    assert "has another file too" in warnings


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"study": "ba9876543210"}, f"from another study, ba9876543210; .* has {ID}"),
        ({"study": "../sweeps"}, "not a whole file of ratings.*'study'"),
        ({"rater": " "}, "not a whole file of ratings.*'rater'"),
        ({"answers": {}}, "has no answers"),
        ({"answers": {2: {"amount": 1}}}, "no item 2"),
        ({"answers": {1: {"amount": 3}}}, "item 1: 'amount' has no answer 3"),
        ({"answers": {1: {"congruity": 1}}}, "item 1: 'congruity' has no answer 1"),
    ],
)
def test_a_wrong_file_is_refused_and_not_kept(rate, workspace, changes, error):
    send = rate("errors", [Item(example="a", trials=[0])])
    with pytest.raises(InputError, match=rf"r\.json.*{error}"):
        send("a", "amount", [1], **changes)
    assert not studies.read(workspace, ID).files


@pytest.fixture(scope="module")
def draw(swept, pair):
    models = [Trained.find(each["key"], str(swept.folder / "runs")) for each in pair]
    return lambda kind, seed=0: rating_page.draw(models, kind, method_named("maw"), 10, seed)


def saved(swept, trial, name):
    (path,) = (swept.folder / trial["path"]).rglob(name)
    return pq.read_table(path).to_pylist()


@pytest.mark.parametrize("kind", FORMS)
def test_items_are_right_or_wrong_as_the_kind_asks_shuffled_and_blind(swept, pair, draw, kind):
    study, shown, _ = draw(kind)
    right = [
        {
            r["id"]: r["label"] == r["predicted"]
            for r in saved(swept, trial, "predictions.parquet")
            if r["split"] == "test"
        }
        for trial in pair
    ]
    assert {right[t][item.example] for item in study.items for t in item.trials} == {
        kind != "errors"
    }
    firsts = [item.trials[0] for item in study.items]
    assert Counter(firsts) == dict.fromkeys((0, 1), 5 if kind == "preference" else 10)
    assert draw(kind).study == study != draw(kind, seed=1).study
    source = rating_page.render(study.id, FORMS[kind], shown)
    assert not [
        word for each in pair for word in (each["key"][:8], "lambda", "seed=") if word in source
    ]


def test_omega_matches_the_rationale_loss_analysis(swept):
    """Use a trial that calls few examples neutral, since those have no rationale."""
    trial = min(swept.trials, key=lambda each: each["metrics"]["test.f1.neutral"])
    model = Trained.find(trial["key"], str(swept.folder / "runs"))
    items = rating_page.draw([model], "quality", method_named("maw"), 10, 0).study.items
    assert len(items) == 10
    rows = saved(swept, trial, "rationale_loss.parquet")
    for item in items:
        omegas = {r["method"]: r["omega"] for r in rows if r["id"] == item.example}
        assert item.omega == pytest.approx({name: omegas[name] for name in ("maw", "gi")}, rel=1e-3)
