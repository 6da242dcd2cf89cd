"""What the reader of every format yields, and how it tells the user what it had to decide."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MAX_FIELD_CHARACTERS = 1_000_000
MAX_ROW_CHARACTERS = 20_000_000
MAX_NESTING = 100

Fields = dict[str, Any]
Row = tuple[str, Fields, Fields]
"""A record's place and fields, and then its cell for each role."""


class Record(NamedTuple):
    where: str  # the file and the line or row
    fields: Fields


class RowError(ValueError):
    """What is wrong with one row. Whoever knows the row's place adds it."""


class IncompleteError(RowError):
    """A fault for which `data.skip_incomplete` leaves the row out."""


@dataclass(frozen=True)
class Unreadable:
    """In place of a cell, whose error is raised only if its column is read."""

    error: RowError


@dataclass
class Remarks:
    """Each kind once, with its first place and how often it came up."""

    _counts: Counter[str] = field(default_factory=Counter)
    _first: dict[str, str] = field(default_factory=dict)

    def add(self, where: str, remark: str) -> None:
        self._counts[remark] += 1
        self._first.setdefault(remark, where)

    def update(self, others: "Remarks") -> None:
        self._counts.update(others._counts)
        self._first = others._first | self._first

    def __iter__(self) -> Iterator[str]:
        for remark, count in self._counts.items():
            more = f" (and {count - 1:,} more)" if count > 1 else ""
            yield f"{self._first[remark]}{more}: {remark}."
