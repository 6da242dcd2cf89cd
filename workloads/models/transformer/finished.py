"""The kind `classifier`: a finished classifier, with its own template, head and labels."""

import json
import re
from collections.abc import Hashable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from pydantic import Field, PositiveInt
from tokenizers import Tokenizer

from workloads.errors import InputError, brief
from workloads.models.base import Classifier, Pretrained
from workloads.models.transformer import hub, transformers_private
from workloads.models.transformer.heads import Head, OwnHead, Position
from workloads.models.transformer.model import Assets
from workloads.models.transformer.settings import BackboneSettings
from workloads.models.transformer.templates import FittedTemplate, Template
from workloads.settings import LabelMap
from workloads.text.examples import Dataset, Example, Split

if TYPE_CHECKING:
    from workloads.models.transformer.backbone import Backbone
    from workloads.models.transformer.loading import Task

_A_NUMBER = re.compile(r"[-+]?\d+(\.0)?")
_PROBE = Example("", "The film was not bad, and the tram was quiet.", "", "It was a good day.")


class ClassifierSettings(BackboneSettings):
    """A finished classifier, which keeps its own head and labels, and by default is not trained."""

    name = "classifier"
    label = "Classifier"

    kind: str = Field(name, title="Model")
    max_text_tokens: PositiveInt | None = None
    """The most tokens of a text that are read at once. With null it is all that the model has room
    for."""
    labels: LabelMap = None
    """Which of the data's labels each of the model's own stands for, as in
    `{LABEL_0: negative, LABEL_1: positive}`. If several map to one, their probabilities are added.
    One that maps to null is never predicted."""

    @classmethod
    def defaults(cls, config: Mapping[str, Any], data_name: str | None) -> dict[str, Any]:
        return super().defaults(config, data_name) | {"train.epochs": 0}

    @property
    def task(self) -> "Task":
        return "SEQ_CLS"

    def footprint(self) -> Hashable:
        return super().footprint(), self.labels

    def check_files(self, files: Sequence[Path], dataset: Dataset) -> None:
        self._classes(files, dataset.labels)

    def own_labels(self, files: Sequence[Path]) -> list[str]:
        """Return the names of the model's outputs, in order."""
        config, where = hub.config_among(files), f"model.encoder: '{self.encoder}'"
        if config.get("is_encoder_decoder"):
            raise InputError(
                f"{where} is an encoder-decoder. Those are not supported, as they have no one "
                "attention over their input"
            )
        if config.get("architectures") and not hub.is_a_classifier(files):
            raise InputError(
                f"{where} is not a sequence classifier, but a {config['architectures'][0]}. To "
                "train it, or to prompt a decoder with model.prompt, use model.kind: transformer"
            )
        names = {int(number): str(name) for number, name in (config.get("id2label") or {}).items()}
        count = hub.adapter_outputs(files) or len(names) or config.get("num_labels", 2)
        if count < 2 or config.get("problem_type") in ("regression", "multi_label_classification"):
            raise InputError(f"{where} gives scores, and does not choose one label of several")
        names = names if len(names) == count else {}
        return [names.get(number, f"LABEL_{number}") for number in range(count)]

    def _classes(self, files: Sequence[Path], labels: Sequence[str]) -> list[list[int]]:
        given = json.loads(self.labels or "{}")
        return match_labels(self.own_labels(files), labels, given, self.encoder)

    def complete(
        self, assets: Assets, model: Any, tokenizer: Any, dataset: Dataset, pretrained: Pretrained
    ) -> Assets:
        config = model.config.get_text_config()
        positions = config.max_position_embeddings
        positions -= transformers_private.first_position(model.base_model)
        framed = tokenizer.backend_tokenizer.num_special_tokens_to_add(False) > 0
        found = {
            "classes": self._classes(self.files_of(pretrained), dataset.labels),
            "segments": "token_type_ids" in tokenizer.model_input_names,
            "longest": min(positions, tokenizer.model_max_length),
            "blank_id": None if framed and not assets.causal else tokenizer.eos_token_id or 0,
        }
        assets = assets.model_copy(update=found)
        return assets.model_copy(update={"reads": self._position_read(model, tokenizer, assets)})

    def parts(
        self, model: Any, backbone: "Backbone", backend: Tokenizer, classes: int, assets: Assets
    ) -> tuple[Template, Head]:
        template = self._template(model, backend, assets)
        return template, OwnHead(model, assets.reads, assets.classes)

    def _template(self, model: Any, backend: Tokenizer, assets: Assets) -> Template:
        assert assets.longest
        padding = getattr(model.config.get_text_config(), "pad_token_id", None)
        limits = self.max_text_tokens, self.max_topic_tokens
        return FittedTemplate(backend, limits, assets.longest, padding if assets.causal else None)

    @torch.no_grad()
    def _position_read(self, model: Any, tokenizer: Any, assets: Assets) -> Position:
        """Find the pooling with which our template and head give transformers' own logits."""
        probe = _PROBE if assets.paired else _PROBE._replace(topic=None)
        expected = model(**tokenizer(probe.text, probe.topic, return_tensors="pt")).logits
        unlimited = self.model_copy(update={"max_text_tokens": None, "max_topic_tokens": None})
        tokens = unlimited._template(model, tokenizer.backend_tokenizer, assets)(probe)
        inputs: dict[str, Any] = {"input_ids": tokens.ids}
        if assets.segments:
            inputs["token_type_ids"] = tokens.segments
        states = model.base_model(**{k: torch.tensor(v).long()[None] for k, v in inputs.items()})[0]
        head = OwnHead(model, "last", [[number] for number in range(expected.size(1))])
        pooled: dict[Position, torch.Tensor] = {
            "first": states[:, 0],
            "mean": states.mean(1),
            "last": states[:, -1],
        }
        errors = {name: float((head(each) - expected).abs().max()) for name, each in pooled.items()}
        nearest = min(errors, key=errors.__getitem__)
        if not errors[nearest] < 1e-4:
            raise ValueError("its head reads more than the first, the last or the mean state")
        return nearest


