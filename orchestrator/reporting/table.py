"""A table that is independent of its output format, and the formatting of its numbers."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, groupby, product
from string import ascii_lowercase
from typing import Any, NamedTuple, Self

from orchestrator.comparison.summary import Spread

_STARTS_A_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_LETTERS = [*ascii_lowercase, *map("".join, product(ascii_lowercase, repeat=2))]
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Entry:
    """One cell of a table. In this project, a `Cell` is a setting of a sweep."""

    text: str
    fields: Mapping[str, Any] | None = None  # unrounded CSV values, by column suffix
    trials: Mapping[str, float | None] = field(default_factory=dict)  # each trial's value, by key
    marks: str = ""  # superscripts, which the table's notes explain
    strong: bool = False

    @classmethod
    def p_value(cls, p: float | None) -> "Entry":
        if p is None:
            return ABSENT
        # Round down, so that 0.0496 is not shown as 0.050 beside a verdict.
        return cls("< 0.001" if p < 0.001 else f"{math.floor(p * 1000 + 1e-9) / 1000:.3f}", {"": p})

    @classmethod
    def seeds(cls, done: int, planned: int) -> Self:
        text = str(done) if done == planned else f"{done} of {planned}"
        return cls(text, {"": done, "planned": planned})


class Column(NamedTuple):
    name: str  # in CSV
    title: str
    heading: str = ""  # spans the adjacent columns that share it
    numeric: bool = True
    prose: bool = False  # whether its entries may wrap


Row = list[Entry]
ABSENT = Entry("–", {})


@dataclass(frozen=True)
class Table:
    name: str  # the stem of its file names
    caption: str
    columns: list[Column]
    blocks: list[list[Row]]
    shared: int = 0  # how many of the first columns hold one value throughout a block
    notes: dict[str, str] = field(default_factory=dict)  # by mark

    @property
    def rows(self) -> list[Row]:
        return [row for block in self.blocks for row in block]

    @property
    def text(self) -> str:
        """All its words, in the order in which they are read."""
        titles = (f"{column.heading} {column.title}" for column in self.columns)
        cells = (entry.text for row in self.rows for entry in row)
        return " ".join([self.caption, *titles, *cells, *self.notes.values()])

    @property
    def width(self) -> int:
        """Roughly how many characters wide it is, with its headings wrapped."""
        return sum(
            2 + max(map(len, [*column.title.split(), *(row[place].text for row in self.rows)]))
            for place, column in enumerate(self.columns)
        )

    def noting(self, sentences: Iterable[str]) -> Self:
        """Add to the note that has no mark."""
        note = " ".join([self.notes.get("", ""), *sentences]).strip()
        return replace(self, notes=self.notes | {"": note}) if note else self

    def without_empty_columns(self) -> Self:
        by_column = zip(*self.rows, strict=True)
        kept = [any(entry.text not in ("", ABSENT.text) for entry in each) for each in by_column]
        blocks = [[list(compress(row, kept)) for row in block] for block in self.blocks]
        return replace(self, columns=list(compress(self.columns, kept)), blocks=blocks)

    def shown_blocks(self) -> Iterator[list[Row]]:
        """Yield the blocks with their shared columns blanked after the first row."""
        blanks = [Entry("")] * self.shared
        for first, *rest in self.blocks:
            yield [first, *(blanks + row[self.shared :] for row in rest)]

    def headings(self) -> list[tuple[str, int]]:
        """Return each heading with the number of columns it spans, or [] if there are none."""
        runs = groupby(column.heading for column in self.columns)
        spans = [(heading, len(list(run))) for heading, run in runs]
        return spans if any(heading for heading, _ in spans) else []


class Footnotes:
    """A table's footnotes. A difference in every row is stated once, and the others get letters."""

    def __init__(self) -> None:
        self._rows: list[tuple[Row, int, Sequence[str]]] = []
        self._remarks: set[str] = set()

    def add(
        self, row: Row, column: int, differences: Sequence[str], remarks: Sequence[str] = ()
    ) -> Row:
        """Note how a row's setting differs from a paper's. A remark always gets a letter."""
        self._rows.append((row, column, [*differences, *remarks]))
        self._remarks.update(remarks)
        return row

    def mark_rows(self, remark: str) -> dict[str, str]:
        """Put the letters on the rows, and return the notes by mark."""
        every = dict.fromkeys(each for *_, found in self._rows for each in found)
        everywhere = (each for each in every if all(each in found for *_, found in self._rows))
        common = [each for each in everywhere if each not in self._remarks]
        letters = dict(zip((e for e in every if e not in common), _LETTERS, strict=False))
        for row, column, found in self._rows:
            marks = ",".join(sorted(letters[each] for each in found if each in letters))
            row[column] = replace(row[column], marks=marks)
        if common:
            remark = f"{remark.strip()} Our setting differs: {'; '.join(common)}."
        notes = {"": remark.strip()} | {mark: f"{text}." for text, mark in letters.items()}
        return {mark: text for mark, text in notes.items() if text}


def trials_of(row: Row) -> list[str]:
    return list(dict.fromkeys(key for entry in row for key in entry.trials))


class NumberFormat(NamedTuple):
    """The power of ten and decimal places that a column's numbers share, to be easy to compare."""

    exponent: int = 0
    digits: int = 3

    @classmethod
    def of(cls, values: Iterable[float]) -> Self:
        largest = max(map(abs, values), default=0)
        if 0 < largest < 0.01:
            return cls(math.floor(math.log10(largest)))
        return cls(digits=1 if largest >= 10 else 3)

    @property
    def unit(self) -> str:
        return f" (×10{str(self.exponent).translate(_SUPERSCRIPTS)})" if self.exponent else ""

    @property
    def unit_of_last_digit(self) -> float:
        return 10.0 ** (self.exponent - self.digits)

    def number(self, value: float) -> str:
        return f"{value / 10**self.exponent:z,.{self.digits}f}".replace("-", "−")

    def signed(self, value: float) -> str:
        """Keep the sign even if the digits round to 0, to show where an interval ends."""
        return f"{'+' if value > 0 else '−' if value < 0 else ''}{self.number(abs(value))}"

    def spread(self, values: Mapping[str, float], marks: str = "", strong: bool = False) -> Entry:
        """Return an entry with the mean ± SD of the trials' values."""
        if not (spread := Spread.of(values.values())):
            return ABSENT
        text = " ± ".join(self.number(part) for part in spread[:2] if part is not None)
        return Entry(text, spread._asdict(), values, marks, strong)

    def interval(self, bounds: tuple[float, float] | None) -> Entry:
        if not bounds:
            return ABSENT
        low, high = bounds
        return Entry(f"[{self.signed(low)}, {self.signed(high)}]", {"low": low, "high": high})


def escape_formula(value: Any) -> Any:
    """Quote text that a spreadsheet would otherwise run as a formula."""
    return f"'{value}" if isinstance(value, str) and _STARTS_A_FORMULA.match(value) else value
