"""Convert a rationale, in any of its usual forms, to spans of its text."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from workloads.datasets.files.records import (
    IncompleteError,
    RowError,
    clean_text,
    composed,
    is_null,
    parse_list,
)
from workloads.errors import brief
from workloads.text.examples import Span

Remark = Callable[[str], None]

_WORD = re.compile(r"\S+")
_MISSING = {"", "nan", "na", "n/a", "null", "none"}
_OF_A_WORKER = ("rationale", "topic_rationale")
MISALIGNED = "a span is misaligned: its positions do not hold the words that it quotes"
_FORMS = (
    "a rationale should be a list of spans, such as [[0, 5], [9, 12, 0.5]], or a score for each "
    "word (data.columns.rationale: false ignores the column)"
)


def spans_of(
    value: Any, text: str, words: Any, remark: Remark, *, utf16: bool, trusted: bool
) -> list[Span] | None:
    """Return a rationale's spans, or None if the row was not annotated.

    `words` is the row's own tokens, if it has any. `utf16` means that positions count UTF-16 units,
    and `trusted` that positions win where they disagree with the text that a span quotes.
    """
    if (value := _parsed(value)) is None:
        return None
    if isinstance(value, int | float):
        value = [value]
    if not isinstance(value, list | tuple):
        raise RowError(f"{_FORMS}, not {brief(value)}")
    utf16 = utf16 and bool(value) and not text.isascii()
    if not utf16 and all(_is_plain_span(each, len(text)) for each in value):
        return [Span(start, end) for start, end in value]  # a fast path for the commonest form
    if all(isinstance(each, int | float) for each in value):
        spans = _scored(value, text, parse_list(words) if isinstance(words, str) else words)
    elif all(_is_word_and_score(each) for each in value):
        spans = _scored([score for _, score in value], text, [word for word, _ in value])
    else:
        spans = [_span(each, text, remark, utf16, trusted) for each in value]
    return [span for span in spans if span.score]


def workers_marks(cell: Any) -> list[dict[str, Any]]:
    """Return each worker's cells `rationale` and `topic_rationale`, from a list of workers."""
    if (cell := _parsed(cell)) is None:
        return []
    if not isinstance(cell, list):
        raise RowError(f"'worker_rationales' should list one for each person, not {brief(cell)}")
    marks = []
    for each in cell:
        own = each if isinstance(each, dict) else {"rationale": each}
        if own and own.keys().isdisjoint(_OF_A_WORKER):
            raise RowError(f"'worker_rationales' should list rationales, not {brief(each)}")
        marks.append({role: own.get(role) for role in _OF_A_WORKER})
    return marks


def clean_with_spans(text: str, spans: Sequence[Span] = ()) -> tuple[str, tuple[Span, ...]]:
    """Return `clean_text(text)`, and the spans moved so that they mark the same words."""
    clean = clean_text(text)
    if not spans:
        return clean, ()
    if clean != text:
        edges = {edge for span in spans for edge in span[:2]}
        lead = len(text) - len(text.lstrip())
        if composed(text) == text[lead:]:  # most texts are only trimmed, which is quick to follow
            moved = {edge: max(edge - lead, 0) for edge in edges}
        else:
            moved = {edge: len(composed(text[:edge])) for edge in edges}
        spans = [
            Span(moved[start], min(moved[end], len(clean)), score) for start, end, score in spans
        ]
    return clean, tuple(sorted({span for span in spans if span.start < span.end}))


def _parsed(cell: Any) -> Any:
    """Parse a cell that may hold a printed list. Return None if it is empty."""
    if isinstance(cell, str):
        cell = None if cell.strip().lower() in _MISSING else parse_list(cell)
    return None if is_null(cell) else cell


def _is_plain_span(value: Any, length: int) -> bool:
    pair = type(value) is list and len(value) == 2
    return pair and type(value[0]) is type(value[1]) is int and 0 <= value[0] < value[1] <= length


def _is_word_and_score(value: Any) -> bool:
    pair = isinstance(value, list | tuple) and len(value) == 2
    return pair and isinstance(value[0], str) and isinstance(value[1], int | float)


