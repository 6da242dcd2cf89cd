"""What kind of words rationales mark, as Jayaram and Allaway's §3.2 describes VAST's."""

from collections import defaultdict
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from workloads.examples import Example, Split
from workloads.stopwords import english_stopwords
from workloads.words import WORD_OR_MARK, words_at, words_of

MOST_PROFILED = 5_000


@dataclass(frozen=True)
class WordLists:
    stopwords: Collection[str] | None = None  # None for English
    lexicon: Mapping[str, Container[str]] = field(default_factory=dict)  # by polarity


ENGLISH = WordLists()


def profile(split: Split, lists: WordLists) -> dict[str, float]:
    """Each is the mean of the examples' own shares. Empty if no word is marked."""
    if not len(split.annotated):
        return {}
    kinds = {"stopwords": set(lists.stopwords or english_stopwords()), **lists.lexicon}
    shares = defaultdict[str, list[float]](list)
    for example in split.take(split.annotated).sample(MOST_PROFILED, 0):
        tokens, marked = _marked_words(example)
        if not marked:
            continue
        shares["tokens"].append(len(marked) / tokens)
        if example.topic:
            shares["topic"].append(not set(words_of(example.topic)).isdisjoint(marked))
        for name, words in kinds.items():
            shares[name].append(fmean(word in words for word in marked))
    return {name: fmean(each) for name, each in shares.items()}


def _marked_words(example: Example) -> tuple[int, list[str]]:
    """How many tokens the text has, and the word of each marked one; empty for punctuation."""
    marked = np.zeros(len(example.text), np.bool_)
    for start, end, _ in example.rationale or ():
        marked[start:end] = True
    before = [0, *marked.cumsum().tolist()]
    places = [token.span() for token in WORD_OR_MARK.finditer(example.text)]
    lasts = [end - 1 for start, end in places if before[end] > before[start]]
    return len(places), words_at(example.text, lasts)
