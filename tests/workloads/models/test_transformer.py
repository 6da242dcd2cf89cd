import copy
import json

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer, dynamic_module_utils

from tests.support.encoders import ARCHITECTURES, padded_eager, save_tiny_encoder
from workloads.attributions import Gradient, MeanAttention, Rollout
from workloads.benchmarks.baselines import BERT_BASE, Baselines
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.hardware.devices import CPU
from workloads.models import cpu_kernels, load_classifier, save_classifier
from workloads.models.transformer.backbone import PaddedBackbone
from workloads.models.transformer.packing import Packing
from workloads.text.examples import Example, Split

ROUTES = ["one by one", "one by one, oneDNN", "padded, as on a GPU"]
PADDED = ["mpnet", "deberta-v2"]


@pytest.mark.parametrize(
    ("architecture", "route"),
    [(name, route) for name in ARCHITECTURES for route in ROUTES[: 1 if name in PADDED else 3]],
)
def test_logits_attention_and_gradients_equal_the_padded_eager_model(
    architecture, route, tmp_path, sample, make_spec, monkeypatch
):
    monkeypatch.setattr(cpu_kernels, "_mkl_is_slow", lambda: "oneDNN" in route)
    if "padded" in route:
        monkeypatch.setattr(Packing, "attend", Packing.attend_padded)
    folder = save_tiny_encoder(tmp_path, sample, architecture, **ARCHITECTURES[architecture])
    model = make_spec({"model.encoder": str(folder)}).model.build(sample).eval()
    reference = AutoModel.from_pretrained(folder, attn_implementation="eager")
    first, *others = sample.dev.take(range(5))
    long = first._replace(text=first.text * 12)
    batch = model.tokenise(Split.of([*others, long])).batch(np.array([2, 4, 0, 1, 3]), CPU)
    assert max(batch.lengths) > 250
    assert ["padded" in note for note in model.notes()] == [True] * (architecture in PADDED)

    output = model(batch, attention_for=[1, 3])
    maw = output.attention.split(batch.lengths)
    expected_logits, expected_maw = padded_eager(reference, model.head, batch)
    torch.testing.assert_close(output.logits, expected_logits, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close([maw[1], maw[3]], [expected_maw[1], expected_maw[3]])
    assert not maw[0].any()

    for logits, attention in ((output.logits, maw), (expected_logits, expected_maw)):
        penalty = attention[1].square().sum() + attention[3].square().sum()
        (torch.nn.functional.cross_entropy(logits, batch.labels) + 100 * penalty).backward()
    gradients = [
        {name: weight.grad for name, weight in each.named_parameters() if weight.grad is not None}
        for each in (model.encoder.transformer, reference)
    ]
    assert len(gradients[0]) > 12
    torch.testing.assert_close(*gradients, atol=2e-5, rtol=1e-3)


def test_the_dense_layers_see_no_padding(model, sample):
    batch = model.tokenise(sample.dev).batch(np.arange(8), CPU)
    shapes = set()
    for layer in model.encoder.transformer.encoder.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(lambda _, inputs, __: shapes.add(inputs[0].shape[:-1]))
    model(batch)
    assert len(set(batch.lengths)) > 1
    assert shapes == {(1, sum(batch.lengths))}


@pytest.mark.parametrize("architecture", ["bert", "mpnet"])
def test_attention_is_read_before_its_dropout(tmp_path, sample, make_spec, architecture):
    folder = save_tiny_encoder(tmp_path, sample, architecture, attention_probs_dropout_prob=0.5)
    model = make_spec({"model.encoder": str(folder)}).model.build(sample).train()
    batch = model.tokenise(sample.dev).batch(np.arange(4), CPU)
    totals = batch.sum_by_example(model(batch, attention_for=range(4)).attention)
    torch.testing.assert_close(totals, torch.ones(4))


@pytest.mark.parametrize(("encoder_dropout", "repeatable"), [(None, False), (0, True)])
def test_encoder_dropout_can_be_turned_off(make_spec, sample, encoder_dropout, repeatable):
    spec = make_spec({"model.encoder_dropout": encoder_dropout, "model.dropout": 0})
    model = spec.model.build(sample).train()
    batch = model.tokenise(sample.dev).batch(np.arange(4), CPU)
    assert torch.equal(model(batch).logits, model(batch).logits) == repeatable


def test_an_encoder_takes_no_kernels_from_the_hub(model):
    assert not model.train().encoder.transformer.use_kernels


def test_bert_base_has_the_papers_parameter_count():
    model = Baselines(BERT_BASE, CPU).model
    assert sum(weight.numel() for weight in model.parameters()) == 109_917_780


def test_inputs_are_the_tokenizers_own_pairs(model, sample, encoder):
    rows, tokenizer = model.tokenise(sample.dev), AutoTokenizer.from_pretrained(encoder)
    for index, example in enumerate(sample.dev):
        expected = tokenizer(example.text, example.topic)
        assert rows[index].ids.tolist() == expected["input_ids"]
        assert rows[index].segments.tolist() == expected["token_type_ids"]


def tokens_of(model, text, topic):
    tokens = model.tokenise(Split.of([Example("1", text, "pro", topic)]))[0]
    return tokens, model.spell(tokens.ids.tolist())


def test_text_and_topic_are_cut_apart(model):
    tokens, _ = tokens_of(model, "the " * 400, "homework " * 30)
    assert np.bincount(tokens.parts).tolist() == [3, 250, 10]


def test_a_special_token_in_a_text_is_only_text(model):
    _, spelling = tokens_of(model, "one [SEP] two [MASK]", "zoos")
    assert spelling.count("[SEP]") == 2
    assert "[MASK]" not in spelling


def test_stopwords_are_whole_words_and_never_all_of_a_part(model):
    tokens, spelling = tokens_of(model, "Whereupon the homework, aqz", "the it")
    assert spelling[1:3] == ["where", "##u"]  # the pieces of a stopword
    pooled = [token for token, kept in zip(spelling, tokens.pooled, strict=True) if kept]
    assert pooled == ["homework", ",", "a", "##q", "##z", "the", "it"]


def test_an_example_needs_no_topic_and_no_readable_text(model):
    rows = model.tokenise(Split.of([Example("1", "zoos", "pro"), Example("2", "\u200b", "con")]))
    assert model(rows.batch(np.arange(2), CPU)).logits.isfinite().all()


@pytest.mark.parametrize("name", ["bert", "modernbert", "mpnet"])
def test_a_saved_model_loads_without_its_encoders_folder(tmp_path, sample, make_spec, name):
    folder = save_tiny_encoder(tmp_path / "encoder", sample, name, **ARCHITECTURES[name])
    model = make_spec({"model.encoder": str(folder)}).model.build(sample).eval()
    save_classifier(model, tmp_path / "saved")
    folder.rename(tmp_path / "gone")
    loaded = load_classifier(tmp_path / "saved")
    logits = [
        each(each.tokenise(sample.dev).batch(np.arange(9), CPU)).logits for each in (model, loaded)
    ]
    assert torch.equal(*logits)


def _truncate_weights(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])


