import json

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tests.support.encoders import ARCHITECTURES, save_tiny_classifier, save_tiny_encoder
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.hardware.devices import CPU
from workloads.models import load_classifier, save_classifier
from workloads.models.transformer.exporting import add_to_export
from workloads.models.transformer.finished import load_finished, match_labels
from workloads.text.batching import Part
from workloads.text.examples import Split
from workloads.training.loop import Trainer
from workloads.training.spec import TrialSpec

OURS = [1, 2, 0]  # the tiny classifiers' outputs for con, neutral and pro


def spec_of(folder, **changes):
    config = {"data.name": "sample", "model.kind": "classifier", "model.encoder": str(folder)}
    return TrialSpec.from_config(config | changes)


@torch.no_grad()
def logits_of(model, examples):
    return model.eval()(model.tokenise(examples).batch(np.arange(len(examples)), CPU)).logits


@torch.no_grad()
def by_transformers(reference, folder, examples):
    tokenizer, config = AutoTokenizer.from_pretrained(folder), reference.config
    longest = config.max_position_embeddings - {"roberta": 1, "mpnet": 2}.get(config.model_type, 0)
    cut = {"truncation": True, "max_length": longest, "return_tensors": "pt"}
    inputs = [tokenizer(each.text, each.topic, **cut) for each in examples]
    if getattr(config, "type_vocab_size", 0) < 2:
        inputs = [{"input_ids": each["input_ids"]} for each in inputs]
    return torch.cat([reference.eval()(**each).logits for each in inputs])


@pytest.fixture(scope="module")
def examples(sample):
    first, second, *others = sample.dev.take(range(6))
    long = first._replace(text=first.text * 60), second._replace(topic=second.text * 60)
    return Split.of([*others, *long])


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        *((name, {}) for name in [*ARCHITECTURES, "llama", "gpt2", "gemma2"]),
        ("modernbert", {"classifier_pooling": "mean"}),
    ],
)
def test_its_logits_are_transformers_own(architecture, settings, tmp_path, sample, examples):
    settings = settings | {"max_position_embeddings": 300}
    folder = save_tiny_classifier(tmp_path, sample, architecture, **settings)
    if architecture in ("distilbert", "roberta", "modernbert", "mpnet"):
        names = ["input_ids", "attention_mask"]
        AutoTokenizer.from_pretrained(folder, model_input_names=names).save_pretrained(folder)
    reference = AutoModelForSequenceClassification.from_pretrained(
        folder, attn_implementation="eager"
    )
    expected = by_transformers(reference, folder, examples)
    found = logits_of(spec_of(folder).model.build(sample), examples)
    torch.testing.assert_close(found, expected[:, OURS], atol=1e-4, rtol=0)


def test_a_classifier_as_an_untrained_encoder_is_refused(tmp_path, sample):
    folder = save_tiny_classifier(tmp_path, sample)
    for kind in ("transformer", "bert-joint"):
        spec = spec_of(folder, **{"model.kind": kind, "train.epochs": 0})
        with pytest.raises(InputError, match=r"finished classifier.*Set model\.kind: classifier"):
            spec.model.pretrained(sample, DataStore())
    assert spec_of(folder, **{"model.kind": "transformer"}).model.pretrained(sample, DataStore())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architectures": ["BertForMaskedLM"]}, "not a sequence classifier"),
        ({"is_encoder_decoder": True}, "is an encoder-decoder"),
        ({"problem_type": "multi_label_classification"}, "does not choose one label"),
        ({"id2label": {"0": "score"}}, "does not choose one label"),
    ],
)
def test_other_models_are_refused_by_their_config(tmp_path, sample, changes, message):
    config = save_tiny_classifier(tmp_path, sample) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    with pytest.raises(InputError, match=message):
        spec_of(tmp_path).model.pretrained(sample, DataStore())


@pytest.mark.parametrize(
    ("outputs", "labels", "given", "expected"),
    [
        ("POS NEG", "neg pos", {}, [[1], [0]]),
        ("LABEL_0 LABEL_1", "a b", {"label_0": "B", "LABEL_1": "a"}, [[1], [0]]),
        ("a b c", "a x", {"b": "x", "c": "x"}, [[0], [1, 2]]),
        ("a b c", "a c", {"b": None}, [[0], [2]]),
        ("0 1", "0 1", {"0": "0", "1": "1"}, [[0], [1]]),
        ("LABEL_0 LABEL_1", "0 1", {}, "'LABEL_0' is not among"),
        ("NEGATIVE POSITIVE", "0 1", {}, "'NEGATIVE' is not among"),
        ("0 1", "0 1", {}, "the number 0 does not say"),
        ("a b c", "a b", {}, "'c' is not among"),
        ("a b", "a b c", {}, "none of the model's labels is the data's 'c'"),
        ("good bad", "good bad", {"godo": None}, "the model has no label 'godo'"),
        ("a b", "a b", {"LABEL_0": "b"}, [[0], [1]]),
        ("a b", "a b", {"a": "z"}, "the data has no label 'z'"),
    ],
)
def test_labels_are_matched_by_name_and_never_by_order(outputs, labels, given, expected):
    arguments = outputs.split(), labels.split(), given, "m"
    if isinstance(expected, list):
        assert match_labels(*arguments) == expected
        return
    with pytest.raises(InputError, match=expected) as error:
        match_labels(*arguments)
    assert all(str(each) in str(error.value) for each in arguments[:2])


