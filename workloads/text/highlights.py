"""Turn tokens' scores into shaded words, by the rule in Jayaram and Allaway's Appendix C."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from workloads.text.examples import Example
from workloads.text.words import WORD_OR_MARK

Scores = NDArray[np.float64]

TOPIC = "Topic:"  # shown between a passage's text and its topic, in place of the line break

_VISIBLE = regex.compile(r"[^\p{M}\p{C}\s]")
_GRAPHEME = regex.compile(r"\X")


class Word(NamedTuple):
    text: str
    space: str  # before the word: nothing, a space, a line break or two
    level: float  # 0, 0.5 or 1
    start: int = 0
    score: float = 0.0
    against: bool = False  # whether a signed method counts it against the predicted class
    read: bool = True  # whether it comes before the model's limit


def levels(scores: Scores) -> Scores:
    """Return each score's shade: 0, 0.5 or 1. A score of 0 is never shaded.

    Where the top eighth is one token, that is dark if it is clearly ahead of the next.
    """
    if not len(scores):
        return scores
    k = max(1, round(len(scores) / 8))
    ranked = np.sort(np.append(scores, 0))  # the 0 is the runner-up of a lone token
    margin = 0.05 * scores.max()
    dark = scores > ranked[-max(k, 2)] + margin
    light = (scores >= ranked[-k] - margin) & (scores > 0)
    return np.select([dark, light], [1, 0.5])


def shaded(
    example: Example,
    starts: Sequence[int],
    ends: Sequence[int],
    scores: Scores,
    limit: float | None,
) -> list[Word]:
    """Give each word of the passage its tokens' highest level, and their share of the total score.

    `limit` is the most tokens of a text that the model reads, or None if that is not known.
    """
    passage, length = example.passage, len(example.text)
    cuts = _unread(example, ends, limit)
    level_at, score_at, signed_at = np.zeros((3, len(passage)))
    for start, end, level, score in zip(starts, ends, levels(abs(scores)), scores, strict=True):
        start = end - len(passage[start:end].lstrip())  # a token may include the space before it
        level_at[start:end] = level_at[start:end].clip(min=level)
        score_at[start:end] += abs(score) / max(end - start, 1)
        signed_at[start:end] += score / max(end - start, 1)
    score_at /= score_at.sum() or 1
    words, position = list[Word](), 0
    for start, end in _whole_words(passage):
        gap, place = passage[position:start], slice(start, end)
        space = "\n" * min(gap.count("\n"), 2) or (" " if gap else "")
        if position <= length < start:
            words.append(Word(TOPIC, "\n", 0, length))
            space = " "
        level, score = float(level_at[place].max()), float(score_at[place].sum())
        against = bool(signed_at[place].sum() < 0)
        read = not any(start in cut for cut in cuts)
        words.append(Word(passage[place], space, level, start, score, against, read))
        position = end
    return words


def _unread(example: Example, ends: Sequence[int], limit: float | None) -> list[range]:
    """Return the stretches of the passage that truncation cut from its text and its topic."""
    passage, length = example.passage, len(example.text)
    of_text = [end for end in ends if end <= length]
    of_topic = [end for end in ends if end > length]
    # Below its limit the model read to the end, even if it has no token for the last words.
    may_be_cut = limit is None or len(of_text) == limit
    tails = [
        range(max(of_text, default=length) if may_be_cut else length, length),
        range(max(of_topic, default=len(passage)), len(passage)),
    ]
    # A tokenizer may drop marks and invisible characters, which is no cut.
    return [tail for tail in tails if _VISIBLE.search(passage, tail.start, tail.stop)]


def _whole_words(text: str) -> list[tuple[int, int]]:
    """Return the words and marks, joined where one would split a flag or another grapheme."""
    spans = [word.span() for word in WORD_OR_MARK.finditer(text)]
    if text.isascii():
        return spans
    edges = {each.start() for each in _GRAPHEME.finditer(text)}
    joined: list[tuple[int, int]] = []
    for start, end in spans:
        if joined and joined[-1][1] == start and start not in edges:
            joined[-1] = joined[-1][0], end
        else:
            joined.append((start, end))
    return joined


def abridged(words: Sequence[Word]) -> list[Word]:
    """Replace each stretch that the model did not read with an ellipsis."""
    shown = []
    for read, stretch in groupby(words, lambda word: word.read):
        own = list(stretch)
        shown += own if read else [own[0]._replace(text="…")]
    return shown
