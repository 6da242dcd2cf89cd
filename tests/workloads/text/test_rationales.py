import math

import numpy as np
import pytest
import torch

from workloads.text.examples import Example, Span, Split
from workloads.text.rationales import Targets


def rows_of(model, *examples):
    return model.tokenise(Split.of(Example(str(i), *fields) for i, fields in enumerate(examples)))


def test_omega_by_hand(model):
    # [CLS] the homework , 7 [SEP] zoos [SEP]; the larger of two overlapping scores wins.
    spans = (Span(0, 6, 1.0), Span(4, 13, 3.0))
    rows = rows_of(model, ("The homework, 7", "pro", "zoos", spans), ("the", "con", "zoos"))
    targets = Targets.of(rows)
    np.testing.assert_allclose(targets.by_row[0].oracle, np.array([0, 1, 3, 3, 0, 0, 0, 0]) / 7)
    assert targets.by_row[0].gamma.tolist() == [0, 1, 1, 0, 0, 0, 0, 0]

    attribution = torch.tensor([1.0] * 5 + [9, 4, 2, 1, 1, 9, 9, 9], requires_grad=True)
    omega = targets.omega(rows.batch(np.array([1, 0]), model.device), attribution)
    assert omega.tolist() == pytest.approx([0, ((4 / 8 - 1 / 7) ** 2 + (2 / 8 - 3 / 7) ** 2) / 2])
    omega.sum().backward()
    assert attribution.grad.nonzero().flatten().tolist() == [6, 7, 8, 9]


def test_the_oracle_is_normalised_after_cutting_and_a_lost_one_is_reported(make_spec, sample):
    model = make_spec({"model.max_text_tokens": 2}).model.build(sample)
    text = "the homework zoos"
    rows = rows_of(
        model,
        (text, "pro", "zoos", (Span(4, 17),)),
        (text, "pro", "zoos", (Span(13, 17),)),
        (text, "pro", "zoos", ()),
    )
    targets = Targets.of(rows)
    assert targets.by_row[0].oracle.tolist() == [0, 0, 1, 0, 0, 0]
    assert (list(targets.by_row), targets.lost) == ([0], ["1", "2"])


def test_tfidf_takes_a_topics_texts_as_one_document(model):
    rows = rows_of(
        model,
        ("the zoos 7", "pro", "a", (Span(0, 3),)),
        ("zoos", "con", "a"),
        ("the homework", "con", "b"),
    )
    rare = math.log(3 / 2) + 1  # the smoothed idf of a word in one of two documents; else 1
    tfidf = np.array([1, 2 * rare, rare])
    gamma = Targets.of(rows, weights="tfidf").by_row[0].gamma[1:4]
    np.testing.assert_allclose(gamma / gamma[0], [1, 2 * rare, 0])
    as_oracle = Targets.of(rows, oracle="tfidf").by_row
    assert list(as_oracle) == [0]
    np.testing.assert_allclose(as_oracle[0].oracle[1:4], tfidf / tfidf.sum())