def test_outputs_that_share_a_label_add_their_probabilities(tmp_path, sample, single):
    folder = save_tiny_classifier(tmp_path, sample)
    model = spec_of(folder, **{"model.labels": {"neutral": "con"}}).model.build(single)
    reference = AutoModelForSequenceClassification.from_pretrained(folder)
    pro, con, neutral = by_transformers(reference, folder, single.dev).softmax(1).T
    found = logits_of(model, single.dev).softmax(1)
    torch.testing.assert_close(found, torch.stack([con + neutral, pro], dim=1))


@pytest.fixture
def adapted(tmp_path, sample):
    """An adapter that peft saved, with a head of its own, on an encoder that has none."""
    base = save_tiny_encoder(tmp_path / "base", sample)
    model = AutoModelForSequenceClassification.from_pretrained(base, num_labels=3)
    model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", init_lora_weights=False))
    model.save_pretrained(tmp_path / "adapter")
    return model, tmp_path / "adapter", base


def test_a_peft_adapter_gives_pefts_logits_and_is_part_of_the_digest(adapted, sample, examples):
    reference, folder, base = adapted
    labels = {f"LABEL_{number}": label for number, label in enumerate(sample.labels)}
    settings = spec_of(folder, **{"model.labels": labels}).model
    expected = by_transformers(reference, base, examples)
    torch.testing.assert_close(
        logits_of(settings.build(sample), examples), expected, atol=1e-4, rtol=0
    )
    before = settings.pretrained(sample, DataStore()).digest
    torch.nn.init.normal_(next(each for each in reference.parameters() if each.requires_grad))
    reference.save_pretrained(folder)
    assert settings.pretrained(sample, DataStore()).digest != before
    assert load_finished(str(folder)).labels == tuple(labels)


def test_an_adapter_that_lacks_its_head_or_is_a_pickle_is_refused(adapted):
    from safetensors.torch import load_file, save_file

    weights = adapted[1] / "adapter_model.safetensors"
    save_file({k: v for k, v in load_file(weights).items() if "classifier" not in k}, weights)
    with pytest.raises(InputError, match="classifier"):
        load_finished(str(adapted[1]))
    weights.rename(weights.with_suffix(".bin"))
    with pytest.raises(InputError, match="no adapter weights in safetensors"):
        load_finished(str(adapted[1]))


def test_a_decoders_classifier_survives_losing_every_token(tmp_path, sample, single):
    folder = save_tiny_classifier(tmp_path, sample, "gpt2", ["con", "pro"])
    model = spec_of(folder).model.build(single).eval()
    batch = model.tokenise(single.dev).batch(np.arange(3), CPU)
    emptied = model.masked(batch, (batch.parts == Part.TEXT) & (batch.owners != 1))
    assert emptied.lengths == [1, batch.lengths[1], 1]
    logits = model(emptied).logits
    torch.testing.assert_close(logits[0], logits[2])
    torch.testing.assert_close(logits[1], model(batch).logits[1])


def test_it_is_tuned_further_and_transformers_loads_the_result(tmp_path, sample, examples):
    folder = save_tiny_classifier(tmp_path / "given", sample)
    tuning = {"train.epochs": 1, "train.learning_rate": 1e-3, "prior.lambda": 100}
    trainer = Trainer(spec_of(folder, **tuning), sample, CPU)
    before = logits_of(trainer.model, examples)
    list(trainer.epochs())
    after = logits_of(trainer.kept_model(), examples)
    assert not torch.allclose(before, after, atol=1e-2)

    save_classifier(trainer.model, saved := tmp_path / "saved")
    folder.rename(tmp_path / "gone")
    loaded = load_classifier(saved)
    torch.testing.assert_close(logits_of(loaded, examples), after)
    add_to_export(loaded, saved)
    reference = AutoModelForSequenceClassification.from_pretrained(saved)
    expected = by_transformers(reference, saved, examples)[:, OURS]
    torch.testing.assert_close(after, expected, atol=1e-4, rtol=0)
