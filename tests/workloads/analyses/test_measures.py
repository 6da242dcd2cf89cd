"""Each analysis's own mathematics, against something independent."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import jensenshannon
from scipy.stats import pearsonr
from sklearn.metrics import average_precision_score, f1_score
from sklearn.metrics.pairwise import cosine_similarity
from transformers import AutoModel

from tests.support.known_model import known_data, known_model
from workloads.analyses import ANALYSES
from workloads.analyses.agreement import jensen_shannon, pearson
from workloads.analyses.context import Context
from workloads.analyses.erasure import share_to_flip
from workloads.analyses.part_of_speech import TAGS, tags_at
from workloads.benchmarks.analyses import batched, one_at_a_time
from workloads.models.base import Pooling
from workloads.text.annotators import average_precision, iou_f1, token_f1
from workloads.text.batching import Part
from workloads.text.examples import Example, Split


def on_the_known_model(name, focus=30, **settings):
    return ANALYSES[name](**settings).run(Context(known_model(focus), known_data())).metrics


def marks(text):
    return np.array([mark == "x" for mark in text])


@pytest.mark.parametrize("seed", range(20))
def test_against_scipy_and_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(0, 4, (2, 12)).astype(float)  # with zeros and ties
    gold, chosen = rng.permuted(np.arange(12) < rng.integers(1, 12, (2, 1)), axis=1)
    assert pearson(first, second) == pytest.approx(pearsonr(first, second).statistic)
    assert jensen_shannon(first, second) == pytest.approx(jensenshannon(first, second) ** 2)
    assert average_precision(gold, first) == pytest.approx(average_precision_score(gold, first))
    assert token_f1(gold, chosen) == pytest.approx(f1_score(gold, chosen))


@pytest.mark.parametrize(
    ("gold", "chosen", "expected"),
    [
        ("xx..xxxx", "x...x...", 0.5),  # overlaps of ½ and ¼
        ("xxxx....", ".xxx.x.x", 0.5),  # precision ⅓, recall 1
        ("xx......", "..xx....", 0),
        ("x", "x", 1),
    ],
)
def test_iou_f1_by_hand(gold, chosen, expected):
    assert iou_f1(marks(gold), marks(chosen)) == pytest.approx(expected)


def test_plausibility_and_rationale_loss_beside_chance():
    metrics = on_the_known_model("plausibility") | on_the_known_model("rationale-loss")
    for measure in ("average_precision", "token_f1", "iou_f1"):
        assert metrics[f"plausibility.{measure}.maw"] == 1
        assert metrics[f"plausibility.{measure}.random"] < 0.5
    assert metrics["plausibility.average_precision.uniform"] == pytest.approx(0.1)
    assert metrics["rationale_loss.maw"] == pytest.approx(0, abs=1e-9)
    assert metrics["rationale_loss.uniform"] == pytest.approx((0.9**2 + 9 * 0.1**2) / 10)


def test_erasure_and_permutation_by_hand():
    metrics = on_the_known_model("erasure") | on_the_known_model("permutation")
    assert metrics["erasure.class_yes.attention"] == pytest.approx(0.1)
    assert metrics["erasure.class_no.attention"] == 1, "with nothing left it still says no"
    assert metrics["erasure.class_yes.random"] > 0.2
    # Nine shuffles in ten put the attention on an empty state.
    yes = 1 / (1 + np.exp([0.1 - 6 * np.tanh(np.tanh(2)), 0.1]))
    assert metrics["permutation.tvd.class_yes"] == pytest.approx(yes[0] - yes[1], abs=1e-4)
    assert metrics["permutation.max_attention"] == pytest.approx(1)
    unfocused = on_the_known_model("permutation", focus=0)
    assert unfocused["permutation.tvd"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("paired", [False, True])
def test_erasure_and_permutation_equal_the_loops(make_lstm, sample, single, paired):
    dataset = sample if paired else single
    model = make_lstm(dataset, variant="orthogonal")
    model.output.document.weight.data *= 20  # so that the states outweigh the biases
    context, rows = Context(model, dataset), model.tokenise(dataset.dev.take(range(20)))
    ours = batched(context, rows)
    assert (ours[:2] < 1).mean() > 0.3
    np.testing.assert_allclose(ours, one_at_a_time(context, rows), atol=1e-5)
    np.testing.assert_allclose(ours, one_at_a_time(context, rows, stacked=True), atol=1e-5)


def test_erasing_the_only_attended_state_leaves_the_others_alike():
    logits = torch.tensor([[[0.0, 3], [0, 3], [5, 0], [0, 1]]])
    attention = torch.tensor([[0.0, 0, 0, 1]])
    pooling = Pooling(np.arange(1), attention, logits, decide=lambda mixtures: mixtures)
    # The last state goes, and 3 + 3 still beats 5. Then the first goes, and it does not.
    assert share_to_flip(pooling, attention).item() == 2 / 4


def test_attention_agrees_with_faithful_methods_and_not_with_chance():
    metrics = on_the_known_model("agreement", lime_samples=100)
    for method in ("gradient", "ig", "lime"):
        assert metrics[f"agreement.pearson.{method}"] > 0.95
        assert metrics[f"agreement.js.{method}"] < 0.2 < metrics["agreement.js.random"]


def test_conicity_of_each_layer_of_the_eager_model(model, sample, encoder):
    dataset = replace(sample, test=sample.test.take([0]))
    metrics = ANALYSES["conicity"]().run(Context(model, dataset)).metrics
    batch = model.tokenise(dataset.test).batch(np.arange(1), model.device)
    eager = AutoModel.from_pretrained(encoder).eval()
    output = eager(batch.token_ids[None], None, batch.segments[None], output_hidden_states=True)
    for number, layer in enumerate(output.hidden_states):
        h = layer[0, batch.parts == Part.TEXT].detach().numpy()
        cosines = h @ h.mean(0) / np.linalg.norm(h, axis=1) / np.linalg.norm(h.mean(0))
        assert metrics[f"conicity.layer_{number}"] == pytest.approx(abs(cosines).mean(), rel=1e-4)
    assert metrics["conicity"] == metrics["conicity.layer_2"]
    assert metrics["conicity.signed"] == pytest.approx(cosines.mean(), rel=1e-4)
    draws = np.random.default_rng(1).standard_normal((500, *h.shape))
    chance = np.mean([abs(cosine_similarity(v, v.mean(0, keepdims=True))).mean() for v in draws])
    assert metrics["conicity.random"] == pytest.approx(chance, rel=0.15)


def test_conicity_takes_the_absolute_value():
    model, split = known_model(), Split.of([Example("", "good good bad", "yes")])
    model.embedding.weight.data[:, 1] = 0  # the states are now u, u and −u
    metrics = ANALYSES["conicity"]().run(Context(model, replace(known_data(), test=split))).metrics
    assert (metrics["conicity"], metrics["conicity.signed"]) == pytest.approx((1, 1 / 3))


def test_parts_of_speech():
    text = "She didn’t like the dull films, § 3"
    starts = [0, 4, 7, 16, 20, 22, 25, 30, 32, 34]  # 22 is inside a word, as a subword would be
    expected = "PRON VERB ADV DET ADJ ADJ NOUN PUNCT PUNCT NUM"
    assert " ".join(TAGS[tag] for tag in tags_at(text, np.array(starts))) == expected
    as_in_sst = tags_at("Terrible is n t", np.array([0, 12, 14]))
    assert [TAGS[tag] for tag in as_in_sst] == ["ADJ", "ADV", "ADV"]
    metrics = on_the_known_model("part-of-speech")
    shares = [metrics[f"part_of_speech.{each}.ADJ"] for each in ("attention", "tokens")]
    assert shares == pytest.approx([1, 0.1])


def test_the_generator_learns_to_keep_the_word_that_matters():
    metrics = on_the_known_model("extracted-rationales", epochs=300, units=16)
    assert metrics["extracted_rationales.length"] < 0.2
    assert metrics["extracted_rationales.attention"] > 0.9
    assert metrics["extracted_rationales.accuracy"] > 0.9


def test_the_generator_never_masks_the_question(make_lstm, sample, monkeypatch):
    model, topics = make_lstm(), []
    embed = model.embed
    monkeypatch.setattr(
        model, "embed", lambda b: topics.append(b.token_ids[b.segments == 1]) or embed(b)
    )
    dataset = replace(sample, test=sample.train.take(range(9)))
    metrics = ANALYSES["extracted-rationales"](epochs=1).run(Context(model, dataset)).metrics
    assert metrics["extracted_rationales.length"] < 0.9
    assert (torch.cat(topics) != model.mask_id).all()
