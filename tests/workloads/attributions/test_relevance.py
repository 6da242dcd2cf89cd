import numpy as np
import pytest
import torch
from torch import nn

from tests.support.encoders import (
    ANSWERS,
    ARCHITECTURES,
    DECODERS,
    PROMPT,
    save_tiny_classifier,
    save_tiny_decoder,
    save_tiny_encoder,
)
from workloads.attributions.relevance import AttnLrp, Held, Lrp, applied
from workloads.models.transformer.packing import AttentionOptions

PACKED = ["bert", "distilbert", "roberta", "modernbert", "llama", "qwen3", "gemma2", "gpt2"]


@pytest.fixture
def build(tmp_path, sample, make_spec):
    def make(architecture, kind="transformer"):
        changes = {"model.encoder": str(tmp_path), "model.kind": kind}
        if kind == "classifier":
            segments = {"type_vocab_size": 2} if architecture == "roberta" else {}
            save_tiny_classifier(tmp_path, sample, architecture, **segments)
        elif architecture in DECODERS:
            save_tiny_decoder(tmp_path, sample, architecture)
            changes |= {"model.prompt": PROMPT, "model.answers": ANSWERS}
        else:
            save_tiny_encoder(tmp_path, sample, architecture, **ARCHITECTURES[architecture])
        torch.manual_seed(0)
        model = make_spec(changes).model.build(sample).eval()
        return model, model.tokenise(sample.dev).batch(np.arange(3), model.device)

    return make


@pytest.mark.parametrize("kind", ["transformer", "classifier"])
@pytest.mark.parametrize("architecture", PACKED)
def test_with_no_biases_lrp_sums_to_the_logit(architecture, kind, build):
    model, batch = build(architecture, kind)
    assert Lrp().why_not_applicable(model) is None
    with torch.no_grad():
        for name, weights in model.named_parameters():
            if any(each in name for each in ("bias", "position_emb", "token_type", "wpe")):
                weights.zero_()
        logits = model(batch).logits
    total = batch.sum_by_example(Lrp().signed_scores(model, batch))
    torch.testing.assert_close(total, logits.max(1).values, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("method", [Lrp(), AttnLrp()], ids=["lrp", "attnlrp"])
@pytest.mark.parametrize("architecture", ["bert", "llama"])
def test_the_rules_change_no_logit_and_leave_no_trace(architecture, method, build):
    model, batch = build(architecture)

    def plain():
        embeddings = model.embed(batch).detach().requires_grad_()
        logits = model(batch, embeddings=embeddings).logits
        return logits, torch.autograd.grad(logits.sum(), embeddings)[0]

    before = plain()
    with applied(model, method.rules, Held()):
        logits, gradient = plain()
    torch.testing.assert_close(logits, before[0], atol=1e-5, rtol=1e-4)
    assert not torch.allclose(gradient, before[1], rtol=0.1)
    assert all(map(torch.equal, plain(), before))
    alone = method.signed_scores(model, batch.take(np.array([0])))
    torch.testing.assert_close(alone, method.signed_scores(model, batch)[: len(alone)])


def test_attnlrp_gives_each_factor_of_a_product_half(build):
    model, _ = build("bert")
    q, k, v = (torch.randn(5, 1, 4, requires_grad=True) for _ in range(3))
    with applied(model, AttnLrp.rules, Held()):
        output = model.packing([5]).attend(q, k, v, AttentionOptions(0.5, 0, None, False, None))
    upstream = torch.randn_like(output)
    inputs = zip((q, k, v), torch.autograd.grad(output, (q, k, v), upstream), strict=True)
    of_q, of_k, of_v = ((each * gradient).sum() for each, gradient in inputs)
    scores = q[:, 0] @ k[:, 0].T / 2
    weights = scores.softmax(1)
    of_weights = weights * (upstream[:, 0] @ v[:, 0].T) / 2
    of_scores = scores * (of_weights - weights * of_weights.sum(1, keepdim=True))
    torch.testing.assert_close(of_v, (output * upstream).sum() / 2)
    torch.testing.assert_close((of_q, of_k), (of_scores.sum() / 2,) * 2)


@pytest.mark.parametrize("method", [Lrp(), AttnLrp()], ids=["lrp", "attnlrp"])
@pytest.mark.parametrize("architecture", ["bert", "modernbert", "gpt2"])
def test_a_priors_gradient_is_that_of_finite_differences(architecture, method, build):
    model, batch = build(architecture)
    weights = list(model.double().parameters())
    aims = torch.randn(len(batch.owners), dtype=torch.double)
    loss = method.signed(model, batch, batch.labels) @ aims
    gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
    direction = [torch.randn_like(each) for each in weights]

    @torch.no_grad()
    def after(step):
        for each, way in zip(weights, direction, strict=True):
            each += step * way
        return method.signed(model, batch, batch.labels) @ aims

    numeric = (after(1e-5) - after(-2e-5)) / 2e-5
    exact = sum((each * way).sum() for each, way in zip(gradients, direction, strict=True))
    assert float(exact) == pytest.approx(float(numeric), rel=2e-3)


def test_a_layer_with_no_rule_is_refused(build, make_lstm):
    model, _ = build("bert")
    model.encoder.transformer.encoder.layer[0].intermediate.intermediate_act_fn = nn.Mish()
    assert "a layer for which there is no rule" in Lrp().why_not_applicable(model)
    assert "transformers alone" in AttnLrp().why_not_applicable(make_lstm())
