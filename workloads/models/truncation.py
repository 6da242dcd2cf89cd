"""Measure how much of each text and topic a model's token limits cut off."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from workloads.datasets.report import Reader
from workloads.hardware.devices import CPU
from workloads.models.base import Classifier
from workloads.text.batching import Part
from workloads.text.examples import Dataset, Example, Split

_SAMPLE = 1000  # how many rows of each split are tokenised for the notes


def readers(model: Classifier) -> list[Reader]:
    """Return a `Reader` for each part of an example that the model has a token limit for."""
    tokenise = lru_cache(1)(model.tokenizer)

    def reader(name: str, part: Part, limit: int) -> Reader:
        def reach(example: Example) -> int:
            """Return how many characters of the part the model reads."""
            tokens = tokenise(example)
            ends = tokens.ends[tokens.parts == part]
            is_full = len(ends) >= limit or (len(ends) and len(tokens.ids) >= model.longest)
            return int(ends.max()) if is_full else len(getattr(example, name) or "")

        return Reader(f"model.max_{name}_tokens, {limit} for {model.settings.title}", reach, name)

    text_limit, topic_limit = model.tokenizer.limits
    parts = [("text", Part.TEXT, text_limit)]
    if model.paired:
        parts.append(("topic", Part.TOPIC, topic_limit))
    return [reader(name, part, limit) for name, part, limit in parts if limit]


def notes_on_cuts(model: Classifier, dataset: Dataset) -> Iterator[str]:
    """Yield a plan's notes on how many texts and topics are cut, and how much they lose."""
    splits = dataset.train, dataset.dev, dataset.test
    rows = Split.of(example for split in splits for example in split.sample(_SAMPLE, 0))
    sampled = "sampled " if len(rows) < sum(map(len, splits)) else ""
    if model.tokenizer.limits[0] is None and model.settings.has_layers:
        tokens = model.tokenise(rows)
        if long := sum(not model.fits(tokens.batch(np.array([n]), CPU)) for n in range(len(rows))):
            yield (
                f"{long:,} of {len(rows):,} {sampled}texts do not fit {model.settings.title} at "
                "once, and are read whole in overlapping windows (model.long_texts)."
            )
    own = readers(model)
    unread = np.array([[each.unread(example) for each in own] for example in rows])
    for each, lost in zip(own, unread.T, strict=True):
        if cut := np.count_nonzero(lost):
            lengths = np.array([len(text or "") for text in rows.column(each.part)])
            yield (
                f"{cut:,} of {len(rows):,} {sampled}{each.part}s are cut by truncation at "
                f"{each.name}, and lose {lost.sum() / lengths[lost > 0].sum():.0%} of their length."
            )
