from dataclasses import replace

import numpy as np
import pytest
import torch
from captum import attr
from transformers import AutoModel

from tests.support.known_model import known_data, known_model
from workloads.attributions import METHODS
from workloads.attributions.paths import ExpectedGradients, IntegratedGradients
from workloads.text.batching import Part
from workloads.text.examples import Example, Split

CLOSE = {"rtol": 2e-3, "atol": 2e-5}


def quick(name, **settings):
    fields = METHODS[name].model_fields
    given = {"steps": 4, "lime_samples": 30} | settings
    return METHODS[name](**{key: value for key, value in given.items() if key in fields})


def each_alone(model, sample, method):
    """Our scores in a batch of three; beside each, its logits as Captum wants them."""
    rows = model.tokenise(sample.dev)
    batch = rows.batch(np.arange(3), model.device)
    for row, ours in enumerate(method(model, batch).split(batch.lengths)):
        alone = rows.batch(np.array([row]), model.device)

        def logits(embeddings, alone=alone):
            return torch.cat([model(alone, embeddings=each).logits for each in embeddings])

        embeddings = model.embed(alone).detach()[None].requires_grad_()
        yield ours, logits, embeddings, int(logits(embeddings).argmax())


def scorer(name, sample):
    return lambda model, batch: quick(name).prepared(model, sample.train).scores(model, batch)


def test_gi_is_the_norm_of_captums_input_times_gradient_over_classes(any_model, sample):
    for ours, logits, inputs, _ in each_alone(any_model, sample, scorer("gi", sample)):
        by_class = torch.cat([attr.InputXGradient(logits).attribute(inputs, c) for c in range(3)])
        torch.testing.assert_close(ours, by_class.square().sum((0, 2)).sqrt(), **CLOSE)


def test_gradient_and_saliency_are_captums(any_model, sample):
    for ours, logits, inputs, target in each_alone(any_model, sample, scorer("gradient", sample)):
        theirs = attr.InputXGradient(logits).attribute(inputs, target)[0].sum(1).abs()
        torch.testing.assert_close(ours, theirs, **CLOSE)
    for ours, logits, inputs, target in each_alone(any_model, sample, scorer("saliency", sample)):
        theirs = attr.Saliency(logits).attribute(inputs, target)[0].norm(dim=1)
        torch.testing.assert_close(ours, theirs, **CLOSE)


def test_integrated_gradients_are_captums_and_complete(any_model, sample):
    signed = torch.no_grad(IntegratedGradients().signed)
    for ours, logits, inputs, target in each_alone(any_model, sample, signed):
        theirs = attr.IntegratedGradients(logits).attribute(inputs, target=target, n_steps=50)
        torch.testing.assert_close(ours, theirs[0].sum(1).float(), **CLOSE)
        gap = (logits(inputs) - logits(0 * inputs))[0, target]
        assert ours.sum().item() == pytest.approx(gap.item(), abs=2e-3)


def test_expected_gradients_add_up_to_the_gap_from_the_training_data(make_lstm):
    model = make_lstm()
    donor, example = (
        Split.of([Example("", text, "pro", "zoos")]) for text in ("a is", "the of it")
    )
    batch, baseline = (
        model.tokenise(split).batch(np.arange(1), model.device)
        for split in (example, Split.of([Example("", "a is a", "pro", "zoos")]))
    )
    target = model(batch).logits.argmax()
    gap = (model(batch).logits - model(baseline).logits)[0, target].item()
    scores = torch.no_grad(ExpectedGradients(steps=300).prepared(model, donor).signed)(model, batch)
    assert scores.sum().item() == pytest.approx(gap, rel=0.15)
    assert scores[-1] == 0, "the topics are the same"


