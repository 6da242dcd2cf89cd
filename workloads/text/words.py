"""Split a text into words, and match any tokenizer's tokens to them.

Scikit-learn is imported where it is used, because that takes seconds.
"""

from collections import defaultdict
from collections.abc import Container, Sequence

import regex

from workloads.text.examples import Example, Split

# Chinese has no spaces, so each of its characters counts as a word.
_WORD = regex.compile(r"[[\p{L}\p{M}\p{N}]--\p{Han}]+|\p{Han}", regex.V1)

WORD_OR_MARK = regex.compile(
    r"""
      @? [^\W\p{Han}]+ (?! (?<=n)['’]t\b )  # a word or a handle, but for the "n" of "don't"
    | n['’]t\b | ['’] (?:s|d|m|re|ve|ll) \b
    | [.!?*=_-]+ | \S
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
"""An LSTM's tokens, split as the word vectors' corpora were. `\\w` includes combining marks."""

NEGATIONS = frozenset(
    {"no", "not", "never", "nor", "neither", "none", "nothing", "nobody", "noone", "nowhere"}
    | {"cannot", "cant", "couldnt", "hasnt", "without", "against"}
)
"""The words in scikit-learn's English stopword list that reverse a sentence's meaning."""


def count_words(text: str) -> int:
    return len(WORD_OR_MARK.findall(text))


def has_a_letter(word: str) -> bool:
    return word.isalpha() or any(map(str.isalpha, word))  # the first test is only for speed


def markable_words(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each word that has a letter or a digit."""
    words = WORD_OR_MARK.finditer(text)
    return [word.span() for word in words if word[0].isalnum() or any(map(str.isalnum, word[0]))]


def words_of(text: str) -> list[str]:
    """Return a text's words in lower case."""
    return [word.lower() for word in _WORD.findall(text)]


def splits_a_word(text: str, position: int) -> bool:
    """Whether a position is inside a word. Splitting "don't" before its "n" does not count."""
    around = text[position - 1 : position + 1] if 0 < position < len(text) else ""
    inside = around.isalnum() if around.isascii() else bool(_WORD.fullmatch(around))
    return inside and not text.startswith(("n't", "n’t"), position)


def words_at(text: str, positions: Sequence[int]) -> list[str]:
    """Return the lower-case word at each character position, or "" outside any word."""
    by_position = [""] * (len(text) + 1)
    for match in _WORD.finditer(text):
        by_position[match.start() : match.end()] = [match[0].lower()] * len(match[0])
    return [by_position[position] for position in positions]


def content_mask(text: str, starts: Sequence[int], stopwords: Container[str]) -> list[bool]:
    """Mark the tokens that are not part of a stopword, or all tokens if none would be left."""
    content = [word not in stopwords for word in words_at(text, starts)]
    return content if any(content) else [True] * len(content)


class TopicTfidf:
    """Tf-idf where a document is the distinct texts of one topic, or a text that has no topic."""

    def __init__(self, examples: Split) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        documents: defaultdict[str, set[str]] = defaultdict(set)
        for example in examples:
            documents[example.topic or example.text].add(example.passage)
        vectorizer = TfidfVectorizer(analyzer=lambda text: words_of(text) or [""])
        self._matrix = vectorizer.fit_transform("\n".join(texts) for texts in documents.values())
        self._columns = vectorizer.vocabulary_
        self._rows = {name: row for row, name in enumerate(documents)}

    def scores(self, example: Example, starts: Sequence[int]) -> list[float]:
        """Return the score of the word at each position of one of the examples' passages."""
        row = self._matrix[self._rows[example.topic or example.text]]
        by_column = dict(zip(row.indices, row.data, strict=True))
        by_column.pop(self._columns.get(""), None)  # "" stands for a text with no word
        words = words_at(example.passage, starts)
        return [by_column.get(self._columns.get(word), 0.0) for word in words]
