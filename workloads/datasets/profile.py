"""What kind of words rationales mark, as Jayaram and Allaway's §3.2 describes VAST's."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np

from workloads.datasets.own.decoding import TextFile
from workloads.datasets.own.records import Remarks
from workloads.errors import InputError, brief
from workloads.examples import Example, Split
from workloads.stopwords import english_stopwords
from workloads.words import WORD_OR_MARK, words_at, words_of

MOST_PROFILED = 5_000
MAX_LEXICON_LINES = 1_000_000
POLARITIES = ("positive", "negative")

_MPQA = re.compile(r"\bword1=(\S+).*\bpriorpolarity=(\S+)")
_NAMED = {"pos": "positive", "neg": "negative", "weakneg": "negative"}


@dataclass(frozen=True)
class WordLists:
    stopwords: Collection[str] | None = None  # None for English
    lexicon: Mapping[str, Collection[str]] = field(default_factory=dict)  # by polarity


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


def read_lexicon(path: Path) -> dict[str, set[str]]:
    """MPQA's own format, or a word on each line and then its polarity or a signed score."""
    lexicon: dict[str, set[str]] = {name: set() for name in POLARITIES}
    rows = 0
    for number, line in TextFile.at(path, None, Remarks()).lines():
        if number > MAX_LEXICON_LINES:
            raise InputError(f"{path}: a lexicon may have at most {MAX_LEXICON_LINES:,} lines")
        if not line.strip(" \t\n,;") or line.startswith("#"):
            continue
        rows += 1
        word, polarity = _entry(line.lower())
        if polarity in lexicon:
            lexicon[polarity].add(word)
        elif polarity not in ("neutral", "both") and rows > 1:  # the first may be a header
            raise InputError(
                f"{path}, line {number}: {brief(line.strip())} should be a word, and then "
                "positive, negative, neutral or a number"
            )
    if not any(lexicon.values()):
        raise InputError(f"{path} has no positive or negative word")
    return lexicon


def _entry(line: str) -> tuple[str, str]:
    found = _MPQA.search(line)
    separator = next((each for each in "\t;," if each in line), None)
    cells = found.groups() if found else (*line.split(separator), "")
    word, polarity = (cell.strip().strip('"') for cell in cells[:2])
    try:
        score = float(polarity.replace(",", "."))
    except ValueError:
        return word, _NAMED.get(polarity, polarity)
    return word, "positive" if score > 0 else "negative" if score < 0 else "neutral"


def _marked_words(example: Example) -> tuple[int, list[str]]:
    """How many tokens the text has, and the word of each marked one; empty for punctuation."""
    marked = np.zeros(len(example.text), np.bool_)
    for start, end, _ in example.rationale or ():
        marked[start:end] = True
    before = [0, *marked.cumsum().tolist()]
    places = [token.span() for token in WORD_OR_MARK.finditer(example.text)]
    lasts = [end - 1 for start, end in places if before[end] > before[start]]
    return len(places), words_at(example.text, lasts)
