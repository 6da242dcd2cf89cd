"""Made-up data with a real data set's lengths and vocabulary size."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import ArrayLike

from workloads.models.base import Pretrained
from workloads.text.batching import Part, Rows, Tokens, token_table
from workloads.text.examples import Dataset, Example, Span, Split
from workloads.training.loop import Trainer
from workloads.training.spec import TrialSpec


class Shape(NamedTuple):
    name: str
    examples: int
    vocabulary: int
    deciles: tuple[int, ...]  # of the training texts' lengths in words, from least to most


SST = Shape("sst", 6356, 13_700, (6, 9, 11, 13, 16, 18, 20, 23, 26, 30, 48))
IMDB = Shape("imdb", 17_359, 12_600, (11, 99, 134, 150, 165, 185, 210, 243, 291, 360, 596))

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
STANCES = ("con", "pro", "neutral")
VAST_SIZES = (13_477, 2062, 3006)  # of train, dev and test
BATCH_SIZE = 32
ANNOTATED = 9  # of 32, as in VAST reduced to 10%: the most that any data setting has
# The length in BERT's tokens of VAST's training inputs, at every fifth percentile.
_VAST = [7, 59, 67, 73, 79, 85, 92, 98, 106, 113, 121, 128, 137, 146, 156, 168, 178, 191, 209, 228, 263]  # fmt: skip # noqa: E501


def made_up(shape: Shape, size: int) -> Split:
    """Make texts whose words follow Zipf's law, to update embeddings as unevenly as real text."""
    rng = np.random.default_rng(size)
    lengths = _lengths_at((np.arange(size) + 0.5) / size, shape.deciles)
    ranks = (shape.vocabulary ** rng.random(round(length)) for length in rng.permutation(lengths))
    texts = (" ".join(f"w{int(rank)}" for rank in each) for each in ranks)
    return Split.of(Example(str(n), text, "ab"[n % 2]) for n, text in enumerate(texts))


def made_up_vast(sizes: tuple[int, int, int] = VAST_SIZES) -> Dataset:
    """Make a data set like VAST, with one token a word and 4% of the texts annotated."""
    rng = np.random.default_rng(0)

    def words(count: int) -> str:
        return " ".join(f"w{int(rank)}" for rank in 30_000 ** rng.random(count))

    def example(number: int) -> Example:
        length = round(_lengths_at(rng.random(), _VAST))
        text = words(length - 6)  # beside 3 special tokens and 3 of the topic
        rationale = (Span(0, len(text) // 4 + 1),) if number % 25 == 0 else None
        return Example(str(number), text, STANCES[number % 3], words(3), rationale)

    train, dev, test = (Split.of(map(example, range(size))) for size in sizes)
    return Dataset(STANCES, train, dev, test)


def save_tokenizer(folder: Path, words: int) -> None:
    """Save a BERT tokenizer that has a token for each of the commonest made-up words."""
    from transformers import BertTokenizer

    tokens = [*SPECIAL_TOKENS, *_vocabulary(words)]
    BertTokenizer(vocab={token: n for n, token in enumerate(tokens)}).save_pretrained(folder)


def lstm_trainer(
    shape: Shape, variant: str, dataset: Dataset, device: torch.device, **model: object
) -> Trainer:
    """Return a trainer with the paper's settings for the data set, and random embeddings."""
    settings = {"kind": "lstm", "variant": variant, "vectors": None, **model}
    config = {"data.name": shape.name, **{f"model.{k}": v for k, v in settings.items()}}
    words = pa.table({"word": _vocabulary(shape.vocabulary)})
    return Trainer(TrialSpec.from_config(config), dataset, device, Pretrained("", table=words))


def stance_rows(vocabulary: int) -> Rows:
    """Make a batch of random tokens, one letter each, with an average VAST batch's lengths."""
    rng = np.random.default_rng(0)
    levels = np.arange(1, BATCH_SIZE + 1) / (BATCH_SIZE + 1)
    lengths = _lengths_at(levels, _VAST).round().astype(int)
    annotated = lengths[np.linspace(0, BATCH_SIZE - 1, ANNOTATED).round().astype(int)]
    examples, tokenised = [], []
    for number, length in enumerate(rng.permutation(lengths)):
        rationale = (Span(1, length // 4),) if length in annotated else None
        examples.append(Example(str(number), "x" * length, STANCES[number % 3], None, rationale))
        layout = [Part.SPECIAL, Part.TEXT, Part.SPECIAL, Part.TOPIC, Part.SPECIAL]
        parts = np.repeat(layout, [1, length - 6, 1, 3, 1]).astype(np.int8)
        places = np.arange(length, dtype=np.int32)
        ids = rng.integers(1, vocabulary, length, dtype=np.int32)
        segments = (places >= length - 4).astype(np.int8)
        tokenised.append(Tokens(ids, segments, parts, parts != Part.SPECIAL, places, places + 1))
    return Rows.of(Split.of(examples), STANCES, token_table(tokenised))


def _vocabulary(size: int) -> list[str]:
    return [f"w{rank}" for rank in range(size)]


def _lengths_at(levels: ArrayLike, quantiles: Sequence[int]) -> Any:
    """Interpolate between evenly spaced quantiles, at levels from 0 to 1."""
    return np.interp(np.asarray(levels), np.linspace(0, 1, len(quantiles)), quantiles)
