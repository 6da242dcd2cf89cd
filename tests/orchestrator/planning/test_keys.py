"""Whatever changes a result changes its key."""

import random
from dataclasses import replace

import pytest
import torch

from orchestrator.keys import key_of
from orchestrator.planning.analyses import choose
from orchestrator.workspace import Workspace
from workloads.analyses import ANALYSES
from workloads.analyses.context import Context
from workloads.analyses.scores import Scores
from workloads.attributions import METHODS
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.hardware.devices import CPU, occupy
from workloads.text.examples import Split
from workloads.training.loop import Trainer
from workloads.training.spec import TrialSpec, trial_keys

OTHER_VALUES = {
    "model.hidden_size": [6],
    "model.max_text_tokens": [3],
    "model.max_topic_tokens": [1],
    "model.long_texts": ["cut", "windows"],
    "model.pooling": ["first"],
    "model.stopwords": [None, "english"],
    "model.keep_negations": [True, False],
    "model.encoder_dropout": [0.3],
    "model.dropout": [0.5],
    "model.clusters": [2],
    "model.variant": ["diversity", "orthogonal"],
    "model.bidirectional": [True],
    "model.attention": ["uniform", "last"],
    "model.orthogonal_topic": [False],
    "model.embedding_size": [5],
    "model.embedding_sd": [0.5],
    "model.freeze_embeddings": [True],
    "model.min_documents": [2],
    "lora.rank": [0, 2],
    "lora.alpha": [4, 9],
    "lora.modules": ["query"],
    "prior.lambda": [0, 3],
    "prior.attribution": ["maw", "rollout", "gi", "ig", "eg"],
    "prior.layers": ["last"],
    "prior.heads": [1],
    "prior.each_head": [True],
    "prior.steps": [1, 2],
    "prior.loss": ["mae", "kl", "order"],
    "prior.weights": ["tfidf"],
    "prior.oracle": ["tfidf", "shuffled", "uniform"],
    "prior.budget": [0, 2, 99],
    "prior.seed": [1],
    "diversity.weight": [0, 0.3],
    "train.epochs": [3],
    "train.batch_size": [5],
    "train.batches": ["shuffled", "similar_length"],
    "train.optimizer": ["adamw"],
    "train.learning_rate": [0.1],
    "train.warmup": [0.5],
    "train.schedule": ["linear", "cosine"],
    "train.clip_norm": [0.01],
    "train.weight_decay": [0.1],
    "train.amsgrad": [True, False],
    "train.class_weights": ["balanced", "equal"],
    "train.select_by": ["accuracy", "macro_f1"],
    "train.ties": ["first", "dev_loss"],
    "train.patience": [1],
    "train.masking": [0.5],
}
OF_OTHER_MODELS = {
    "model.labels": ({"model.kind": "classifier"}, {"a": "pro"}),
    "model.prompt": ({}, "{text}"),
    "model.answers": ({"model.prompt": "{text}"}, {"pro": "yes"}),
}
BY_THEIR_FILES = {"model.encoder", "model.vectors", "model.trust_remote_code", "model.kind"}


@pytest.fixture(scope="module")
def few(sample):
    def short(split, count):
        spans = ((0, 4, 1.0),)
        return Split.of(
            each._replace(text=f"{each.text[:20]} not", rationale=each.rationale and spans)
            for each in split.take(range(count))
        )

    return replace(
        sample, train=short(sample.train, 12), dev=short(sample.dev, 9), test=short(sample.test, 4)
    )


def test_every_setting_of_a_trial_is_tried():
    untried = trial_keys() - OTHER_VALUES.keys() - OF_OTHER_MODELS.keys() - BY_THEIR_FILES
    assert {key for key in untried if not key.startswith("data.")} == set()


@pytest.mark.parametrize("key", OF_OTHER_MODELS)
def test_a_prompt_and_a_map_of_labels_are_in_the_key(key, few, make_spec):
    others, value = OF_OTHER_MODELS[key]
    assert make_spec(others).identity(few) != make_spec(others | {key: value}).identity(few)


@pytest.mark.parametrize(
    ("kind", "seed"),
    [("transformer", 1), ("bert-joint", 1), ("tga-net", 0), ("lstm", 0), ("lstm", 1), ("lstm", 2)],
)
@occupy(threads=1, gpu=False)
def test_two_specs_with_one_key_train_one_model(kind, seed, few, encoder):
    """From a random spec, each change of one setting that leaves the key alone is trained too."""

    def planned(config):
        try:
            spec = TrialSpec.from_config(config)
            spec.check(few)
        except InputError:
            return None, None
        return key_of([spec.identity(few), spec.model.pretrained(few, DataStore()).digest]), spec

    def weights(spec):
        trainer = Trainer(spec, few, CPU)
        assert list(trainer.epochs())
        return trainer.kept_model().state_dict()

    rng, changes = random.Random(seed), [(k, v) for k, each in OTHER_VALUES.items() for v in each]
    own = (
        {"model.vectors": None, "model.embedding_size": 4}
        if kind == "lstm"
        else {"model.encoder": str(encoder)}
    )
    config = {"data.file": "a.csv", "model.kind": kind, "model.hidden_size": 4, **own}
    config |= {"train.epochs": 2, "prior.steps": 1}
    for name, value in [("prior.lambda", seed), *rng.sample(changes, 12)]:
        config |= {name: value} if planned(config | {name: value})[0] else {}
    key, spec = planned(config)
    others = [planned(config | {name: value}) for name, value in changes]
    alike = [each for other, each in others if other == key and each != spec]
    assert alike
    expected = weights(spec)
    for each in alike:
        torch.testing.assert_close(weights(each), expected, rtol=0, atol=0)


@pytest.mark.parametrize("attribution", ["maw", "rollout", "gi", "ig", "eg"])
def test_a_methods_version_is_in_the_key_of_a_trial_that_trains_on_it(
    make_spec, sample, monkeypatch, attribution
):
    specs = [make_spec({"prior.lambda": n, "prior.attribution": attribution}) for n in (0, 1)]
    before = [spec.identity(sample) for spec in specs]
    monkeypatch.setattr(METHODS[attribution], "version", 2)
    assert [spec.identity(sample) == each for spec, each in zip(specs, before, strict=True)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("name", ["scores", *(name for name in ANALYSES if name != "bias")])
def test_and_in_the_key_of_any_analysis_that_runs_it(
    name, make_lstm, make_lstm_spec, few, monkeypatch, tmp_path
):
    type_, used = (ANALYSES | {"scores": Scores})[name], set()
    quick = {"methods": ["gi", "ig"], "steps": 2, "epochs": 1, "least_accuracy": 0}
    analysis = type_(**{key: each for key, each in quick.items() if key in type_.model_fields})
    dataset = replace(few, held_out=few.train.take(few.train.annotated[:2]), planted=few.train)

    def spy(self, method, rows, attributions=Context.attributions, **options):
        used.add(method.name)
        return attributions(self, method, rows, **options)

    def key():
        folder = Workspace.open(tmp_path).trial_folder("trial")
        return choose([analysis], folder, make_lstm_spec(), dataset, {}, {}).entries[0].key

    monkeypatch.setattr(Context, "attributions", spy)
    analysis.run(Context(make_lstm(), dataset))
    keys = {key()}
    for method in used:
        monkeypatch.setattr(METHODS[method], "version", 2)
        keys.add(key())
    assert len(keys) == 1 + len(used)
