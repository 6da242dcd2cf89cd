from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import TfidfVectorizer
from transformers import AutoModel, AutoTokenizer

from workloads.attributions.attention import MeanAttention
from workloads.attributions.explanations import explain
from workloads.cache import Cache
from workloads.hardware.devices import CPU
from workloads.models import load_classifier, save_classifier
from workloads.models.base import predict
from workloads.text.batching import Part
from workloads.text.examples import Example, Split
from workloads.training.loop import Trainer

KINDS = ["bert-joint", "tga-net"]


@pytest.fixture
def small(sample):
    return replace(sample, train=sample.train.take(range(40)), dev=sample.dev.take(range(12)))


@pytest.fixture
def trainer_of(make_spec, small):
    def make(kind, dataset=small, **settings):
        clusters = {"model.clusters": 5} if kind == "tga-net" else {}
        return Trainer(make_spec({"model.kind": kind} | clusters | settings), dataset, CPU)

    return make


def test_stopwords_leave_the_input_before_it_is_cut(make_spec, sample):
    model = make_spec({"model.kind": "bert-joint", "model.max_text_tokens": 2}).model.build(sample)
    tokens = model.tokenizer(Example("", "It is the zoos and the zoos, zoos", "pro", "of the"))
    assert " ".join(model.spell(tokens.ids.tolist())) == "[CLS] zoos zoos [SEP] of the [SEP]"
    assert tokens.starts[tokens.parts == Part.TEXT].tolist() == [10, 23]
    texts = Split.of(Example("", t, "pro", "zoos") for t in ("zoos are for us", "zoos zoos zoos"))
    assert [each.truncated for each in explain(model, texts, MeanAttention())] == [False, True]


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_head_learns_and_the_saved_model_agrees(trainer_of, small, kind, tmp_path):
    trainer = trainer_of(kind, **{"train.epochs": 40})
    encoder = {name: each.clone() for name, each in trainer.model.encoder.state_dict().items()}
    first, *_, last = (epoch.metrics["train.loss"] for epoch in trainer.epochs())
    assert last < 0.7 * first
    model = trainer.kept_model()
    torch.testing.assert_close(model.encoder.state_dict(), encoder, rtol=0, atol=0)
    save_classifier(model, tmp_path)
    loaded = load_classifier(tmp_path)
    from_text = predict(loaded, loaded.tokenise(small.dev))
    np.testing.assert_allclose(predict(model, trainer.dev_rows), from_text, atol=1e-5)

    batch = trainer.dev_rows.batch(np.arange(3), CPU)
    masked = batch.masked(batch.parts == Part.TEXT, model.mask_id)
    assert not torch.allclose(model(masked).logits, model(batch).logits)


@pytest.mark.parametrize("kind", KINDS)
def test_states_are_computed_once_for_all_epochs_and_seeds(
    trainer_of, small, kind, tmp_path, monkeypatch
):
    cached = {name: replace(rows, cache=Cache(tmp_path)) for name, rows in small.splits.items()}
    dataset = replace(small, **cached)
    first = trainer_of(kind, dataset)
    curve = [epoch.metrics for epoch in first.epochs()]

    def refuse(*_, **__):
        raise AssertionError("computed again")

    with monkeypatch.context() as patch:
        patch.setattr("workloads.models.transformer.model.TransformerClassifier._encode", refuse)
        patch.setattr("workloads.models.transformer.tga.ward_centroids", refuse)
        assert [epoch.metrics for epoch in trainer_of(kind, dataset).epochs()] == curve
        assert [epoch.metrics for epoch in trainer_of(kind, dataset, seed=1).epochs()] != curve
        with pytest.raises(AssertionError, match="computed again"):
            trainer_of(kind, dataset, **{"model.max_text_tokens": 5})


def test_a_checkpoint_leaves_the_frozen_weights_out(trainer_of, tmp_path, encoder):
    settings = {"train.epochs": 4, "model.hidden_size": 4}
    whole, first, resumed = (trainer_of("bert-joint", **settings) for _ in range(3))
    next(first.epochs())
    first.state.save(tmp_path / "state")
    assert (tmp_path / "state").stat().st_size < (encoder / "model.safetensors").stat().st_size / 5
    assert resumed.state.restore(tmp_path / "state")
    assert [e.metrics for e in resumed.epochs()] == [e.metrics for e in whole.epochs()][1:]


@torch.no_grad()
def test_tga_net_is_what_transformers_and_scikit_learn_give(trainer_of, small, encoder):
    """With no stopwords, so that the tokenizer's own inputs are the model's."""
    trainer = trainer_of("tga-net", **{"model.stopwords": None})
    model, bert = trainer.model.eval(), AutoModel.from_pretrained(encoder).eval()
    tokenizer = AutoTokenizer.from_pretrained(encoder)

    def states(*texts):
        return bert(**tokenizer(*texts, return_tensors="pt")).last_hidden_state[0, 1:-1]

    def vector(example):
        weights = [idf.get(token, 0) for token in tokenizer.tokenize(example.text)]
        text = np.average(states(example.text), axis=0, weights=weights)
        return np.concatenate([text, states(example.topic).mean(0)])

    def short(split):
        return Split.of(each for each in split if len(tokenizer.tokenize(each.topic)) <= 10)

    train = short(small.train)
    model.fit(model.tokenise(train))
    tfidf = TfidfVectorizer(analyzer=tokenizer.tokenize).fit(set(train.column("text")))
    idf = dict(zip(tfidf.get_feature_names_out(), tfidf.idf_, strict=True))
    vectors = np.stack([vector(example) for example in train])
    clusters = AgglomerativeClustering(5, linkage="ward").fit_predict(vectors)
    centroids = np.stack([vectors[clusters == n].mean(0) for n in range(5)])

    expected = []
    for example in short(small.dev):
        nearest = centroids[np.linalg.norm(centroids - vector(example), axis=1).argmin()]
        both, count = states(example.text, example.topic), len(tokenizer.tokenize(example.text))
        text, topic = both[:count], both[count + 1 :]
        query = model.query(torch.tensor(nearest).float())
        attended = torch.nn.functional.scaled_dot_product_attention(query[None], topic, topic)[0]
        expected.append(model.head(torch.cat([text.mean(0), attended])).softmax(0))
    ours = predict(model, model.tokenise(short(small.dev)))
    assert len(ours) > 3
    np.testing.assert_allclose(ours, torch.stack(expected), atol=1e-5)
