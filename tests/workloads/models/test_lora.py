import copy

import numpy as np
import pytest
import torch
import transformers
from peft import PeftModel
from safetensors.torch import load_file

from tests.support.encoders import (
    ANSWERS,
    PROMPT,
    save_tiny_classifier,
    save_tiny_decoder,
    save_tiny_encoder,
)
from workloads.attributions import GradientTimesInput
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.hardware.devices import CPU
from workloads.models import load_classifier, save_classifier
from workloads.models.transformer import loading
from workloads.models.transformer.exporting import add_to_export
from workloads.models.transformer.lora import store_in_bfloat16
from workloads.training.dry_run import dry_run
from workloads.training.loop import Trainer

PROMPTED = {"model.prompt": PROMPT, "model.answers": ANSWERS}
LORA = {"lora.rank": 4, "train.epochs": 1, "train.learning_rate": 1e-2}
KINDS = {
    "encoder": (save_tiny_encoder, "bert", {}, "AutoModel"),
    "classifier": (
        *(save_tiny_classifier, "distilbert", {"model.kind": "classifier"}),
        "AutoModelForSequenceClassification",
    ),
    "linear head": (save_tiny_decoder, "llama", {}, "AutoModelForSequenceClassification"),
    "prompt": (save_tiny_decoder, "llama", PROMPTED, "AutoModelForCausalLM"),
    "gpt2": (save_tiny_decoder, "gpt2", PROMPTED, "AutoModelForCausalLM"),
}


@pytest.fixture
def spec_of(tmp_path, sample, make_spec):
    def make(kind, **changes):
        save, architecture, settings, _ = KINDS[kind]
        if not (folder := tmp_path / "base").exists():
            save(folder, sample, architecture)
        return make_spec({"model.encoder": str(folder), **settings, **LORA, **changes})

    return make


def first_batch(model, sample, size=4):
    return model.tokenise(sample.dev).batch(np.arange(size), CPU)


@pytest.mark.parametrize("kind", KINDS)
def test_the_adapter_alone_is_learnt_and_stored_and_peft_loads_it(kind, spec_of, sample, tmp_path):
    spec = spec_of(kind, **{"prior.lambda": 100})
    trainer = Trainer(spec, sample, CPU)
    model, plain = trainer.model, Trainer(spec_of(kind, **{"lora.rank": 0}), sample, CPU).model
    batch = first_batch(model, sample)
    torch.testing.assert_close(model.eval()(batch).logits, plain.eval()(batch).logits)

    before = {name: weights.clone() for name, weights in model.named_parameters()}
    list(trainer.epochs())
    trainer.state.save(tmp_path / "checkpoint")
    save_classifier(trainer.kept_model(), saved := tmp_path / "saved")
    changed = {name for name, w in model.named_parameters() if not torch.equal(w, before[name])}
    assert changed == load_file(saved / "weights.safetensors").keys()
    assert all(".lora_" in name or name.startswith("head.") for name in changed)
    checkpointed = load_file(tmp_path / "checkpoint")
    assert {key.removeprefix("model/") for key in checkpointed if "model/" in key} == changed

    start = spec.model.pretrained(sample, DataStore())
    add_to_export(load_classifier(saved, base=lambda: start), saved)
    base = (tmp_path / "base").rename(tmp_path / "moved")
    ours = model(one := first_batch(model, sample, 1))
    torch.testing.assert_close(load_classifier(saved)(one).logits, ours.logits)
    assert str(tmp_path) not in (saved / "adapter_config.json").read_text()

    auto = getattr(transformers, KINDS[kind][3])
    classes = {"num_labels": 3} if kind == "linear head" else {}
    by_peft = PeftModel.from_pretrained(auto.from_pretrained(base, **classes), saved)
    inputs = {"token_type_ids": one.segments[None]} if kind == "encoder" else {}
    for theirs in (auto.from_pretrained(saved, **classes), by_peft):
        output = theirs.eval()(input_ids=one.token_ids[None], **inputs)
        if kind == "encoder":
            torch.testing.assert_close(output[0][0], ours.states, atol=1e-4, rtol=1e-4)
        else:
            logits = (
                output.logits[:, -1, model.assets.answers] if model.assets.answers else output[0]
            )
            logits = logits[:, [1, 2, 0]] if kind == "classifier" else logits
            torch.testing.assert_close(logits, ours.logits, atol=1e-4, rtol=1e-4)


