from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.support.objectives import losses_of
from workloads.benchmarks.lstm_epoch import PlainOrthogonalLstm
from workloads.hardware.devices import CPU
from workloads.models import load_classifier, save_classifier
from workloads.models.base import predict
from workloads.models.lstm.classifier import LstmClassifier
from workloads.models.lstm.encoder import LstmEncoder
from workloads.text.batching import Part, similar_length_batches
from workloads.text.examples import Dataset, Example, Split
from workloads.training.loop import Trainer
from workloads.training.spec import TrialSpec


def count(*modules):
    return sum(weight.numel() for module in modules for weight in module.parameters())


def plain_loop(lstm, inputs, orthogonal):
    """One sequence, as the method is written."""
    h = c = inputs.new_zeros(1, lstm.hidden_size)
    states = []
    for x in inputs:
        h, c = torch.lstm_cell(x[None], (h, c), *lstm.parameters())
        if orthogonal and states:
            mean = torch.stack(states).mean(0)
            h = h - mean * (h * mean).sum() / ((mean * mean).sum() + 1e-6)
        states.append(h)
    return torch.cat(states)


def plain_encoder(encoder, inputs):
    forward, *backward = encoder.directions
    states = [plain_loop(forward, inputs, encoder.orthogonal)]
    states += [plain_loop(each, inputs.flip(0), encoder.orthogonal).flip(0) for each in backward]
    return torch.cat(states, 1), torch.cat([states[0][-1], *(each[0] for each in states[1:])])


@pytest.mark.parametrize(
    ("name", "words", "classes", "encoder", "decoder", "total"),
    [
        ("sst", 13_826, 2, 571_392, 33_281, 4_752_473),
        ("imdb", 12_487, 2, 571_392, 33_281, 4_350_773),
        ("snli", 20_981, 3, 571_392, 132_099, 13_863_483),
        ("qqp", 26_365, 2, 571_392, 131_970, 17_093_754),  # the total implies it; 26,635 is printed
        ("babi1", 24, 36, 30_896 - 24 * 50, 9_540, 71_332),
        ("babi2", 38, 36, 94_060 - 38 * 50, 35_428, 223_548),
        ("babi3", 39, 36, 94_110 - 39 * 50, 35_428, 223_648),
        ("cnn", 70_190, 584, 571_392, 207_048, 43_463_832),
    ],
)
def test_table_8(name, words, classes, encoder, decoder, total):
    settings = TrialSpec.from_config({"data.name": name, "model.kind": "lstm"}).model
    with torch.device("meta"):
        model = LstmClassifier(
            settings, ("",) * classes, [""] * words, settings.embedding_size, decoder != 33_281
        )
    counts = count(model.document), count(model.attention, model.output), count(model)
    assert counts == (encoder, decoder, total)


@pytest.mark.parametrize("orthogonal", [False, True])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("lengths", [[1], [1, 1], [9], [3, 12, 1, 7, 12, 2]])
def test_the_fast_cell_equals_the_plain_loop_gradients_included(orthogonal, bidirectional, lengths):
    torch.manual_seed(0)
    encoder = LstmEncoder(5, 8, bidirectional=bidirectional, orthogonal=orthogonal).double()
    inputs = torch.randn(sum(lengths), 5, dtype=torch.float64, requires_grad=True)
    states, finals = zip(*(plain_encoder(encoder, x) for x in inputs.split(lengths)), strict=True)
    plain, fast = (torch.cat(states), torch.stack(finals)), tuple(encoder(inputs, lengths))
    torch.testing.assert_close(fast, plain, rtol=1e-9, atol=1e-10)
    pulls, leaves = [torch.randn_like(each) for each in plain], [inputs, *encoder.parameters()]
    gradients = [torch.autograd.grad(each, leaves, pulls) for each in (fast, plain)]
    torch.testing.assert_close(*gradients, rtol=1e-7, atol=1e-9)


def test_the_plain_cell_equals_torchs_lstm_and_the_orthogonal_one_is_orthogonal():
    torch.manual_seed(0)
    encoder, inputs = LstmEncoder(5, 16, bidirectional=False, orthogonal=False), torch.randn(12, 5)
    torch.testing.assert_close(encoder(inputs, [12]).states, encoder.directions[0](inputs)[0])
    encoder.orthogonal = True
    states = encoder(inputs, [12]).states
    assert F.cosine_similarity(states[1:], states.cumsum(0)[:-1]).abs().max() < 1e-2


