import numpy as np
import pytest

from workloads.attributions import METHODS, method_named
from workloads.attributions.explanations import explain
from workloads.datasets.files.table import unlabelled
from workloads.errors import InputError
from workloads.models.base import predict
from workloads.text.examples import Example
from workloads.text.highlights import levels, shaded


def test_shading_follows_the_papers_rule():
    # 16 tokens, so the limit is the second score, 0.5, and the margin 0.05.
    scores = np.array([1, 0.5, 0.46, 0.44, *[0.1] * 12])
    assert levels(scores).tolist() == [1, 0.5, 0.5, *[0] * 13]
    assert levels(np.array([1.0, *[0] * 15])).tolist() == [1, *[0] * 15]


def test_a_word_takes_its_highest_token_and_their_sum_and_the_unread_rest_is_marked():
    starts, ends = [0, 2, 7, *[10] * 13], [2, 7, 10, *[11] * 13]
    scores = np.array([0.5, 2.5, 1, *[0] * 13])
    example = Example("1", "unhappy me, and so", "pro")
    assert shaded(example, starts, ends, scores, len(scores)) == [
        ("unhappy", "", 1, 0, 0.75, False, True),
        ("me", " ", 0.5, 8, 0.25, False, True),
        (",", "", 0, 10, 0, False, True),
        ("and", " ", 0, 12, 0, False, False),
        ("so", " ", 0, 16, 0, False, False),
    ]


@pytest.mark.parametrize("name", METHODS)
def test_every_method_explains_the_models_own_prediction(any_model, sample, name):
    if reason := METHODS[name]().why_not_applicable(any_model):
        pytest.skip(reason)
    examples = sample.test.take(range(2))
    method = method_named(name).model_copy(
        update={"steps": 2, "lime_samples": 20, "shapley_orders": 2}
    )
    found = [each.document() for each in explain(any_model, examples, method, sample.train)]
    expected = predict(any_model, any_model.tokenise(examples))
    for each, probabilities in zip(found, expected, strict=True):
        assert list(each["probabilities"].values()) == pytest.approx(probabilities, abs=1e-6)
        assert each["predicted"] == sample.labels[probabilities.argmax()]
        assert sum(word["score"] for word in each["words"]) == pytest.approx(1)
        assert all(each["text"][w["start"] : w["end"]] == w["text"] for w in each["words"])


def test_a_topic_is_needed_or_ignored_as_in_training(model, make_spec, single):
    method, both = method_named("maw"), unlabelled([("Zoos", "zoos"), ("Zoos", None)])
    with pytest.raises(InputError, match="needs one"):
        explain(model, both.take([1]), method)
    with_topic, without = explain(make_spec().model.build(single), both, method)
    assert with_topic.probabilities == pytest.approx(without.probabilities)


def test_a_text_that_the_tokenizer_drops_is_still_answered(any_model):
    (found,) = explain(any_model, unlabelled([("\u200b", "zoos")]), method_named("gi"))
    assert sum(found.document()["probabilities"].values()) == pytest.approx(1)


def test_a_character_that_the_tokenizer_drops_is_no_truncation(model):
    (found,) = explain(model, unlabelled([("zoos are good ❤️\u200b", "zoos")]), method_named("maw"))
    assert not found.truncated
