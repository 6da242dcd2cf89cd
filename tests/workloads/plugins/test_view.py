"""A view against transformers' own padded pass, and plug-ins against the built-in components."""

import numpy as np
import pytest
import torch
from transformers import AutoModel

from tests.support.encoders import save_tiny_encoder
from tests.support.plugins import load
from workloads.attributions import method_named
from workloads.errors import InputError
from workloads.hardware.devices import CPU
from workloads.plugins.view import Setup, View
from workloads.text.examples import Split
from workloads.training.loop import Trainer


def view_of(model, examples, **setup):
    rows = model.tokenise(examples)
    return View(Setup(model, **setup), rows.batch(np.arange(len(rows)), CPU))


@pytest.mark.parametrize("architecture", ["bert", "mpnet"])
def test_its_tensors_are_those_of_a_padded_pass(tmp_path, make_spec, sample, architecture):
    folder = save_tiny_encoder(tmp_path / "e", sample, architecture)
    model = make_spec({"model.encoder": str(folder)}).model.build(sample).eval()
    view = view_of(model, sample.test.sample(5, 0))
    reference = AutoModel.from_pretrained(folder, attn_implementation="eager")
    inputs = {"token_type_ids": view.pad(view._batch.segments)} if architecture == "bert" else {}
    ids = view.token_ids.where(view.present, 1 if architecture == "mpnet" else 0)
    expected = reference(ids, attention_mask=view.present, output_attentions=True, **inputs)

    real = view.present[..., None]
    assert not view.present.all()
    torch.testing.assert_close(view.states, expected.last_hidden_state * real, atol=1e-4, rtol=0)
    for layer in range(view.layers):
        maps = expected.attentions[layer] * real[:, None]
        torch.testing.assert_close(view.attention(layer), maps, atol=1e-5, rtol=0)
    received = (torch.stack(expected.attentions).mean((0, 2)) * real).sum(1) * view.mask
    shares = received / received.sum(1, keepdim=True)
    torch.testing.assert_close(view.attribution("maw"), shares, atol=1e-5, rtol=0)


@pytest.mark.parametrize("method", ["maw", "gi", "rollout", "occlusion", "random"])
def test_any_method_sums_to_one_over_the_text(any_model, sample, method):
    view = view_of(any_model, sample.test.sample(3, 0))
    shares = view.attribution(method)
    assert not shares[~view.mask].any()
    assert shares.sum(1).tolist() == pytest.approx([1, 1, 1], abs=1e-5)


def test_removing_a_word_is_running_the_shorter_text(any_model, sample):
    example = next(iter(sample.test))._replace(text="people should not be there", rationale=None)
    whole = view_of(any_model, Split.of([example]))
    shorter = view_of(any_model, Split.of([example._replace(text="people should be there")]))
    removed = whole.run(keep=torch.tensor([[token != "not" for token in whole.tokens[0]]]))

    assert removed.mask.sum() == whole.mask.sum() - 1
    torch.testing.assert_close(removed.logits, shorter.logits)
    torch.testing.assert_close(removed.states[removed.present], shorter.states[shorter.present])
    if whole.layers:
        kept, count = removed.present[0], int(shorter.present.sum())
        maps = removed.attention(0)[0]
        torch.testing.assert_close(
            maps[:, kept][..., kept], shorter.attention(0)[0, :, :count, :count]
        )
        assert not maps[:, ~kept].any()


def test_changed_embeddings_reach_the_logits_and_the_gradient_methods(any_model, sample):
    view = view_of(any_model, sample.test.sample(3, 0))
    halved = view.run(embeddings=view.embeddings / 2)
    batch = view._batch
    expected = any_model(batch, embeddings=any_model.embed(batch) / 2).logits
    torch.testing.assert_close(halved.logits, expected)

    (gradient,) = torch.autograd.grad(halved.logits.amax(1).sum(), halved.embeddings)
    norms = gradient.norm(dim=2) * view.mask
    torch.testing.assert_close(halved.attribution("saliency"), norms / norms.sum(1, keepdim=True))
    with pytest.raises(InputError, match="cannot explain changed embeddings"):
        halved.attribution("lime")


