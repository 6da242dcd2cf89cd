"""Tag a file's rows by their values in the columns of `data.slices`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from workloads.datasets.files.columns import plain
from workloads.datasets.files.records import Fields, RowError, as_name, bare_label, parse_list
from workloads.errors import brief
from workloads.text.tags import slice_tag

MAX_VALUES = 50


class Slicer:
    def __init__(self, columns: Sequence[str]) -> None:
        self.found: dict[str, str] = {}  # the file's name for each column that it has
        self._columns = columns
        self._values = defaultdict[str, dict[str, str]](dict)  # by column, and then by tag

    def tags(self, fields: Fields) -> tuple[str, ...]:
        """Return a tag for each of a row's values. A cell may list several, or be empty."""
        tags: list[str] = []
        for column in self._columns:
            if (name := self._name_of(column, fields)) is not None:
                tags += (self._tag(column, value) for value in _values(fields[name], column))
        return tuple(dict.fromkeys(tags))

    def _name_of(self, column: str, fields: Fields) -> str | None:
        if self.found.get(column) in fields:
            return self.found[column]
        spellings = plain(column), plain(f"column {column}")  # as in a table with no header
        names = [column] if column in fields else [n for n in fields if plain(n) in spellings]
        if not names:
            return None
        self.found[column] = names[0]
        return names[0]

    def _tag(self, column: str, value: str) -> str:
        known = self._values[column]
        tag = slice_tag(column, value)
        earlier = known.setdefault(tag, value)
        if earlier != value and bare_label(earlier) != bare_label(value):
            raise RowError(
                f"data.slices: {brief(earlier)} and {brief(value)} in {brief(column)} would both "
                f"be the slice {tag}; rename one"
            )
        if len(known) > MAX_VALUES:
            raise RowError(
                f"data.slices: {brief(column)} has more than {MAX_VALUES} values; slice by a "
                "column that puts them in groups"
            )
        return tag


def _values(cell: Any, column: str) -> Iterator[str]:
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        cell = parse_list(cell)
    for each in cell if isinstance(cell, list) else [cell]:
        if value := as_name(each, column):
            yield value
