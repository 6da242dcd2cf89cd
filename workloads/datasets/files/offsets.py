"""Detect whether a file's spans count code points or, as a browser does, UTF-16 units."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from workloads.datasets.files.exports import is_from_doccano
from workloads.datasets.files.records import Fields, Remarks, Row, RowError, as_text, parse_list
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.files.spans import clean_with_spans, from_utf16, spans_of, workers_marks
from workloads.errors import InputError
from workloads.text.examples import Example, Span, in_passage
from workloads.text.words import splits_a_word

_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")
_ROWS_AHEAD = 2_000  # how many rows vote, from the first in which the unit matters
_MIN_CHECKED, _MAX_CHECKED = 10, 200  # annotated rows to check for spans that cut words
_CUTS_A_WORD = 3  # the penalty for cutting a word; a space at a span's edge costs 1


class _Place(NamedTuple):
    start: int
    end: int
    tagged: bool  # whether it has a form that annotation tools write


class Offsets:
    """Reads a file's rationales, in the unit that the user gave or else the one that fits."""

    def __init__(self, settings: OwnFiles, remarks: Remarks) -> None:
        self._remarks = remarks
        self._unit = settings.offsets
        self._given = settings.offsets is not None
        self._reads_topics = settings.topic is not False and settings.topic_rationale is not False
        self._checked = 0  # how many rationales have been checked for cutting words
        self._cutting: list[str] = []  # where those that do are

    def scanned(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows unchanged, looking ahead to detect the unit before a row needs it."""
        rest = iter(rows)
        if self._given:
            yield from rest
            return
        for row in rest:
            _, _, cells = row
            if self._unit is None and _ambiguous(cells):
                ahead = [row, *islice(rest, _ROWS_AHEAD)]
                self._detect_unit(ahead)
                yield from ahead
            else:
                yield row
        self._refuse_cut_words()

    def marked(self, where: str, cells: Fields, raw: str, words: Any) -> Example:
        """Return an example of a row's cleaned text and topic, and its rationale over both."""
        raw_topic = as_text(cells.get("topic"), "topic")
        of_text = self._spans(where, cells.get("rationale"), raw, words)
        marks = cells.get("topic_rationale") if self._reads_topics else None
        try:
            of_topic = self._spans(where, marks, raw_topic, None)
        except RowError as error:
            raise type(error)(f"in the topic's rationale, {error}") from None
        text, in_text = clean_with_spans(raw, of_text or ())
        topic, in_topic = clean_with_spans(raw_topic, of_topic or ())
        is_annotated = of_text is not None or of_topic is not None
        rationale = in_passage(text, in_text, in_topic) if is_annotated else None
        return Example("", text, "", topic or None, rationale, marks_topic=bool(in_topic))

    def _spans(self, where: str, value: Any, text: str, words: Any) -> list[Span] | None:
        """Read one cell. Refuse the file if most of its first spans cut words."""
        if value is None:
            return None
        remark = partial(self._remarks.add, where)
        spans = spans_of(
            value, text, words, remark, utf16=self._unit == "utf16", trusted=self._given
        )
        if spans and self._checked < _MAX_CHECKED and not self._given and _places(value):
            self._checked += 1
            if any(_cuts_a_latin_word(text, edge) for span in spans for edge in span[:2]):
                self._cutting.append(where)
            if self._checked == _MAX_CHECKED:
                self._refuse_cut_words()
        return spans

    def _detect_unit(self, rows: list[Row]) -> None:
        """Choose the unit by a vote, in which each row favours the one that cuts no word."""
        parts = [part for _, _, cells in rows if (part := _ambiguous(cells))]
        votes = Counter(_vote(text, rationale) for text, rationale in parts)
        where, fields, _ = rows[0]
        _, first_rationale = parts[0]
        if any(place.tagged for place in _places(first_rationale)):
            # An annotation tool wrote the spans, so either unit needs a clear majority.
            utf16, code_points = votes["utf16"] + is_from_doccano(fields), votes["code_points"]
            is_utf16, is_code_points = utf16 > 3 * code_points, code_points > 3 * utf16
        else:
            is_utf16, is_code_points = False, 2 * votes["utf16"] <= votes.total()
        if is_utf16:
            self._unit = "utf16"
            self._remarks.add(where, "spans count an emoji as two characters (data.offsets)")
        elif is_code_points:
            self._unit = "code_points"
        else:
            raise InputError(
                f"{where}: a span follows an emoji, which may count as one character or two; set "
                "data.offsets: utf16 if a browser counted, as in doccano, or else code_points"
            )

    def _refuse_cut_words(self) -> None:
        if self._checked >= _MIN_CHECKED and 2 * len(self._cutting) > self._checked:
            raise InputError(
                f"{self._cutting[0]}: a span begins or ends inside a word, as in "
                f"{len(self._cutting)} of the first {self._checked} annotated rows. Positions "
                "count characters from 0, not words, and the end is not included; if these do, "
                f"set data.offsets: {self._unit or 'code_points'}"
            )


def _places(value: Any) -> list[_Place]:
    """Return the positions of spans that quote no text. Bad spans are refused later."""
    if isinstance(value, str):
        with suppress(RowError):
            value = parse_list(value)
    places = []
    for each in value if isinstance(value, list | tuple) else ():
        match each:
            case {"text": str()}:
                continue
            case [start, end, str()] | {"start_offset": start, "end_offset": end}:
                tagged = True
            case [start, end, *_] | {"start": start, "end": end}:
                tagged = False
            case _:
                continue
        if all(type(n) in (int, float) and 0 <= n < 1e9 for n in (start, end)):
            places.append(_Place(int(start), int(end), tagged))
    return places


def _ambiguous(cells: Fields) -> tuple[str, Any] | None:
    """Return a row's text or topic with its rationale, if the unit matters to that."""
    if all(str(cells.get(part)).isascii() for part in ("text", "topic")):
        return None
    people = []
    with suppress(RowError):  # it is refused when the row is read
        people = workers_marks(cells.get("worker_rationales"))
    for marks in (cells, *people):
        for text, rationale in (("text", "rationale"), ("topic", "topic_rationale")):
            if marks.get(rationale) and _readings(cells.get(text), marks[rationale]):
                return cells[text], marks[rationale]
    return None


def _readings(text: Any, rationale: Any) -> list[list[tuple[int, int]]]:
    """Return the spans as code points and as UTF-16 units, or [] if the two agree."""
    if not isinstance(text, str) or text.isascii() or not _TWO_UNITS.search(text):
        return []
    plain = [(start, end) for start, end, _ in _places(rationale)]
    wide = [(from_utf16(start, text), from_utf16(end, text)) for start, end in plain]
    return [plain, wide] if plain != wide else []


def _vote(text: str, rationale: Any) -> str | None:
    """Return the unit in which the spans fit the words better, or None if that is unclear."""
    code_points, utf16 = (
        max(_penalty(text, start, end) for start, end in spans)
        for spans in _readings(text, rationale)
    )
    if code_points == utf16 or min(code_points, utf16) >= _CUTS_A_WORD:
        return None
    return "utf16" if utf16 < code_points else "code_points"


def _penalty(text: str, start: int, end: int) -> int:
    """Score how badly a span fits the text's words."""
    if not start < end <= len(text):
        return 3 * _CUTS_A_WORD  # worse than any span inside the text
    cuts = splits_a_word(text, start) + splits_a_word(text, end)
    return _CUTS_A_WORD * cuts + text[start].isspace() + text[end - 1].isspace()


def _cuts_a_latin_word(text: str, position: int) -> bool:
    """Whether a position is inside a Latin word. In Japanese or Thai, that would be no fault."""
    return text[position : position + 1].isascii() and splits_a_word(text, position)