@pytest.mark.parametrize("attention", ["tanh", "uniform", "last"])
@pytest.mark.parametrize("orthogonal_topic", [False, True])
def test_the_two_sequence_model_by_its_formulas(make_lstm, sample, attention, orthogonal_topic):
    model = make_lstm(variant="orthogonal", attention=attention, orthogonal_topic=orthogonal_topic)
    assert (model.document.orthogonal, model.question.orthogonal) == (True, orthogonal_topic)
    rows = model.tokenise(sample.dev)
    batch = rows.batch(np.arange(5), CPU)
    output, tables = model(batch), model.embedding.weight.chunk(2)
    for row, ours in enumerate(output.attention.split(batch.lengths)):
        text, topic = (rows[row].ids[rows[row].parts == part] for part in (Part.TEXT, Part.TOPIC))
        h, _ = plain_encoder(model.document, tables[0][text])
        _, q = plain_encoder(model.question, tables[1][topic])
        if attention == "tanh":
            layer = model.attention
            scores = layer.score(torch.tanh(layer.document(h) + layer.question(q)))
            weights = scores[:, 0].softmax(0)
        else:
            weights = torch.eye(len(h))[-1] if attention == "last" else torch.ones(len(h)) / len(h)
        layer = model.output
        logits = layer.linear(torch.tanh(layer.document(weights @ h) + layer.question(q)))
        torch.testing.assert_close(ours, F.pad(weights, (0, len(topic))), atol=1e-4, rtol=1e-3)
        torch.testing.assert_close(output.logits[row], logits, atol=1e-4, rtol=1e-3)


def test_the_single_sequence_model_equals_the_benchmarks_baseline(make_lstm, single):
    model = make_lstm(single, variant="orthogonal")
    plain = PlainOrthogonalLstm(len(model.tokenizer.words), 12, 16)
    plain.load_state_dict(dict(zip(plain.state_dict(), model.state_dict().values(), strict=True)))
    batch = model.tokenise(single.train).batch(np.arange(9), CPU)
    ids = torch.nn.utils.rnn.pad_sequence(batch.token_ids.split(batch.lengths), batch_first=True)
    ours = model(batch).logits.softmax(1)[:, 1]
    torch.testing.assert_close(ours, plain(ids.T, ids.T > 0).sigmoid(), atol=1e-4, rtol=1e-3)


def test_words_their_places_and_their_fewest_documents(make_lstm):
    texts = ["Don't stop... stop", "DON'T go", "हिन्दी @entity1's", "हिन्दी"]
    split = Split.of(Example(str(n), text, "ab"[n % 2]) for n, text in enumerate(texts))
    dataset = Dataset(("a", "b"), split, split, split)
    assert make_lstm(dataset, min_documents=2).tokenizer.words == ["<unk>", "do", "n't", "हिन्दी"]
    model = make_lstm(dataset, max_text_tokens=5)
    tokens = model.tokenizer(Example("", "@entity1's <unk>... stop", "a", "a topic it cannot read"))
    assert model.spell(tokens.ids) == ["@entity1", "'s", "<unk>", "<unk>", "<unk>"]
    assert list(zip(tokens.starts, tokens.ends, strict=True))[:3] == [(0, 8), (8, 10), (11, 12)]


def test_only_an_examples_candidates_are_possible(any_model, sample):
    allowed = [("pro", "never seen", "con"), ("neutral",), ()]
    examples = [e._replace(candidates=c) for e, c in zip(sample.dev, allowed, strict=False)]
    probabilities = predict(any_model, any_model.tokenise(Split.of(examples)))
    assert (probabilities > 0).tolist() == [[True, False, True], [False, True, False], [True] * 3]


def test_an_example_needs_no_topic_and_no_text(any_model):
    split = Split.of([Example("1", "zoos", "pro"), Example("2", "a b", "pro", "zoos")])
    batch = any_model.tokenise(split).batch(np.arange(2), CPU)
    for each in (batch, batch.without(batch.parts == Part.TEXT)):
        assert any_model(each).logits.isfinite().all()


def test_a_saved_model_loads_on_its_own(make_lstm, sample, tmp_path):
    model = make_lstm(variant="orthogonal", bidirectional=True, max_text_tokens=9)
    save_classifier(model, tmp_path)
    loaded = load_classifier(tmp_path)
    np.testing.assert_array_equal(*(predict(m, m.tokenise(sample.dev)) for m in (model, loaded)))


