"""Predict the label of new texts, and score the words that each prediction rests on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from workloads.attributions.base import Method
from workloads.errors import InputError
from workloads.models.base import Classifier
from workloads.text.examples import Example, Split
from workloads.text.highlights import Word, shaded


@dataclass(frozen=True)
class Explanation:
    example: Example
    probabilities: dict[str, float]
    method: str
    words: list[Word]  # of the example's passage

    @property
    def predicted(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @property
    def truncated(self) -> bool:
        return not all(word.read for word in self.words)

    def document(self) -> dict[str, Any]:
        parts: dict[str, list[dict[str, Any]]] = {"words": []}
        text_end = len(self.example.text)
        for word in self.words:
            if not word.read or word.start == text_end:  # there stands the label "Topic:"
                continue
            if word.start < text_end:
                part, start = "words", word.start
            else:
                part, start = "topic_words", word.start - (text_end + 1)
            place = {"text": word.text, "start": start, "end": start + len(word.text)}
            shade = {"score": word.score, "level": word.level, "against": word.against}
            parts.setdefault(part, []).append(place | shade)
        return {
            "id": self.example.id,
            "text": self.example.text,
            "topic": self.example.topic,
            "predicted": self.predicted,
            "probabilities": self.probabilities,
            "method": self.method,
            **parts,
            "truncated": self.truncated,
        }


def explain(
    model: Classifier, examples: Split, method: Method, train: Split | None = None
) -> Iterator[Explanation]:
    """Explain each example. Labels are ignored, and so are topics if the model takes none."""
    examples = as_read_by(model, examples)
    if reason := method.why_not_applicable(model):
        raise InputError(f"{method.name} does not apply: {reason}")
    if train is None and method.needs_training_rows:
        raise InputError(f"{method.name} draws on the training data, which only a workspace has")
    return _explanations(model.eval(), examples, method.prepared(model, train or examples))


def as_read_by(model: Classifier, examples: Split) -> Split:
    """Require the topics that the model was trained with, or drop those that it was not."""
    if model.paired and not examples.paired:
        raise InputError("this model was trained on texts with a topic, so it needs one")
    if model.paired is False:
        return examples.with_column("topic", pa.nulls(len(examples)))
    return examples.marking_topics() if model.explains_topics else examples


def _explanations(model: Classifier, examples: Split, method: Method) -> Iterator[Explanation]:
    any_label = pa.repeat(model.labels[0], len(examples))
    rows, remaining = model.tokenise(examples.with_column("label", any_label)), iter(examples)
    limit = np.inf if model.tokenizer.limits[0] is None else model.settings.max_text_tokens
    for batch in model.batches(rows):
        with torch.no_grad():
            probabilities = model(batch).logits.double().softmax(1).tolist()
        scores = method.signed_scores(model, batch).cpu().double().numpy()
        by_example = batch.split(scores)
        for row, of_labels, of_tokens in zip(batch.indices, probabilities, by_example, strict=True):
            example, tokens = next(remaining), rows.located(row)
            of_passage = of_tokens[rows.in_passage[rows.span(row)]]
            words = shaded(example, tokens.starts.tolist(), tokens.ends.tolist(), of_passage, limit)
            by_label = dict(zip(model.labels, of_labels, strict=True))
            yield Explanation(example, by_label, method.name, words)