def test_a_gradient_method_written_by_hand_is_the_built_in_one(tmp_path, any_model, sample):
    load(
        tmp_path,
        """
        @xstance.attribution
        def mine(view):
            (gradient,) = torch.autograd.grad(view.logits.amax(1).sum(), view.embeddings)
            return gradient.norm(dim=2)
        """,
    )
    batch = view_of(any_model, sample.test.sample(4, 0))._batch
    mine, built_in = (method_named(name).scores(any_model, batch) for name in ("mine", "saliency"))
    torch.testing.assert_close(mine, built_in)


AS_PLUGINS = """
import torch.nn.functional as F

@xstance.penalty
def cone(view):
    mask = view.mask[..., None]
    means = (view.states * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True)
    cosines = F.cosine_similarity(view.states, means, dim=2).abs()
    return (cosines * view.mask).sum(1) / view.mask.sum(1)

@xstance.penalty
def divergence(view, *, method: str = "maw"):
    shares = view.attribution(method).clamp(min=1e-12)
    return (torch.xlogy(view.rationale, view.rationale) - view.rationale * shares.log()).sum(1)

@xstance.attribution
def attended(view):
    return view.attribution("maw")
"""
KL = {"prior.lambda": 1.0, "prior.loss": "kl"}


@pytest.mark.parametrize("kind", ["transformer", "lstm"])
@pytest.mark.parametrize(
    ("plugin", "built_in"),
    [
        ({"cone.weight": 0.5}, {"diversity.weight": 0.5, "model.variant": "diversity"}),
        ({"divergence.weight": 1.0}, KL),
        ({"divergence.weight": 1.0, "divergence.method": "gi"}, KL | {"prior.attribution": "gi"}),
    ],
    ids=["diversity", "attention prior", "gradient prior"],
)
def test_a_penalty_as_a_plugin_trains_to_the_built_ins_figures(
    tmp_path, make_spec, make_lstm_spec, sample, kind, plugin, built_in
):
    load(tmp_path, AS_PLUGINS)
    few = type(sample)(sample.labels, sample.train.sample(48, 0), sample.dev, sample.test)

    def figures(settings):
        settings = {k: v for k, v in settings.items() if kind == "lstm" or k != "model.variant"}
        make = make_lstm_spec if kind == "lstm" else make_spec
        trainer = Trainer(make(settings | {"train.epochs": 2, "train.batch_size": 16}), few, CPU)
        return [list(epoch.metrics.values()) for epoch in trainer.epochs()]

    ours, theirs, without = figures(plugin), figures(built_in), figures({})
    np.testing.assert_allclose(ours, theirs, rtol=2e-3)
    assert ours[-1][1] != pytest.approx(without[-1][1], rel=1e-5)  # the cross-entropy


def test_a_prior_trains_on_a_users_method(tmp_path, make_lstm_spec, sample):
    load(tmp_path, AS_PLUGINS)

    def losses(method):
        spec = make_lstm_spec(KL | {"prior.attribution": method, "train.epochs": 2})
        return [epoch.metrics["train.prior"] for epoch in Trainer(spec, sample, CPU).epochs()]

    assert losses("attended") == pytest.approx(losses("maw"), rel=1e-3)


def test_a_penalty_compares_its_passes_without_dropout(tmp_path, make_spec, sample):
    text = """
        @xstance.penalty
        def gap(view):
            return (view.run(keep=view.mask).logits - view.logits).square().sum(1)
        """
    load(tmp_path, text)
    trainer = Trainer(make_spec({"gap.weight": 1, "train.epochs": 1}), sample, CPU)
    assert next(trainer.epochs()).metrics["train.gap"] == pytest.approx(0, abs=1e-10)
