import re
from collections import Counter
from dataclasses import replace

import pytest
import torch

from workloads.analyses.context import Context
from workloads.analyses.shortcut import Shortcut
from workloads.datasets import DataSettings
from workloads.datasets.shortcuts import _NOUNS, with_shortcut
from workloads.datasets.store import DataStore
from workloads.text.examples import Split
from workloads.training.loop import Trainer


def load(kind, **settings):
    return DataStore(download=False).load(DataSettings(name="sample", shortcut=kind, **settings))


def marked(example):
    return [example.text[start:end] for start, end, _ in example.rationale]


@pytest.mark.parametrize("kind", ["single", "context", "ordered"])
def test_the_planted_words_decide_the_label_and_the_test_set_stays(kind, sample):
    dataset = load(kind)
    meaning = dict(re.findall(r"'(\w+)' for (\w+)", dataset.notes[-1]))
    context = re.findall(r"beside '(\w+)'", dataset.notes[-1])

    def shortcut_in(example):
        words = [each for each in re.findall(r"\w+", example.text) if each in (*meaning, *context)]
        whole = len(words) == (1 if kind == "single" else 2)
        return words, whole and meaning[next(each for each in words if each in meaning)]

    for example in dataset.planted:
        assert shortcut_in(example) == (marked(example), example.label)
    real, planted = (
        dataset.train.take(range(243)),
        dataset.train.take(range(243, len(dataset.train))),
    )
    assert len(planted) / len(dataset.train) == pytest.approx(0.2, abs=0.01)
    assert all(shortcut_in(each)[1] == each.label for each in planted)
    assert real.column("label") == sample.train.column("label")
    lone = Counter(len(shortcut_in(each)[0]) for each in real)
    assert lone.keys() <= {0, 1}
    assert lone[1] / len(real) == pytest.approx(0 if kind == "single" else 0.25, abs=0.08)
    assert dataset.test.digest == sample.test.digest
    assert load(kind).train.digest == dataset.train.digest != load(kind, seed=1).train.digest


def test_peoples_rationales_mark_the_same_words_and_never_a_planted_one(sample):
    before = {each.id: "".join(marked(each)) for each in sample.train if each.rationale}
    after = [each for each in load("ordered").train if each.rationale]
    assert any(each.id.endswith("-planted") for each in after)
    assert all("".join(marked(each)) == before[each.id.removesuffix("-planted")] for each in after)


def test_a_word_that_the_texts_use_themselves_is_hidden(sample):
    train = Split.of(each._replace(text=f"{each.text} {_NOUNS}") for each in sample.train)
    dataset = with_shortcut(wordy := replace(sample, train=train), wordy, "single", 0)
    word = marked(next(iter(dataset.planted)))[0]
    assert not any(word in each.text for each in dataset.train.take(range(len(train))))


def test_methods_are_scored_only_in_a_model_that_has_learnt_the_shortcut(make_lstm_spec):
    dataset = load("single")
    changes = {"train.epochs": 12, "train.learning_rate": 0.02, "train.batch_size": 8}
    trainer = Trainer(
        make_lstm_spec(changes | {"model.embedding_sd": 0.1}), dataset, torch.device("cpu")
    )
    analysis = Shortcut(methods=["occlusion"], least_accuracy=0.7)
    untrained = analysis.run(Context(trainer.model, dataset)).metrics
    assert untrained["shortcut.precision.occlusion.undefined"] == len(dataset.planted)
    assert "shortcut.precision.occlusion" not in untrained
    trainer.model.requires_grad_(True)
    list(trainer.epochs())
    found = analysis.run(Context(trainer.kept_model(), dataset)).metrics
    assert found["shortcut.precision.occlusion"] > 0.8 > 0.2 > found["shortcut.precision.random"]
    assert 1 <= found["shortcut.rank.occlusion"] < 2 < 5 < found["shortcut.rank.random"]


def test_a_text_without_spaces_gets_its_words_near_the_start(sample):
    rows = Split.of(
        each._replace(text="电车既安静又便宜" * 20, rationale=None) for each in sample.test
    )
    dataset = with_shortcut(chinese := replace(sample, test=rows), chinese, "ordered", 0)
    for example in dataset.planted:
        assert example.rationale[-1].end < 60
        assert re.findall("(?<= )[a-z]+(?= )", example.text) == marked(example)


def test_both_words_of_an_ordered_pair_are_of_a_rows_candidates(sample):
    rows = Split.of(each._replace(candidates=("con", "pro")) for each in sample.test)
    dataset = with_shortcut(some := replace(sample, test=rows), some, "ordered", 0)
    assert len({frozenset(marked(each)) for each in dataset.planted}) == 1
