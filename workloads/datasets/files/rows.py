"""A file's records as rows, in which each role has its cell."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any

from workloads.datasets.files import columns
from workloads.datasets.files.cells import is_blank, is_number, listed_tokens
from workloads.datasets.files.records import Fields, Record, Row, RowError
from workloads.datasets.files.settings import OwnFiles
from workloads.errors import InputError, brief

Resolve = Callable[[Sequence[str], Collection[str]], dict[str, str]]
"""From a row's names, and those to pass over, to the column of each role."""

_SAMPLED_ROWS = 50
_MOST_NAMED = 8
_WORD = re.compile(r"\w+")


class Rows:
    def __init__(self, records: Iterator[Record], settings: OwnFiles, resolve: Resolve) -> None:
        self.columns: dict[str, str] = {}  # by role
        self.names: dict[str, None] = {}  # of all the columns so far, in order
        self._records, self._settings, self._resolve = records, settings, resolve
        self._sample: list[Fields] = []
        self._passed_over: set[str] = set()
        self._taken: dict[str, str] = {}  # the first column that each role was read from

    def __iter__(self) -> Iterator[Row]:
        head = list(islice(self._records, _SAMPLED_ROWS))
        self._sample = [fields for _, fields in head]
        seen = set()
        for where, fields in head:  # so that a row that lacks a column does not take its rival
            if (names := tuple(fields)) not in seen:
                seen.add(names)
                self.columns |= self._columns_of(where, fields)
        holds_lists = cache(self._holds_lists)
        known: dict[tuple[str, ...], tuple[dict[str, str], bool]] = {}
        for where, fields in chain(head, self._records):
            if (names := tuple(fields)) not in known:
                found = self._take(where, fields)
                known[names] = found, "text" in found and holds_lists(found["text"])
            found, listed = known[names]
            cells = {role: fields[name] for role, name in found.items()}
            if listed:
                cells["text"] = listed_tokens(cells["text"]) or cells["text"]
            yield where, fields, cells

    def lacking(self, role: str) -> str:
        return columns.lacking(role, list(self.names), self._settings)

    def description(self) -> str:
        """Which columns are read, and which are not. Those that might have been come first."""
        unread = sorted(
            (name for name in self.names if name.strip("′") and name not in self.columns.values()),
            key=lambda name: not columns.usual_role(name),
        )
        named = [
            *(brief(name, 40) for name in unread[:_MOST_NAMED]),
            *["…"][: len(unread) > _MOST_NAMED],
        ]
        return columns.described(self.columns) + f"; not read: {', '.join(named)}" * bool(unread)

    def _take(self, where: str, fields: Fields) -> dict[str, str]:
        found = self._columns_of(where, fields)
        self.columns = found | self.columns
        if not self.columns.keys() & {"text", "words"}:
            raise InputError(f"{where}: {self.lacking('text')}")
        for role, name in found.items():
            if (earlier := self._taken.setdefault(role, name)) in self._passed_over:
                raise InputError(f"{where}: {columns.both(earlier, name, role)}")
        return found

    def _columns_of(self, where: str, fields: Fields) -> dict[str, str]:
        names = list(fields)
        self.names |= dict.fromkeys(names)
        try:
            found = self._resolve(names, self._passed_over)
            for role in ("text", "topic", "label"):
                if role in found and self._settings.mapped_columns[role] is None:
                    free = (name for name in names if name not in found.values())
                    rivals = [name for name in free if columns.usual_role(name) == role]
                    if rivals and self._loses(role, found[role], rivals, [*self._sample, fields]):
                        self._passed_over.add(found[role])
                        return self._columns_of(where, fields)
                    self._passed_over.update(rivals)
        except RowError as error:
            raise InputError(f"{where}: {error}") from None
        return found

    def _loses(self, role: str, own: str, rivals: list[str], sample: list[Fields]) -> bool:
        """Whether the column with a role's own name only holds another's tokens.

        It stops where the other column is as likely to be the one that is meant.
        """
        if role not in ("text", "topic"):
            return False
        for rival in (each for each in rivals if each not in self._passed_over):
            pairs = [(row.get(own), row[rival]) for row in sample if _is_prose(row.get(rival))]
            tokens = [(listed_tokens(ours), theirs) for ours, theirs in pairs]
            if _most(bool(ours) and _drawn_from(" ".join(ours), theirs) for ours, theirs in tokens):
                return True
            if role == "text" and _most(_is_abridged(*pair) for pair in pairs):
                raise RowError(
                    f"{brief(own)} looks like {brief(rival)} with words taken out, so either "
                    "could be the text; name one with data.columns.text"
                )
            if role == "topic" and any(columns.plain(a) != columns.plain(b) for a, b in pairs):
                raise RowError(columns.both(own, rival, role))
        return False

    def _holds_lists(self, name: str) -> bool:
        cells = (row.get(name) for row in self._sample)
        return _most(bool(listed_tokens(cell)) for cell in cells if not is_blank(cell))


def _most(truths: Iterable[bool]) -> bool:
    return sum(1 if truth else -1 for truth in truths) > 0


def _is_prose(cell: Any) -> bool:
    return isinstance(cell, str) and not (is_blank(cell) or is_number(cell) or listed_tokens(cell))


def _drawn_from(part: str, whole: str) -> bool:
    """Whether most of its words are there. Their beginnings count, as tokens may be lemmas."""
    stems = {word[:4] for word in _WORD.findall(whole.casefold())}
    words = _WORD.findall(part.casefold())
    return sum(word[:4] in stems for word in words) > 0.7 * len(words)


def _is_abridged(ours: Any, theirs: str) -> bool:
    """Lower-case, and with gaps: a sentence beside its document has none."""
    if not isinstance(ours, str) or ours != ours.lower() or not _drawn_from(ours, theirs):
        return False
    part, whole = (_WORD.findall(each.casefold()) for each in (ours, theirs))
    return len(part) < len(whole) and " ".join(part) not in " ".join(whole)