def _add_a_layer(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_truncate_weights, "does not load as a backbone"),
        (_add_a_layer, "its weights lack 16 tensors"),
        (
            lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"),
            "no weights in safetensors",
        ),
        (lambda f: (f / "config.json").unlink(), "no config.json"),
    ],
)
def test_a_damaged_encoder_is_refused(tmp_path, sample, make_spec, damage, message):
    damage(save_tiny_encoder(tmp_path, sample))
    with pytest.raises(InputError, match=message):
        make_spec({"model.encoder": str(tmp_path)}).model.build(sample)


def test_the_padded_route_gives_every_attribution_that_the_packed_one_does(model, sample):
    padded = copy.deepcopy(model)
    padded.encoder = PaddedBackbone(padded.encoder.transformer)
    batch = model.tokenise(sample.dev).batch(np.arange(12), CPU)
    assert len({length.bit_length() for length in batch.lengths}) > 1
    for method in (MeanAttention(), Rollout(), Gradient(), Gradient(hold_attention=True)):
        scores = [method.scores(each, batch) for each in (padded, model)]
        torch.testing.assert_close(*scores, atol=1e-5, rtol=1e-3)
    torch.testing.assert_close(padded.layers(batch), model.layers(batch), atol=1e-4, rtol=1e-3)