def load_finished(name: str, *, trust_remote_code: bool = False) -> Classifier:
    """Load a classifier from the Hub or a folder, with its own labels, for texts or for pairs."""
    config = {"model.encoder": name, "model.trust_remote_code": trust_remote_code}
    files = hub.locate_files(name, code=trust_remote_code)
    labels = ClassifierSettings.from_config("model", config).own_labels(files)
    config |= {
        "model.labels": json.dumps(dict(zip(labels, labels, strict=True))),
        "model.long_texts": "windows",
        "train.epochs": 0,
    }
    rows = Split.of([_PROBE._replace(label=labels[0])])
    dataset = Dataset.for_testing(tuple(dict.fromkeys(labels)), rows)
    model: Classifier = ClassifierSettings.from_config("model", config).build(dataset)
    model.paired = None
    return model.eval()


def match_labels(
    outputs: Sequence[str], labels: Sequence[str], given: Mapping[str, str | None], model: str
) -> list[list[int]]:
    """Return the model's outputs that stand for each of the data's labels, matched by name.

    `given` maps the model's names to the data's, or to None for a class that it may not predict.
    """

    def refuse(problem: str) -> InputError:
        example = ", ".join(f"{name}: …" for name in outputs[:3])
        if len(outputs) > 3:
            example += ", …"
        return InputError(
            f"model.labels: {problem}. The labels of '{model}' are {brief(list(outputs), 400)}, "
            f"and the data's are {brief(list(labels), 400)}. Say which of the data's each of the "
            f"model's is, or null for none, as in --set 'model.labels={{{example}}}'"
        )

    ours = {label.casefold(): place for place, label in enumerate(labels)}
    theirs = [name.casefold() for name in outputs]
    mapped = {name.casefold(): label for name, label in given.items()}
    for name, label in given.items():
        # The map may serve other models too, so only what looks mistyped is refused.
        if name.casefold() not in theirs and get_close_matches(name.casefold(), theirs):
            raise refuse(f"the model has no label {brief(name)}")
        if label is not None and label.casefold() not in ours:
            raise refuse(f"the data has no label {brief(label)}")
    classes: list[list[int]] = [[] for _ in labels]
    for number, name in enumerate(outputs):
        if name.casefold() not in mapped and _A_NUMBER.fullmatch(name):
            raise refuse(f"the number {name} does not say what it means")
        if (label := mapped.get(name.casefold(), name)) is None:
            continue
        if label.casefold() not in ours:
            raise refuse(f"the model's {brief(name)} is not among the data's labels")
        classes[ours[label.casefold()]].append(number)
    for label, own in zip(labels, classes, strict=True):
        if not own:
            raise refuse(f"none of the model's labels is the data's {brief(label)}")
    return classes
