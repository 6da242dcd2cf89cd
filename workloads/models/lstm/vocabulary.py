"""Build an LSTM's vocabulary, and tokenise examples with it."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from workloads.text.batching import Part, Tokens
from workloads.text.examples import Example, Split
from workloads.text.words import WORD_OR_MARK

UNKNOWN = "<unk>"  # no text can produce it, because "<" is a word of its own
UNKNOWN_ID = 0


def frequent_words(train: Split, min_documents: int) -> list[str]:
    """Return `UNKNOWN`, then the words of at least `min_documents` examples, commonest first."""
    documents: Counter[str] = Counter()
    for example in train:
        words = WORD_OR_MARK.findall(f"{example.text} {example.topic or ''}")
        documents.update({word.lower() for word in words})
    kept = (word for word, count in documents.items() if count >= min_documents)
    return [UNKNOWN, *sorted(kept, key=lambda word: (-documents[word], word))]


class WordTokenizer:
    """Gives the text's words and then the topic's, in lower case, with no special tokens."""

    def __init__(self, words: Sequence[str], limits: tuple[int | None, int | None]) -> None:
        self.words = list(words)
        self.limits = limits
        self._ids = {word: number for number, word in enumerate(words)}

    def identity(self) -> object:
        return [self.words, self.limits]

    def __call__(self, example: Example) -> Tokens:
        text, topic = (
            list(islice(WORD_OR_MARK.finditer(source or ""), limit))
            for source, limit in zip((example.text, example.topic), self.limits, strict=True)
        )
        words = text + topic
        segments = np.zeros(len(words), np.int8)
        segments[len(text) :] = 1
        return Tokens(
            ids=np.array([self._ids.get(word[0].lower(), UNKNOWN_ID) for word in words], np.int32),
            segments=segments,
            parts=segments + np.int8(Part.TEXT),
            pooled=segments == 0,
            starts=np.array([word.start() for word in words], np.int32),
            ends=np.array([word.end() for word in words], np.int32),
        )
