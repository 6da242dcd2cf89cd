"""A table apart from any format, and numbers as its cells show them."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress, groupby
from typing import Any, NamedTuple, Self

from orchestrator.comparison.summary import Spread

ABSENT = "–"
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Entry:
    text: str
    fields: Mapping[str, Any] | None = None  # for CSV, unrounded, by an ending of the column's name
    trials: Mapping[str, float | None] = field(default_factory=dict)  # each one's value, by key
    marks: str = ""  # raised; the table's notes explain them
    strong: bool = False


class Column(NamedTuple):
    name: str  # for scripts
    title: str
    heading: str = ""  # above it and its like
    numeric: bool = True
    prose: bool = False  # whether its entries may take several lines


Row = list[Entry]


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    columns: list[Column]
    blocks: list[list[Row]]
    shared: int = 0  # how many of the first columns hold one value throughout a block
    notes: dict[str, str] = field(default_factory=dict)  # by mark

    @property
    def rows(self) -> list[Row]:
        return [row for block in self.blocks for row in block]

    def without_empty_columns(self) -> Self:
        by_column = zip(*self.rows, strict=True)
        kept = [any(entry.text not in ("", ABSENT) for entry in each) for each in by_column]
        blocks = [[list(compress(row, kept)) for row in block] for block in self.blocks]
        return replace(self, columns=list(compress(self.columns, kept)), blocks=blocks)

    def shown_blocks(self) -> Iterator[list[Row]]:
        """With each shared value in the first row alone."""
        blanks = [Entry("")] * self.shared
        for first, *rest in self.blocks:
            yield [first, *(blanks + row[self.shared :] for row in rest)]

    def headings(self) -> list[tuple[str, int]]:
        """Each with the number of columns that it spans. Empty if no column has one."""
        runs = groupby(column.heading for column in self.columns)
        spans = [(heading, len(list(run))) for heading, run in runs]
        return spans if any(heading for heading, _ in spans) else []


def trials_of(row: Row) -> list[str]:
    return list(dict.fromkeys(key for entry in row for key in entry.trials))


class Scale(NamedTuple):
    """How a column's numbers are written: alike, so that they can be compared at a glance."""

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
        return f" (×10{str(self.exponent).translate(_RAISED)})" if self.exponent else ""

    def number(self, value: float) -> str:
        return f"{value / 10**self.exponent:z,.{self.digits}f}".replace("-", "−")

    def signed(self, value: float) -> str:
        """A sign stays where the digits are all 0: it tells which side of 0 an interval ends."""
        return f"{'+' if value > 0 else '−' if value < 0 else ''}{self.number(abs(value))}"

    def spread(self, values: Mapping[str, float], marks: str = "", strong: bool = False) -> Entry:
        """The mean ± SD of the trials' values."""
        if not (spread := Spread.of(values.values())):
            return Entry(ABSENT, {})
        text = " ± ".join(self.number(part) for part in spread[:2] if part is not None)
        return Entry(text, spread._asdict(), values, marks, strong)


def interval(bounds: tuple[float, float] | None, scale: Scale) -> Entry:
    if not bounds:
        return Entry(ABSENT, {})
    low, high = bounds
    return Entry(f"[{scale.signed(low)}, {scale.signed(high)}]", {"low": low, "high": high})


def p_value(p: float | None) -> Entry:
    if p is None:
        return Entry(ABSENT, {})
    # Rounded down, so that 0.0496 is not shown as 0.050 beside a verdict.
    return Entry("< 0.001" if p < 0.001 else f"{math.floor(p * 1000 + 1e-9) / 1000:.3f}", {"": p})


def seeds_done(done: int, planned: int) -> Entry:
    text = str(done) if done == planned else f"{done} of {planned}"
    return Entry(text, {"": done, "planned": planned})


_STARTS_A_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def inert(value: Any) -> Any:
    """A spreadsheet would run text that looks like a formula."""
    return f"'{value}" if isinstance(value, str) and _STARTS_A_FORMULA.match(value) else value
