"""Long texts, against the same model run on each window as a short text of its own."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tests.support.encoders import save_tiny_classifier
from workloads.attributions import IntegratedGradients, MeanAttention
from workloads.attributions.explanations import explain
from workloads.cache import Cache
from workloads.hardware.devices import CPU
from workloads.models import load_classifier, save_classifier
from workloads.plugins.view import Setup, View
from workloads.text.batching import Part
from workloads.text.examples import Example, Span, Split
from workloads.text.rationales import Targets
from workloads.training.objective import Objective
from workloads.training.spec import TrialSpec

LETTERS = "abcdefghijklmnopqrstuvwxyz"  # each is one token
WINDOWS = {"model.long_texts": "windows", "model.max_text_tokens": 8, "model.stopwords": None}


def spelt(start, end):
    return " ".join(LETTERS[start:end])


def batch_of(model, *texts, topic="z y"):
    rows = model.tokenise(Split.of(Example(str(n), t, "pro", topic) for n, t in enumerate(texts)))
    return rows.batch(np.arange(len(rows)), CPU)


@pytest.fixture
def build(make_spec, sample):
    def build(**changes):
        torch.manual_seed(0)
        settings = WINDOWS | {f"model.{name}": value for name, value in changes.items()}
        return make_spec(settings).model.build(sample).double().eval()

    return build


def test_the_decision_pools_the_windows_and_attention_covers_every_token(build):
    model = build(pooling="first")
    long = batch_of(model, "a b", spelt(0, 20))
    pieces = batch_of(model, spelt(0, 8), spelt(6, 14), spelt(12, 20))
    whole, apart = model(long, attention_for=[1]), model(pieces, attention_for=range(3))
    first_states = apart.states[pieces.positions == 0]
    torch.testing.assert_close(whole.logits[1], model.head(first_states.mean(0)))
    torch.testing.assert_close(whole.logits[0], model(batch_of(model, "a b")).logits[0])
    torch.testing.assert_close(model.logits(long), whole.logits)

    a, b, c = apart.attention_by_layer[-1][pieces.parts == Part.TEXT].split(8)
    expected = torch.cat([a[:6], (a[6:] + b[:2]) / 2, b[2:6], (b[6:] + c[:2]) / 2, c[2:]])
    found = whole.attention_by_layer[-1][(long.owners == 1) & (long.parts == Part.TEXT)]
    torch.testing.assert_close(found / found.sum(), expected / expected.sum())
    assert long.sum_by_example(whole.attention).tolist() == pytest.approx([0, 1])


@pytest.mark.parametrize("size", [1, 2, 5, 8, 25])
def test_windows_are_full_cover_the_text_and_grow_in_proportion(build, size):
    model, lengths = build(max_text_tokens=size), np.random.default_rng(size).integers(1, 400, 12)
    batch = batch_of(model, *(" ".join(["a"] * length) for length in lengths))
    windows = model.windows(batch)
    assert set(windows.places.tolist()) == set(range(len(batch.owners)))
    assert windows.batch.text_lengths == np.minimum(lengths, size)[windows.examples].tolist()
    assert (np.subtract(windows.batch.lengths, windows.batch.text_lengths) == 5).all()
    read = np.bincount(windows.examples, windows.batch.text_lengths)
    assert (read <= 2 * lengths + size).all()


def test_a_text_that_fits_is_read_as_it_would_be_with_a_cut(build):
    whole, cut = build(), build(long_texts="cut")
    batch = batch_of(whole, spelt(0, 8), "b")
    assert torch.equal(whole(batch).logits, cut(batch).logits)
    assert batch_of(cut, spelt(0, 20)).text_lengths == [8]


@pytest.mark.parametrize("pooling", ["first", "means"])
def test_integrated_gradients_add_up_over_the_whole_text(build, pooling):
    model = build(pooling=pooling)
    batch, classes = batch_of(model, spelt(0, 26)), torch.tensor([1])
    with torch.no_grad():
        scores = IntegratedGradients(steps=200).signed(model, batch, classes)
        empty = model(batch, embeddings=0 * model.embed(batch)).logits
        rise = (model(batch).logits - empty)[0, 1].item()
    assert scores.sum().item() == pytest.approx(rise, abs=1e-4)
    assert scores.all()


@pytest.mark.parametrize("attribution", ["maw", "pooled", "rollout", "gi"])
def test_a_prior_pulls_towards_a_rationale_past_the_first_window(build, make_spec, attribution):
    model = build()
    rows = model.tokenise(Split.of([Example("1", spelt(0, 26), "pro", "z", (Span(46, 47),))]))
    assert not Targets.of(rows).lost
    prior = {"prior.lambda": 20, "prior.attribution": attribution, "prior.loss": "kl"}
    objective = Objective(model, rows, make_spec(prior).active_penalties)
    optimiser, losses = torch.optim.Adam(model.parameters(), 3e-3), []
    for _ in range(12):
        losses.append(objective.backward(objective.pieces(np.arange(1)))["prior"])
        optimiser.step()
        optimiser.zero_grad()
    assert losses[-1] < losses[0] - 0.3


def test_a_view_has_one_map_over_the_whole_text(build):
    model = build()
    batch = batch_of(model, spelt(0, 20), "a")
    maps = View(Setup(model), batch).attention(0)
    assert maps.shape == (2, 4, 25, 25)
    torch.testing.assert_close(maps[0].sum(2), torch.ones(4, 25).double())
    assert not maps[0, :, 1, 9:21].any()  # the first word shares a window with eight alone


@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_a_finished_classifier_reads_past_its_positions(tmp_path, sample, architecture):
    folder = save_tiny_classifier(tmp_path, sample, architecture, max_position_embeddings=32)
    config = {"data.file": "f", "model.kind": "classifier", "model.encoder": str(folder)}
    model = TrialSpec.from_config(config).model.build(sample).eval()
    text = " ".join(sample.train.column("text")[:8])
    changed = (text, f"never {text}", f"{text} never")
    logits = model.logits(batch_of(model, *changed))
    assert len({tuple(each) for each in logits.tolist()}) == 3
    short = AutoTokenizer.from_pretrained(folder)("a b", "z y", return_tensors="pt")
    expected = AutoModelForSequenceClassification.from_pretrained(folder)(**short).logits
    order = [["pro", "con", "neutral"].index(label) for label in model.labels]
    torch.testing.assert_close(model.logits(batch_of(model, "a b")), expected[:, order])


@pytest.mark.parametrize("kind", ["transformer", "bert-joint", "tga-net"])
def test_a_saved_model_explains_a_text_longer_than_its_positions(kind, make_spec, sample, tmp_path):
    settings = {"model.kind": kind, "model.long_texts": "windows"}
    model = make_spec(settings).model.build(sample)
    model.fit(model.tokenise(sample.train))
    save_classifier(model, tmp_path)
    texts = Split.of([Example("1", "trams " * 700 + "end", "", "trams")])
    (found,) = explain(load_classifier(tmp_path), texts, MeanAttention())
    assert not found.truncated
    assert found.words[-1].score > 0


@pytest.mark.parametrize(
    ("data", "expected"),
    [({"data.file": "f"}, "windows"), ({"data.name": "movies"}, "windows")]
    + [({"data.name": name}, "cut") for name in ("vast", "imdb", "sample")],
)
def test_only_the_papers_data_is_cut_by_default(data, expected):
    assert TrialSpec.from_config(data).model.long_texts == expected


def test_frozen_features_of_another_window_size_are_not_reused(make_spec, sample, tmp_path):
    split, features = Split(sample.dev.take(range(4)).table, cache=Cache(tmp_path)), []
    for size in (100, 4):
        settings = WINDOWS | {"model.kind": "bert-joint", "model.max_text_tokens": size}
        model = make_spec(settings).model.build(sample)
        features.append(model.with_features(model.tokenise(split)).features)
    assert not np.allclose(*features)


def test_stopwords_at_the_end_of_a_whole_text_are_no_cut(make_spec, sample):
    spec = make_spec({"model.kind": "bert-joint", "model.long_texts": "windows"})
    model = spec.model.build(sample)
    (found,) = explain(model, Split.of([Example("1", "trams of the", "", "x")]), MeanAttention())
    assert not found.truncated
