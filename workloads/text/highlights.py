"""Turn tokens' scores into shaded words, by the rule in Jayaram and Allaway's Appendix C."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from workloads.text.words import WORD_OR_MARK

Scores = NDArray[np.float64]

_SPELT = regex.compile(r"[^\p{M}\p{C}\s]")


class Word(NamedTuple):
    text: str
    space: str  # the space before the word, if any
    level: float  # 0, 0.5 or 1
    start: int | None = None  # None for the ellipsis that stands for what the model did not read
    score: float = 0.0
    against: bool = False  # whether a signed method counts it against the predicted class


def levels(scores: Scores) -> Scores:
    """Return each score's shade: 0, 0.5 or 1. A score of 0 is never shaded."""
    if not len(scores):
        return scores
    k = max(1, round(len(scores) / 8))
    limit, margin = np.sort(scores)[-k], 0.05 * scores.max()
    return np.select([scores > limit + margin, (scores >= limit - margin) & (scores > 0)], [1, 0.5])


def shaded(
    text: str, starts: Sequence[int], ends: Sequence[int], scores: Scores, limit: int | None
) -> list[Word]:
    """Give each word the highest level of its tokens, and their share of the total score.

    With fewer tokens than its `limit`, the model read to the end, though maybe not every word.
    Otherwise an ellipsis stands for whatever follows the last token.
    """
    read = max(ends, default=len(text)) if limit in (None, len(ends)) else len(text)
    cut = _SPELT.search(text, read)  # a tokenizer may drop marks and invisible characters
    level_at, score_at, signed_at = np.zeros((3, len(text)))
    for start, end, level, score in zip(starts, ends, levels(abs(scores)), scores, strict=True):
        start = end - len(text[start:end].lstrip())
        level_at[start:end] = level_at[start:end].clip(min=level)
        score_at[start:end] += abs(score) / max(end - start, 1)
        signed_at[start:end] += score / max(end - start, 1)
    score_at /= score_at.sum() or 1
    words, position = list[Word](), 0
    for word in WORD_OR_MARK.finditer(text):
        space, place = " " * (word.start() > position), slice(*word.span())
        if word.start() >= read and cut:
            return [*words, Word("…", space, 0)]
        level, score = float(level_at[place].max()), float(score_at[place].sum())
        words.append(
            Word(word[0], space, level, word.start(), score, bool(signed_at[place].sum() < 0))
        )
        position = word.end()
    return words


def with_unread_words(text: str, words: Sequence[Word]) -> list[Word]:
    """Replace the ellipsis with the words that the model did not read, unshaded."""
    read = {word.start: word for word in words}
    return [
        read.get(word.start())
        or Word(word[0], " " * text[word.start() - 1].isspace(), 0, word.start())
        for word in WORD_OR_MARK.finditer(text)
    ]
