"""The Stanford Sentiment Treebank has sentences from film reviews.

Neutral sentences, punctuation and sentences of under 6 words are left out.

Its rationales are derived from people's scores of the phrases, as by Carton et al. (2020). Going
down from the root, a phrase is taken if it is a word, or is further from neutral than every phrase
inside it. Its words get the score |score − 2| / 2. They count in the key only of a trial or an
analysis that uses them.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from workloads.datasets.archives import DAMAGED, open_member
from workloads.datasets.download import RemoteFile
from workloads.datasets.source import Located, RowFilter, Source, read_published_splits
from workloads.text.examples import Dataset, Example, Span

_LABELS = {"0": "negative", "1": "negative", "2": None, "3": "positive", "4": "positive"}
_LEAF = re.compile(r"\([0-4] ([^()]+)\)")
_NODE = re.compile(r"\(([0-4]) (?:([^()]+)\))?|\)")
_NEUTRAL = 2
_NOT_WORDS = re.compile(r"-LRB-|-RRB-|\W")


def _read(folder: Path) -> Dataset:
    return read_published_splits(
        RowFilter(shortest=6), partial(_sentences, folder), lambda split: folder / f"{split}.txt"
    )


def _sentences(folder: Path, split: str) -> Iterator[Located]:
    with open_member(folder, f"{split}.txt") as lines:
        for number, tree in enumerate(lines.filled(), start=1):
            leaves = _LEAF.findall(tree)
            whole = tree.startswith("(") and tree.count("(") == tree.count(")")
            if not (whole and leaves and tree[1] in _LABELS):
                raise lines.error(f"this is not a whole sentiment tree; {DAMAGED}")
            if label := _LABELS[tree[1]]:
                words = [" ".join(_NOT_WORDS.sub(" ", leaf).split()) for leaf in leaves]
                # A sentence of punctuation alone stays as it is, to be left out for its length.
                text = " ".join(filter(None, words)) or leaves[0][0]
                try:
                    rationale = tuple(_spans(words, _leaf_scores(tree)))
                except (IndexError, ValueError):
                    raise lines.error(f"this is not a sentiment tree; {DAMAGED}") from None
                example = Example(f"{split}-{number}", text, label, rationale=rationale or None)
                yield lines.where, example


def _leaf_scores(tree: str) -> list[float]:
    """Score a word by the largest phrase around it that is less neutral than all its parts."""
    scores: list[float] = []
    strongest = [0.0]  # within each open phrase, and so far
    phrases: list[tuple[int, float]] = []  # the open ones: their first leaf, and their strength
    for node in _NODE.finditer(tree):
        strength = abs(int(node[1] or _NEUTRAL) - _NEUTRAL) / _NEUTRAL
        if node[2]:
            scores.append(strength)
        elif node[1]:
            phrases.append((len(scores), strength))
            strongest.append(0.0)
            continue
        else:
            (first, strength), inside = phrases.pop(), strongest.pop()
            if strength > inside:
                scores[first:] = [strength] * (len(scores) - first)
            strength = max(strength, inside)
        strongest[-1] = max(strongest[-1], strength)
    return scores


def _spans(words: list[str], scores: list[float]) -> Iterator[Span]:
    start = 0
    for word, score in zip(words, scores, strict=True):
        if word and score:
            yield Span(start, start + len(word), score)
        start += len(word) + bool(word)


SOURCE = Source(
    "sst",
    "SST",
    credit="Socher et al. 2013",
    read=_read,
    files=(
        RemoteFile(
            "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip",
            sha256="5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",
            holds="train.txt",
        ),
    ),
    derived_rationales=True,
    sizes=(6_355, 821, 1_725),
)