def test_weights_that_share_a_buffer_as_on_a_gpu_are_saved(make_lstm, tmp_path):
    model = make_lstm()
    weights = list(model.document.parameters())
    torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(weights), weights)
    assert len({each.untyped_storage().data_ptr() for each in weights}) == 1
    save_classifier(model, tmp_path)
    torch.testing.assert_close(load_classifier(tmp_path).state_dict(), model.state_dict())


def test_defaults_are_the_papers_by_data_set():
    def config(name, **model):
        settings = {f"model.{key}": value for key, value in model.items()}
        return TrialSpec.from_config(
            {"data.name": name, "model.kind": "lstm", **settings}
        ).to_config()

    keys = ("diversity.weight", "train.batch_size", "train.epochs", "model.min_documents")
    expected = {"sst": [0.5, 32, 8, 1], "snli": [0.1, 128, 25, 3], "cnn": [0.2, 90, 12, 8]}
    for name, values in expected.items():
        assert [config(name, variant="diversity")[key] for key in keys] == values
    assert config("sst", variant="orthogonal")["diversity.weight"] == 0
    assert config("babi3", hidden_size=32)["model.hidden_size"] == 32


def test_the_train_settings_of_a_binary_task(make_lstm_spec, single):
    lopsided = replace(
        single,
        train=Split.of(e for n, e in enumerate(single.train) if e.label == "pro" or n % 3 == 0),
    )
    trainer = Trainer(make_lstm_spec({"model.variant": "diversity"}), lopsided, CPU)
    model, rows = trainer.model, trainer.train_rows
    decays = {
        w: g["weight_decay"] for g in trainer.state.optimiser.param_groups for w in g["params"]
    }
    for name, weight in model.named_parameters():
        assert decays[weight] == (0 if name.startswith("attention.") else 1e-5)

    batch = rows.batch(np.arange(len(rows)), CPU)
    output, losses = model(batch), losses_of(trainer.objective, batch.indices)
    each = F.cross_entropy(output.logits, batch.labels, reduction="none")
    balanced = (each[batch.labels == 0].mean() + each[batch.labels == 1].mean()) / 2
    cones = [
        F.cosine_similarity(h, h.mean(0, True)).abs().mean()
        for h in output.states.split(batch.lengths)
    ]
    torch.testing.assert_close(losses["loss"], balanced + 0.5 * torch.stack(cones).mean())

    scores = [epoch.metrics["dev.roc_auc"] for epoch in trainer.epochs()]
    assert trainer.state.kept_epoch == 1 + np.argmax(scores)


@pytest.mark.parametrize("frozen", [False, True])
def test_embeddings_are_tuned_unless_frozen_and_training_resumes(
    make_lstm_spec, sample, tmp_path, frozen
):
    spec = make_lstm_spec({"model.freeze_embeddings": frozen, "model.variant": "orthogonal"})
    whole, resumed = Trainer(spec, sample, CPU), Trainer(spec, sample, CPU)
    next(epochs := whole.epochs())
    assert torch.equal(whole.model.embedding.weight, resumed.model.embedding.weight) == frozen
    whole.state.save(tmp_path / "state")
    assert resumed.state.restore(tmp_path / "state")
    assert [e.metrics for e in resumed.epochs()] == [e.metrics for e in epochs]


@pytest.mark.parametrize("seed", range(3))
def test_batches_of_similar_length(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(5, 400, 1000)
    batches, next_epoch = (similar_length_batches(lengths, 32, rng) for _ in range(2))
    assert sorted(np.concatenate(batches)) == list(range(1000))
    longest = [lengths[batch].max() for batch in batches]
    assert np.dot(longest, list(map(len, batches))) < 1.2 * lengths.sum()
    assert longest != sorted(longest)
    assert {frozenset(batch) for batch in batches} != {frozenset(batch) for batch in next_epoch}


@pytest.mark.gpu
@pytest.mark.parametrize("variant", ["vanilla", "orthogonal"])
def test_a_gpu_agrees_with_the_cpu(make_lstm, sample, variant):
    outcomes = []
    for device in ("cpu", "cuda"):
        model = make_lstm(variant=variant, bidirectional=True).to(device).train()
        logits = model(model.tokenise(sample.dev).batch(np.arange(9), model.device)).logits
        logits.square().sum().backward()
        outcomes.append([logits.cpu(), *(weight.grad.cpu() for weight in model.parameters())])
    torch.testing.assert_close(*outcomes, atol=1e-2, rtol=1e-2)