def test_occlusion_is_captums_feature_ablation(any_model, sample):
    batch = any_model.tokenise(sample.dev).batch(np.arange(1), any_model.device)

    def probabilities(ids):
        return any_model(replace(batch, token_ids=ids[0])).logits.softmax(1)

    target = int(probabilities(batch.token_ids[None]).argmax())
    theirs = attr.FeatureAblation(probabilities).attribute(
        batch.token_ids[None], any_model.mask_id, target
    )
    expected = theirs[0].abs() * (batch.parts != Part.SPECIAL)
    torch.testing.assert_close(scorer("occlusion", sample)(any_model, batch), expected, **CLOSE)


def test_rollout_is_the_product_of_the_eager_models_layers(model, sample, encoder):
    batch = model.tokenise(sample.dev).batch(np.arange(3), model.device)
    eager = AutoModel.from_pretrained(encoder, attn_implementation="eager").eval()
    for row, ours in enumerate(scorer("rollout", sample)(model, batch).split(batch.lengths)):
        alone = batch.take(np.array([row]))
        output = eager(alone.token_ids[None], None, alone.segments[None], output_attentions=True)
        product = identity = torch.eye(len(ours))
        for layer in output.attentions:
            product = (layer[0].mean(0) + identity) / 2 @ product
        means = [
            product[alone.pooled & (alone.parts == p)].mean(0) for p in (Part.TEXT, Part.TOPIC)
        ]
        torch.testing.assert_close(ours, sum(means) / 2, **CLOSE)


@torch.no_grad()
def test_holding_attention_leaves_only_the_path_through_the_states(any_model, sample):
    """In the known model a word's second dimension reaches the output by attention alone."""
    model, data = known_model(focus=1.0), known_data()
    batch = model.tokenise(data.test).batch(np.arange(1), model.device)
    free, held = (
        quick("gradient", hold_attention=hold).gradient(model, batch, model.embed(batch))[0]
        for hold in (False, True)
    )
    assert (held[0], held[1]) == (pytest.approx(free[0].item()), 0)
    assert free[1] > 0
    batch = any_model.tokenise(sample.dev).batch(np.arange(2), any_model.device)
    scores = [quick("gi", hold_attention=h).scores(any_model, batch) for h in (False, True)]
    assert not torch.allclose(*scores)


# The word saturates its cell, so the bare slope there is small. Captum checks saliency instead.
@pytest.mark.parametrize(
    "name", sorted(METHODS.keys() - {"random", "uniform", "saliency", "lrp", "attnlrp"})
)
def test_every_method_finds_the_word_that_the_known_model_reads(name):
    model, data = known_model(focus=6.0), known_data()
    batch = model.tokenise(data.test).batch(np.arange(10), model.device)
    blank = Split.of([Example("", "the", "no")])
    scores = quick(name, steps=20, lime_samples=200).prepared(model, blank).scores(model, batch)
    assert scores.view(10, 10).argmax(1).tolist() == list(range(10))


@pytest.mark.parametrize("name", METHODS)
def test_scores_do_not_depend_on_the_batch(any_model, sample, name, monkeypatch):
    if reason := METHODS[name]().why_not_applicable(any_model):
        pytest.skip(reason)
    rows = any_model.tokenise(sample.dev)

    def scores_of(indices):
        batch = rows.batch(np.array(indices), any_model.device)
        return scorer(name, sample)(any_model, batch).split(batch.lengths)

    together = scores_of([7, 2, 30])
    monkeypatch.setitem(any_model.token_budget, "cpu", 200)
    for index, scores in zip([7, 2, 30], together, strict=True):
        torch.testing.assert_close(scores, scores_of([index])[0], **CLOSE)
        assert (scores >= 0).all()


def test_random_scores_follow_the_seed_and_differ_between_examples(model, sample):
    batch = model.tokenise(sample.dev).batch(np.array([0]), model.device)
    other = replace(batch, token_ids=batch.token_ids.flip(0))
    first, reseeded, elsewhere = (
        quick("random", seed=seed).scores(model, each)
        for each, seed in ((batch, 0), (batch, 1), (other, 0))
    )
    assert not torch.equal(first, reseeded)
    assert not torch.equal(first, elsewhere)
