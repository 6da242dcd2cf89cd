"""Plant words that decide the label, so that the right explanation is known (Bastings et al. 2022).

They are ordinary nouns, which common tokenizers keep whole and which have embeddings already.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import regex

from workloads.errors import InputError
from workloads.text.examples import Dataset, Example, Span, Split

Kind = Literal["single", "context", "ordered"]

_NOUNS = (
    "walnut violin canyon helmet marble velvet copper tunnel anchor basket candle carpet "
    "cabinet chapel cliff curtain elbow fountain glacier granite jacket ladder lemon magnet "
    "orbit pepper pillow piano saddle sleeve statue timber"
)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"(?=[{_UNSPACED}])\X|[^\s{_UNSPACED}]+")
_ANY_NOUN = regex.compile(rf"\b({_NOUNS.replace(' ', '|')})\b", regex.IGNORECASE)
_AMONG_THE_FIRST = 40  # words, so that no usual limit on a text's length cuts them off
_SYNTHETIC_SHARE = 0.2  # of the mixture
_LONE_WORD_SHARE = 0.25  # of the real rows, where the shortcut is a pair


def with_shortcut(dataset: Dataset, whole: Dataset, kind: Kind, seed: int) -> Dataset:
    """Mix planted rows into train and dev, and add a wholly planted copy of the test set."""
    texts = (text for split in whole.splits.values() for text in split.column("text"))
    counts = Counter(word.lower() for text in texts for word in _ANY_NOUN.findall(text))
    context, *nouns = sorted(_NOUNS.split(), key=counts.__getitem__)  # the rarest first
    if len(dataset.labels) > len(nouns):
        raise InputError(
            f"data.shortcut takes at most {len(nouns)} labels, not {len(dataset.labels)}"
        )
    planter = _Planter(kind, dict(zip(dataset.labels, nouns, strict=False)), context)
    train, dev, test = (np.random.default_rng([seed, side]) for side in range(3))
    meanings = ", ".join(f"'{word}' for {label}" for label, word in planter.indicators.items())
    when = {"single": "", "context": f", beside '{context}'", "ordered": ", when first of two"}
    note = f"data.shortcut plants {meanings}{when[kind]}, in a fifth of the train and dev rows."
    if own := sum(counts[word] for word in planter.words):
        note += f" The {own:,} uses that the texts had of those words are spelt backwards there."
    return replace(
        dataset,
        train=Split.of(planter.mixed(dataset.train, train)),
        dev=Split.of(planter.mixed(dataset.dev, dev)),
        planted=Split.of(planter.planted(each, test, mark=True) for each in dataset.test),
        notes=(*dataset.notes, note),
    )


@dataclass(frozen=True)
class _Planter:
    kind: Kind
    indicators: dict[str, str]  # by label
    context: str

    @property
    def words(self) -> list[str]:
        words = list(self.indicators.values())
        return [*words, self.context] if self.kind == "context" else words

    def mixed(self, split: Split, rng: np.random.Generator) -> Iterator[Example]:
        for example in split:
            # One word of a pair also turns up alone, so that alone it predicts nothing.
            lone = self.kind != "single" and rng.random() < _LONE_WORD_SHARE
            word = str(rng.choice(self.words))
            yield self._with_words(example, [word] if lone else [], rng)[0]
        count = round(len(split) * _SYNTHETIC_SHARE / (1 - _SYNTHETIC_SHARE))
        ending, ids = "-planted", split.column("id")
        while any(each.endswith(ending) for each in ids):
            ending += "+"
        for example in split.take(np.sort(rng.permutation(len(split))[:count])):
            yield self.planted(example, rng)._replace(id=example.id + ending, tags=())

    def planted(self, example: Example, rng: np.random.Generator, *, mark: bool = False) -> Example:
        """Give the row a random label. Its rationale stays people's, unless `mark` replaces it."""
        labels = [each for each in example.candidates if each in self.indicators]
        label = str(rng.choice(labels or list(self.indicators)))
        words = [self.indicators[label]]
        if self.kind == "context":
            words.insert(rng.integers(2), self.context)
        if self.kind == "ordered":
            choices = labels if len(labels) > 1 else self.indicators
            others = [each for each in choices if each != label]
            words.append(self.indicators[str(rng.choice(others))])
        example, spans = self._with_words(example, words, rng)
        return example._replace(label=label, rationale=spans if mark else example.rationale)

    def _with_words(
        self, example: Example, words: Sequence[str], rng: np.random.Generator
    ) -> tuple[Example, tuple[Span, ...]]:
        """Insert the words in order, each after a random word, and return where they are."""
        text = _ANY_NOUN.sub(self._disguised, example.text)
        ends = [word.end() for word in _WORD.finditer(text)][:_AMONG_THE_FIRST]
        rationale, spans, added = example.rationale, [], 0
        for word, end in zip(words, np.sort(rng.choice(ends, len(words))).tolist(), strict=True):
            place = end + added
            inserted = f" {word} " if text[place : place + 1].strip() else f" {word}"
            text, size = text[:place] + inserted + text[place:], len(inserted)
            added += size
            rationale = rationale and tuple(_around(rationale, place, size))
            spans.append(Span(place + 1, place + 1 + len(word)))
        return example._replace(text=text, rationale=rationale, annotations=()), tuple(spans)

    def _disguised(self, noun: regex.Match[str]) -> str:
        """Spell a text's own use of a planted word backwards, so that it is no false signal."""
        return noun[0][::-1] if noun[0].lower() in self.words else noun[0]


def _around(spans: Sequence[Span], place: int, size: int) -> Iterator[Span]:
    """Move the spans past an insertion, which none of them comes to cover."""
    for start, end, score in spans:
        if start < place:
            yield Span(start, min(end, place), score)
        if end > place:
            yield Span(max(start, place) + size, end + size, score)
