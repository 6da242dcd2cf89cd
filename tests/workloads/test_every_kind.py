"""Each penalty, method and analysis works on each kind of model, or says beforehand why not."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.encoders import ANSWERS, PROMPT, save_tiny_classifier, save_tiny_decoder
from workloads.analyses import ANALYSES
from workloads.analyses.context import Context
from workloads.analyses.scores import Scores
from workloads.attributions import METHODS
from workloads.errors import InputError
from workloads.models import MODEL_KINDS
from workloads.penalties import PENALTIES
from workloads.penalties.prior import trainable_methods
from workloads.text.batching import Part
from workloads.training.spec import TrialSpec

CPU = torch.device("cpu")
PROMPTED = {"model.prompt": PROMPT, "model.answers": ANSWERS}
CLASSIFIER = {"model.kind": "classifier", "train.epochs": 1}
IN_WINDOWS = {"model.long_texts": "windows", "model.max_text_tokens": 12}
KINDS = {
    "encoder": ("encoder", {}),
    "encoder in windows": ("encoder", {"model.pooling": "first"} | IN_WINDOWS),
    "prompt in windows": ("decoder", PROMPTED | IN_WINDOWS),
    "encoder with LoRA": ("encoder", {"lora.rank": 2}),
    "bert-joint": ("encoder", {"model.kind": "bert-joint"}),
    "tga-net": ("encoder", {"model.kind": "tga-net", "model.clusters": 2}),
    "classifier": ("classifier", CLASSIFIER),
    "classifier with LoRA": ("classifier", CLASSIFIER | {"lora.rank": 2}),
    "decoder's classifier": ("decoder's classifier", CLASSIFIER),
    "decoder": ("decoder", {}),
    "padded decoder": ("padded decoder", {}),
    "prompt": ("decoder", PROMPTED),
    "prompt with LoRA": ("decoder", PROMPTED | {"lora.rank": 2}),
    "lstm": (None, {"model.kind": "lstm", "model.vectors": None, "model.hidden_size": 8}),
}
DECODERS = [name for name, (folder, _) in KINDS.items() if "decoder" in (folder or "")]
FROZEN = ["bert-joint", "tga-net"]
PENALTY_SETTINGS = {
    "diversity": {"diversity.weight": 1},
    **{name: {"prior.lambda": 1, "prior.attribution": name} for name in trainable_methods()},
}
FEW = {"steps": 2, "lime_samples": 8, "shuffles": 2, "epochs": 1, "units": 4}
FEW |= {"shapley_orders": 2, "max_words": 3, "least_accuracy": 0}
LRP = {"lrp", "attnlrp"}


@pytest.fixture(scope="module")
def small(sample):
    def some(split):
        return split.take(split.annotated[:4])

    train, test = some(sample.train), some(sample.test)
    return replace(sample, train=train, dev=train, test=test, planted=test)


@pytest.fixture(scope="module")
def folders(tmp_path_factory, sample, encoder):
    root = tmp_path_factory.mktemp("kinds")
    return {
        "encoder": encoder,
        "classifier": save_tiny_classifier(root / "a", sample),
        "decoder's classifier": save_tiny_classifier(root / "b", sample, "gpt2"),
        "decoder": save_tiny_decoder(root / "c", sample, chat=True),
        "padded decoder": save_tiny_decoder(root / "d", sample, "gpt_neo"),
    }


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def config(kind, folders):
    folder, settings = KINDS[kind]
    return (
        {"data.name": "sample"}
        | settings
        | ({"model.encoder": str(folders[folder])} if folder else {})
    )


@pytest.fixture
def built(config, small):
    torch.manual_seed(0)
    model = TrialSpec.from_config(config).model.build(small)
    return model, model.fit(model.tokenise(small.train))


def inapplicable_methods(kind):
    rollout = {"rollout"} if kind in DECODERS else set()
    return rollout | (LRP if kind in ("lstm", "tga-net", "padded decoder") else set())


def test_the_matrix_has_every_kind_and_penalty():
    assert {each.get("model.kind", "transformer") for _, each in KINDS.values()} == set(MODEL_KINDS)
    assert {key.split(".")[0] for each in PENALTY_SETTINGS.values() for key in each} == {*PENALTIES}


def test_penalties_reach_the_weights(kind, config, built, small):
    (model, rows), refused = built, set()
    for name, settings in PENALTY_SETTINGS.items():
        variant = {"model.variant": "diversity"} if (kind, name) == ("lstm", "diversity") else {}
        spec = TrialSpec.from_config(config | settings | variant)
        try:
            spec.check(small)
            (penalty,) = (each.build(model, rows) for each in spec.active_penalties.values())
        except InputError:
            refused.add(name)
            continue
        batch = rows.batch(np.arange(len(rows)), CPU)
        output = model.train()(batch, attention_for=penalty.attention_for(batch))
        model.zero_grad()
        penalty.compute(batch, output, penalty.prepare(batch)).backward()
        gradients = torch.cat([w.grad.flatten() for w in model.parameters() if w.grad is not None])
        assert gradients.isfinite().all(), name
        assert gradients.any(), name
    frozen = {"maw", "pooled", "rollout", "diversity"} if kind in FROZEN else set()
    assert refused == frozen | inapplicable_methods(kind)


def test_methods_score_every_text(kind, built, small):
    model, rows, refused = built[0], built[0].tokenise(small.test), set()
    for name, method_type in METHODS.items():
        method = method_type(**{k: v for k, v in FEW.items() if k in method_type.model_fields})
        if method.why_not_applicable(model):
            refused.add(name)
            continue
        scores = Context(model, small).attributions(method, rows)
        assert (scores >= 0).all(), name
        assert all(each.any() for each in rows.of_passages(scores)), name
    assert refused == inapplicable_methods(kind)


def test_analyses_give_their_headlines(kind, built, small):
    (model, _), refused = built, set()
    for analysis_type in (Scores, *ANALYSES.values()):
        analysis = analysis_type(
            **{k: v for k, v in FEW.items() if k in analysis_type.model_fields}
        )
        if analysis.why_not_applicable(model.settings, small):
            refused.add(analysis.name)
            continue
        analysis.check(model)
        found = analysis.run(Context(model, small))
        headlines = [found.metrics[name] for name in found.headline if name in found.metrics]
        assert headlines, analysis.name
        assert np.isfinite(headlines).all(), analysis.name
    assert refused == ({"bias"} if kind == "lstm" else {"bias", "erasure", "permutation"})


def test_logits_alone_are_those_of_a_whole_pass(built):
    model, rows = built
    batch = rows.batch(np.arange(len(rows)), CPU)
    shorter = model.eval().without(batch, (batch.parts == Part.TEXT) & (batch.positions % 2 == 0))
    for each in (batch, batch, shorter):  # the first call learns what the others may skip
        torch.testing.assert_close(model.logits(each), model(each).logits.detach())
