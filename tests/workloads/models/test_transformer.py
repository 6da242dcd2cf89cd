import json

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer

from tests.support.encoders import save_tiny_encoder
from workloads.batching import Part
from workloads.benchmarks.encoder_step import Steps
from workloads.errors import InputError
from workloads.examples import Example, Split
from workloads.models import cpu_kernels, load_classifier, save_classifier
from workloads.models.transformer.packing import Packing

CPU = torch.device("cpu")
ARCHITECTURES = {
    "bert": {},
    "distilbert": {"hidden_dim": 64},
    "roberta": {"type_vocab_size": 1},
    "electra": {"embedding_size": 16},
}


def padded_eager(reference, head, batch):
    """Logits and MAW from transformers' own attention, on a padded batch."""

    def pad(values):
        return pad_sequence(list(values.split(batch.lengths)), batch_first=True)

    real = pad(torch.ones_like(batch.token_ids))
    inputs = {"input_ids": pad(batch.token_ids), "attention_mask": real}
    if getattr(reference.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = pad(batch.segments)
    output = reference(**inputs, output_attentions=True)
    means = [
        torch.stack(
            [
                states[mask].mean(0)
                for states, mask in zip(output.last_hidden_state, masks, strict=True)
            ]
        )
        for masks in (pad(batch.pooled & (batch.parts == part)) for part in (Part.TEXT, Part.TOPIC))
    ]
    attention = torch.stack(output.attentions, dim=1)  # [B, layers, heads, queries, keys]
    maw = [
        each[..., :n, :n].mean((0, 1, 2)) for each, n in zip(attention, batch.lengths, strict=True)
    ]
    return head(torch.cat(means, dim=1)), maw


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("route", ["one by one", "one by one, oneDNN", "padded, as on a GPU"])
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
    assert len(gradients[0]) > 30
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


def test_attention_is_read_before_its_dropout(tmp_path, sample, make_spec):
    folder = save_tiny_encoder(tmp_path, sample, attention_probs_dropout_prob=0.5)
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


def test_bert_base_has_the_papers_parameter_count():
    model = Steps({"model_type": "bert"}, CPU).model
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


def test_a_saved_model_loads_without_its_encoders_folder(tmp_path, sample, make_spec):
    folder = save_tiny_encoder(tmp_path / "encoder", sample)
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
        (_truncate_weights, "does not load as an encoder"),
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


def test_an_encoder_that_ignores_packing_is_refused(tmp_path, sample, make_spec):
    save_tiny_encoder(tmp_path, sample, "mpnet")
    with pytest.raises(InputError, match="cannot run on packed batches"):
        make_spec({"model.encoder": str(tmp_path)}).model.build(sample)


@pytest.mark.gpu
def test_a_gpu_agrees_with_the_cpu_to_bf16(model, sample):
    rows = model.tokenise(sample.dev)
    expected = model(rows.batch(np.arange(16), CPU), attention_for=[0, 5])
    actual = model.cuda()(rows.batch(np.arange(16), model.device), attention_for=[0, 5])
    torch.testing.assert_close(actual.logits.cpu(), expected.logits, atol=0.05, rtol=0.05)
    torch.testing.assert_close(actual.attention.cpu(), expected.attention, atol=0.005, rtol=0.1)
