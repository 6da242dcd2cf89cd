"""Word lists: the stopwords that the classifier does not read, and sentiment lexicons."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from workloads.datasets.files.decoding import TextFile
from workloads.datasets.files.records import Remarks
from workloads.errors import InputError, brief
from workloads.text.words import words_of

NAMED_STOPWORDS = ("english",)
MAX_STOPWORDS = 100_000
MAX_LEXICON_LINES = 1_000_000

_MPQA = re.compile(r"\bword1=(\S+).*\bpriorpolarity=(\S+)")
_NAMED = {"pos": "positive", "neg": "negative", "weakneg": "negative"}


def english_stopwords() -> list[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return sorted(ENGLISH_STOP_WORDS)


def read_stopwords(path: Path) -> list[str]:
    """Read a file of stopwords. A comment begins with `#`, or with `|` as in Snowball's lists."""
    if not path.exists():
        raise InputError(
            f"there is no stopword file {path}; only english is built in, and null is none"
        )
    words: set[str] = set()
    for _, line in TextFile.at(path, None, Remarks()).lines():
        listed = line.partition("#")[0].partition("|")[0]
        words.update(words_of(unicodedata.normalize("NFC", listed)))
        if len(words) > MAX_STOPWORDS:
            raise InputError(f"the stopword file {path} has more than {MAX_STOPWORDS:,} words")
    if not words:
        raise InputError(
            f"the stopword file {path} has no words; for none, set model.stopwords: null"
        )
    return sorted(words)


@dataclass
class Entries:
    """The words of one polarity in a lexicon."""

    words: set[str] = field(default_factory=set)
    stems: set[str] = field(default_factory=set)  # of the words that stand for all their forms

    def __contains__(self, word: object) -> bool:
        return word in self.words or bool(self.stems and _stem(word) in self.stems)


def read_lexicon(path: Path) -> dict[str, Entries]:
    """Read MPQA's format, or lines of a word and then its polarity or a signed score."""
    lexicon = {"positive": Entries(), "negative": Entries()}
    rows = 0
    for number, line in TextFile.at(path, None, Remarks()).lines():
        if number > MAX_LEXICON_LINES:
            raise InputError(f"{path}: a lexicon may have at most {MAX_LEXICON_LINES:,} lines")
        if not line.strip(" \t\n,;") or line.startswith("#"):
            continue
        rows += 1
        word, polarity = _entry(line.lower())
        if word and polarity in lexicon:
            lexicon[polarity].words.add(word)
            if "stemmed1=y" in line:
                lexicon[polarity].stems.add(_stem(word))
        elif polarity not in ("neutral", "both") and rows > 1:  # the first may be a header
            raise InputError(
                f"{path}, line {number}: {brief(line.strip())} should be a word, and then "
                "positive, negative, neutral or a number"
            )
    if not any(each.words for each in lexicon.values()):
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


@cache
def _stem(word: str) -> str:
    from nltk.stem import PorterStemmer  # imported here because it takes seconds

    return PorterStemmer().stem(word)