def test_an_encoder_with_no_whole_attention_map_is_refused(tmp_path, sample, make_spec):
    save_tiny_encoder(tmp_path, sample, "longformer", attention_window=8)
    with pytest.raises(InputError, match="not one map over all tokens"):
        make_spec({"model.encoder": str(tmp_path)}).model.build(sample)


def test_a_text_may_fill_all_that_the_topic_and_special_tokens_leave(make_spec, sample, single):
    make_spec({"model.max_text_tokens": 510}).model.build(single)
    with pytest.raises(InputError, match="leaves 499 for the text, not 500"):
        make_spec({"model.max_text_tokens": 500}).model.build(sample)


def test_stopwords_come_from_a_file_whose_words_alone_decide_the_key(tmp_path, sample, make_spec):
    (tmp_path / "a.txt").write_text("ZOOS | a comment: the\nकी, 的\n", "utf-16")
    (tmp_path / "b.txt").write_text("# the same\n的\nकी\nzoos\n", "utf-8")
    choices = [str(tmp_path / "a.txt"), str(tmp_path / "b.txt"), "english", None]
    settings = [make_spec({"model.stopwords": each}).model for each in choices]
    starts = [each.pretrained(sample, DataStore(tmp_path)) for each in settings]
    keys = [str((s.identity(), p.digest)) for s, p in zip(settings, starts, strict=True)]
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3]

    (tmp_path / "a.txt").unlink()  # as on a cluster's worker
    save_classifier(settings[0].build(sample, starts[0]), tmp_path / "saved")
    for model, read in (
        (load_classifier(tmp_path / "saved"), "the भारत 我 书"),
        (settings[3].build(sample), "the zoos भारत की 我 的 书"),
    ):
        text = "the zoos भारत की 我的书"
        tokens = tokens_of(model, text, None)[0]
        places = zip(tokens.starts[tokens.pooled], tokens.ends[tokens.pooled], strict=True)
        assert "".join(text[start:end] for start, end in places) == read.replace(" ", "")


OWN_CODE = """
from pathlib import Path
from transformers import BertConfig, BertModel

Path({mark!r}).touch()

class OwnConfig(BertConfig):
    model_type = "own"

class OwnModel(BertModel):
    config_class = OwnConfig
"""


def test_an_encoders_own_code_runs_only_when_asked_for(tmp_path, sample, make_spec, monkeypatch):
    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, mark = save_tiny_encoder(tmp_path / "encoder", sample), tmp_path / "ran"
    (folder / "own.py").write_text(OWN_CODE.format(mark=str(mark)))
    classes = {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"model_type": "own", "auto_map": classes})
    )
    with pytest.raises(InputError, match=r"model\.trust_remote_code: true"):
        make_spec({"model.encoder": str(folder)}).model.build(sample)
    assert not mark.exists()

    spec = make_spec({"model.encoder": str(folder), "model.trust_remote_code": True})
    save_classifier(spec.model.build(sample), tmp_path / "saved")
    assert mark.exists()
    folder.rename(tmp_path / "gone")
    with pytest.raises(InputError, match="--trust-remote-code"):
        load_classifier(tmp_path / "saved")
    loaded = load_classifier(tmp_path / "saved", trust_remote_code=True)
    assert type(loaded.encoder.transformer).__name__ == "OwnModel"


@pytest.mark.gpu
def test_a_gpu_agrees_with_the_cpu_to_bf16(model, sample):
    rows = model.tokenise(sample.dev)
    expected = model(rows.batch(np.arange(16), CPU), attention_for=[0, 5])
    actual = model.cuda()(rows.batch(np.arange(16), model.device), attention_for=[0, 5])
    torch.testing.assert_close(actual.logits.cpu(), expected.logits, atol=0.05, rtol=0.05)
    torch.testing.assert_close(actual.attention.cpu(), expected.attention, atol=0.005, rtol=0.1)
