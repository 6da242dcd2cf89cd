"""The words that the classifier does not read: scikit-learn's English list, or a file of them."""

import unicodedata
from pathlib import Path

from workloads.datasets.own.decoding import TextFile
from workloads.datasets.own.records import Remarks
from workloads.errors import InputError
from workloads.words import words_of

NAMED_STOPWORDS = ("english",)
MAX_STOPWORDS = 100_000


def english_stopwords() -> list[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return sorted(ENGLISH_STOP_WORDS)


def read_stopwords(path: Path) -> list[str]:
    """A comment begins with `#`, or with `|` as in Snowball's lists."""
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
