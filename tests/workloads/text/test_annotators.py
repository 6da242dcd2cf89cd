from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from workloads.analyses.context import Context
from workloads.analyses.plausibility import Plausibility
from workloads.text.annotators import Agreement, merged, with_annotations
from workloads.text.examples import Dataset, Example, Span, Split

TEXT = "aa bb cc dd"
PEOPLE = [(Span(0, 5),), (Span(3, 8),), (Span(3, 5),)]  # aa bb; bb cc; bb


def test_the_three_merges():
    assert merged(PEOPLE, "union") == (Span(0, 8),)
    assert merged(PEOPLE, "majority") == (Span(3, 5),)
    assert merged(PEOPLE, "mean") == (Span(0, 3, 1 / 3), Span(3, 5, 1), Span(5, 8, 1 / 3))
    assert merged([(Span(0, 2),), (Span(3, 5),)], "majority") == ()  # half is no majority
    graded = [(Span(0, 2, 1), Span(3, 5, 4)), (Span(3, 5, 0.1),)]
    assert merged(graded) == (Span(0, 2, 0.125), Span(3, 5, 1))


@pytest.mark.parametrize("seed", range(20))
def test_the_mean_counts_each_person_once_at_each_character(seed):
    rng = np.random.default_rng(seed)
    people = [
        tuple(Span(a, a + b) for a, b in rng.integers(1, 12, (rng.integers(1, 4), 2)).tolist())
        for _ in range(rng.integers(1, 6))
    ]
    marks, found = np.zeros((len(people), 24)), np.zeros(24)
    for own, spans in zip(marks, people, strict=True):
        for start, end, _ in spans:
            own[start:end] = 1
    for start, end, score in merged(people):
        found[start:end] += score
    np.testing.assert_allclose(found, marks.mean(0))


@pytest.mark.parametrize(
    ("merge", "others", "f1"),
    [
        ("mean", [[0, 1, 1, 0], [1, 1, 0, 0], [1, 1, 1, 0]], [1 / 2, 1 / 2, 1 / 2]),
        ("majority", [[0, 1, 0, 0]] * 3, [2 / 3, 2 / 3, 1]),
    ],
)
def test_each_person_is_scored_against_the_others(make_lstm, merge, others, f1):
    example = with_annotations(Example("1", TEXT, "pro", "x"), PEOPLE, merge)
    own = [[1, 1, 0, 0], [0, 1, 1, 0], [0, 1, 0, 0]]
    expected = np.mean(list(map(average_precision_score, others, own))), np.mean(f1)
    assert Agreement.of([example])[2:] == pytest.approx(expected)

    alone, model = Example("2", TEXT, "pro", "x", PEOPLE[0]), make_lstm()
    dataset = Dataset.for_testing(model.labels, Split.of([example, alone]))
    metrics = Plausibility().run(Context(model, dataset)).metrics
    found = (metrics[f"plausibility.{name}.people"] for name in ("average_precision", "token_f1"))
    assert tuple(found) == pytest.approx(expected)
    assert metrics["plausibility.token_f1.people.undefined"] == 1


def test_the_order_of_people_plays_no_part_and_one_person_agrees_with_nobody():
    example = Example("1", TEXT, "pro")
    found = [Agreement.of([with_annotations(example, each)]) for each in permutations(PEOPLE)]
    assert np.ptp(found, axis=0) == pytest.approx(0)
    assert Agreement.of([with_annotations(example, [PEOPLE[0], ()])]) is None