def test_a_base_that_has_changed_is_refused(spec_of, sample, tmp_path):
    spec = spec_of("encoder")
    start = spec.model.pretrained(sample, DataStore())
    save_classifier(spec.model.build(sample), tmp_path / "saved")
    save_tiny_encoder(tmp_path / "base", sample, seed=1)
    for base in (lambda: start, None):
        with pytest.raises(InputError, match="here is not what"):
            load_classifier(tmp_path / "saved", base=base)


def test_only_settings_with_an_effect_are_in_the_key(spec_of, sample):
    def identity(**changes):
        return spec_of("prompt", **changes).model.identity(sample)

    assert "lora" not in identity(**{"lora.rank": 0, "lora.alpha": 3})
    assert "lora" not in identity(**{"train.epochs": 0})
    assert identity() == identity(**{"lora.alpha": 8}) != identity(**{"lora.alpha": 4})
    spellings = "q_proj, v_proj", ["v_proj", "q_proj"]
    first, second = (identity(**{"lora.modules": each}) for each in spellings)
    assert first == second != identity()


def test_layers_are_chosen_by_name_and_a_wrong_name_is_refused(spec_of, sample):
    model = spec_of("prompt", **{"lora.modules": "q_proj,1.self_attn.k_proj"}).model.build(sample)
    assert sum(each.requires_grad for each in model.parameters()) == 2 * 3
    with pytest.raises(InputError, match=r"lora\.modules: unknown layer 'v_prj'; .* 'v_proj'"):
        spec_of("prompt", **{"lora.modules": "q_proj,v_prj"}).model.build(sample)


@pytest.mark.parametrize("kind", ["encoder", "prompt", "gpt2"])
def test_frozen_weights_in_bfloat16_compute_in_float32_to_the_second_derivative(
    kind, spec_of, sample
):
    rounded = spec_of(kind).model.build(sample).eval()
    for name, weights in rounded.named_parameters():
        weights.data = (weights + 0.1 * ("lora_B" in name)).bfloat16().float()
    halved = copy.deepcopy(rounded)
    store_in_bfloat16(halved.encoder)
    frozen = [w for w in halved.encoder.parameters() if w.ndim == 2 and not w.requires_grad]
    assert {weights.dtype for weights in frozen} == {torch.bfloat16}
    results, batch = [], first_batch(rounded, sample)
    for model in (rounded, halved):
        scores = GradientTimesInput().attribute(model, batch)
        scores.square().sum().backward()
        results.append([scores, *(w.grad for w in model.parameters() if w.grad is not None)])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-2)
    with torch.autocast("cpu", torch.bfloat16):
        assert halved(batch).logits.isfinite().all()


def test_activations_are_recomputed_when_small_pieces_do_not_fit(spec_of, sample):
    def gradients(fits):
        trainer = Trainer(spec_of("prompt", **{"prior.lambda": 100}), sample, CPU)
        model, objective = trainer.model.train(), trainer.objective

        def step():
            if not fits(model):
                raise torch.OutOfMemoryError
            objective.backward(objective.pieces(sample.train.annotated[:6]))

        calls = []
        model.encoder.transformer.layers[0].mlp.register_forward_pre_hook(
            lambda *_: calls.append(1)
        )
        model.within_memory(step)
        return [w.grad for w in model.parameters() if w.requires_grad], len(calls), model.fallbacks

    plain, passes, _ = gradients(lambda _: True)
    found, more, said = gradients(lambda model: model.recomputes)
    torch.testing.assert_close(found, plain, atol=1e-5, rtol=1e-3)
    assert more == 2 * passes
    assert "recomputes its activations" in said[-1]


def test_planning_reads_no_weights_of_a_large_model(tmp_path, sample, make_spec, monkeypatch):
    folder = save_tiny_decoder(tmp_path, sample, hidden_size=256, intermediate_size=1024)
    spec = make_spec({"model.encoder": str(folder), **PROMPTED, **LORA})
    start = spec.model.pretrained(sample, DataStore())
    real = dry_run([spec], spec.model.build_for_planning(sample, start), sample)
    monkeypatch.setattr(loading, "LARGE_BYTES", 0)
    assert spec.model.build(sample).encoder.width == 256
    monkeypatch.setattr(loading.Loader, "pretrained", None)
    small = spec.model.build_for_planning(sample, start)
    assert (small.encoder.width, small.depth) == (32, 2)
    guessed = dry_run([spec], small, sample)
    for name in ("weight_bytes", "learnt_bytes", "saved_bytes"):
        assert getattr(guessed, name) == getattr(real, name)
    assert guessed.activation_bytes == pytest.approx(real.activation_bytes, rel=0.6)