def _scored(scores: Sequence[float], text: str, words: Any) -> list[Span]:
    """Return a span for each word's score. Words are the given tokens, or else split at spaces."""
    listed = isinstance(words, list)
    places = _located(words, text) if listed else [word.span() for word in _WORD.finditer(text)]
    if len(scores) != len(places):
        raise RowError(
            f"the rationale has {len(scores):,} scores, but the text has {len(places):,} "
            f"{'tokens' if listed else 'words between spaces'}; a span is written [[start, end]]"
        )
    return [Span(*place, _score(score)) for place, score in zip(places, scores, strict=True)]


def _located(words: Sequence[Any], text: str) -> list[tuple[int, int]]:
    """Find each token in the text, from left to right, ignoring case."""
    places, position = [], 0
    folded = text.lower() if len(text.lower()) == len(text) else text  # İ would shift positions
    for word in words:
        word = str(word.get("text") if isinstance(word, dict) else word).strip()
        starts = (text.find(word, position), folded.find(word.lower(), position))
        if (start := min((each for each in starts if each >= 0), default=None)) is None:
            raise RowError(f"the token {brief(word)} is not in the text after character {position}")
        position = start + len(word)
        places.append((start, position))
    return places


def _span(value: Any, text: str, remark: Remark, utf16: bool, trusted: bool) -> Span:
    score, quoted = 1, None
    match value:
        case [start, end] | [start, end, str()]:
            pass
        case [start, end, score]:
            pass
        case {"start": start, "end": end} | {"start_offset": start, "end_offset": end}:
            score = 1 if value.get("score") is None else value["score"]
            quoted = value.get("text")
        case _:
            raise RowError(f"{_FORMS}, not one with {brief(value)}")
    if not all(type(each) in (int, float) and each % 1 == 0 for each in (start, end)):
        raise RowError(f"a span should have whole positions, not {brief(value)}")
    start, end = int(start), int(end)
    if isinstance(quoted, str) and (found := _quoted_at(start, end, quoted, text)):
        start, end = found
    else:
        if utf16:
            start, end = from_utf16(start, text), from_utf16(end, text)
        if isinstance(quoted, str) and _letters(quoted) not in ("", _letters(text[start:end])):
            if not trusted:
                raise IncompleteError(
                    f"a span is misaligned: it quotes {brief(quoted)}, but its positions hold "
                    f"{brief(text[start:end])}; data.offsets: code_points trusts the positions"
                )
            remark(MISALIGNED)
    if not 0 <= start < end <= len(text):
        raise RowError(
            f"the span {brief(value)} is not within the {len(text):,} characters of text"
        )
    return Span(start, end, _score(score))


def _score(value: Any) -> float:
    if not (isinstance(value, int | float) and 0 <= value <= 1e300):
        raise RowError(f"a rationale should have a score of 0 or more, not {brief(value)}")
    return float(value)


def _quoted_at(start: int, end: int, quoted: str, text: str) -> tuple[int, int] | None:
    """Find a span's quoted text, allowing for emoji and line ends that were counted twice."""
    if quotes(text[start:end], quoted):
        return start, end
    in_a_browser = from_utf16(start, text), from_utf16(end, text)
    if quotes(text[slice(*in_a_browser)], quoted):
        return in_a_browser
    if _letters(text[start:end]) == _letters(quoted):
        return start, end
    slack = text.count("\n", 0, end) + 1  # the 1 allows for an inclusive end
    found = text.find(quoted, max(in_a_browser[0] - slack, 0), end + slack) if quoted else -1
    return (found, found + len(quoted)) if found >= 0 else None


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, composed(text.replace("\\n", " ")).casefold()))


def quotes(part: str, quoted: str) -> bool:
    """Whether two texts have the same words. Label Studio quotes a line break with a backslash."""
    return part.replace("\\n", " ").split() == quoted.replace("\\n", " ").split()


def from_utf16(position: int, text: str) -> int:
    """Convert a position from UTF-16 units to code points. One outside the text stays outside."""
    if position < 0:
        return position
    units = text.encode("utf-16-le", "surrogatepass")[: 2 * position]
    return len(units.decode("utf-16-le", "surrogatepass")) + position - len(units) // 2
