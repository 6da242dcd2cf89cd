"""Decide which of a table's columns has each role: the text, the label, the topic and so on."""

import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any

from workloads.datasets.files.records import (
    Fields,
    Record,
    Row,
    RowError,
    is_blank,
    is_number,
    listed_tokens,
)
from workloads.datasets.files.settings import OwnFiles
from workloads.errors import InputError, brief

USUAL_NAMES = {
    "text": "text tweet tweet_text post sentence review comment comment_text content body document "
    "argument premise sentence1 question1 text_a",
    "label": "label labels stance gold_label class category sentiment polarity classification cats",
    "topic": "topic target topic_str claim aspect question query hypothesis sentence2 question2 "
    "text_b",
    "rationale": "rationale rationales spans highlights mask rationale_mask word_scores weights",
    "topic_rationale": "topic_rationale",
    "worker_rationales": "worker_rationales",
    "id": "id uid guid idx new_id example_id",
    "split": "split set subset partition",
    "words": "tokens words",
}

Resolve = Callable[[Sequence[str], Collection[str]], dict[str, str]]
"""Takes a row's column names and those to ignore, and returns the column of each role."""

_SAMPLED_ROWS = 50
_MAX_NAMED = 8
_WORD = re.compile(r"\w+")


def plain(name: object) -> str:
    """Fold a column's name for comparison, dropping case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


_ROLES = {plain(name): role for role, names in USUAL_NAMES.items() for name in names.split()}


def usual_role(name: object) -> str | None:
    """Return the usual role of a column with this name, ignoring a number as in `Target 1`."""
    return _ROLES.get(plain(name)) or _ROLES.get(plain(name).rstrip("0123456789"))


def recognised(names: Iterable[object], settings: OwnFiles) -> int:
    """Count the roles among these names, or 0 if none is a text. A title row scores 0."""
    given = settings.mapped_columns.items()
    mapped = {plain(name): role for role, name in given if name and isinstance(name, str)}
    roles = {mapped.get(plain(name)) or usual_role(name) for name in names} - {None}
    return len(roles) if roles & {"text", "words"} else 0


def resolve(
    names: Sequence[str], ignored: Container[str], settings: OwnFiles, unread: Container[str] = ()
) -> dict[str, str]:
    """Return the column of each role that has one. A role's own name wins over its synonyms."""
    given: dict[str, list[str]] = {}
    for role, wanted in settings.mapped_columns.items():
        if isinstance(wanted, int):  # a position, or False for no column
            given[role] = list(names[wanted - 1 : wanted]) if wanted else []
        elif wanted is not None:
            alike = [wanted] if wanted in names else [n for n in names if plain(n) == plain(wanted)]
            given[role] = alike if wanted else []
    taken = {plain(name) for found in given.values() for name in found}
    free = [name for name in names if plain(name) not in taken and name not in ignored]
    columns = {}
    for role in USUAL_NAMES:
        if role in unread:
            continue
        usual = [name for name in free if usual_role(name) == role]
        found = given.get(role, [name for name in usual if plain(name) == role] or usual)
        if len(found) > 1 and role != "words":
            raise RowError(_ambiguous(found[0], found[1], role))
        if found:
            columns[role] = found[0]
    for role in ("text", "topic"):
        if role in columns and columns[role] == columns.get("label"):
            raise RowError(
                f"{brief(columns[role])} cannot be both the {role} and the label; "
                f"name another with data.columns.{role}"
            )
    return columns


def _ambiguous(first: str, second: str, role: str) -> str:
    return (
        f"{brief(first)} and {brief(second)} could both be the {role}; "
        f"name one with data.columns.{role}"
    )


def described(columns: Mapping[str, str]) -> str:
    return ", ".join(f"{role} is {brief(name)}" for role, name in columns.items())


class RowReader:
    """Iterates over a file's records, and adds to each its cells by role.

    JSON records may differ in their fields, so columns are resolved for each set of names.
    """

    def __init__(self, records: Iterator[Record], settings: OwnFiles, resolve: Resolve) -> None:
        self.columns: dict[str, str] = {}  # by role
        self.names: dict[str, None] = {}  # of all the columns so far, in order
        self._records, self._settings, self._resolve = records, settings, resolve
        self._sample: list[Fields] = []
        self._ignored: set[str] = set()
        self._taken: dict[str, str] = {}  # the first column that each role was read from

    def __iter__(self) -> Iterator[Row]:
        head = list(islice(self._records, _SAMPLED_ROWS))
        self._sample = [fields for _, fields in head]
        seen = set()
        for where, fields in head:  # so that a row that lacks a column does not use another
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
        """Return the message that says that no column has this role."""
        among = f"among {brief(list(self.names), 200)}"
        if wanted := self._settings.mapped_columns.get(role):
            return f"there is no column {brief(wanted)} (data.columns.{role}) {among}"
        advice = f"name it with data.columns.{role}, in the sweep file or by --set"
        if role == "text":
            advice += ", or give its position from 1 if the table has no header"
        return f"there is no column '{role}' {among}; {advice}"

    def description(self, sliced: Collection[str] = ()) -> str:
        """Say which columns are read and which are not, listing those with usual names first."""
        read = {*self.columns.values(), *sliced}
        unread = sorted(
            (name for name in self.names if name.strip("′") and name not in read),
            key=lambda name: not usual_role(name),
        )
        parts = [described(self.columns)]
        if sliced:
            parts.append(f"sliced by {', '.join(map(brief, sliced))}")
        if unread:
            named = ", ".join(brief(name, 40) for name in unread[:_MAX_NAMED])
            more = ", …" if len(unread) > _MAX_NAMED else ""
            parts.append(f"not read: {named}{more}")
        return "; ".join(parts)

    def _take(self, where: str, fields: Fields) -> dict[str, str]:
        """Return the columns to read a record from, and check them against earlier records'."""
        found = self._columns_of(where, fields)
        self.columns = found | self.columns
        if not self.columns.keys() & {"text", "words"}:
            raise InputError(f"{where}: {self.lacking('text')}")
        for role, name in found.items():
            if (earlier := self._taken.setdefault(role, name)) in self._ignored:
                raise InputError(f"{where}: {_ambiguous(earlier, name, role)}")
        return found

    def _columns_of(self, where: str, fields: Fields) -> dict[str, str]:
        """Resolve a record's columns. The losing candidates for a role are ignored from then on."""
        names = list(fields)
        self.names |= dict.fromkeys(names)
        try:
            found = self._resolve(names, self._ignored)
            for role in ("text", "topic", "label"):
                if role in found and self._settings.mapped_columns[role] is None:
                    free = (name for name in names if name not in found.values())
                    others = [name for name in free if usual_role(name) == role]
                    if others and self._holds_tokens_of_another(role, found[role], others, fields):
                        self._ignored.add(found[role])
                        return self._columns_of(where, fields)
                    self._ignored.update(others)
        except RowError as error:
            raise InputError(f"{where}: {error}") from None
        return found

    def _holds_tokens_of_another(
        self, role: str, own: str, others: list[str], fields: Fields
    ) -> bool:
        """Whether the column chosen for a role only holds the tokens of one of the `others`.

        Raises RowError if another column is as likely to be the one that is meant.
        """
        if role not in ("text", "topic"):
            return False
        sample = [*self._sample, fields]
        for other in (each for each in others if each not in self._ignored):
            pairs = [(row.get(own), row[other]) for row in sample if _is_prose(row.get(other))]
            tokens = [(listed_tokens(ours), theirs) for ours, theirs in pairs]
            if _mostly(
                bool(ours) and _drawn_from(" ".join(ours), theirs) for ours, theirs in tokens
            ):
                return True
            if role == "text" and _mostly(_is_abridged(*pair) for pair in pairs):
                raise RowError(
                    f"{brief(own)} looks like {brief(other)} with words taken out, so either "
                    "could be the text; name one with data.columns.text"
                )
            if role == "topic" and any(plain(a) != plain(b) for a, b in pairs):
                raise RowError(_ambiguous(own, other, role))
        return False

    def _holds_lists(self, name: str) -> bool:
        cells = (row.get(name) for row in self._sample)
        return _mostly(bool(listed_tokens(cell)) for cell in cells if not is_blank(cell))


def _mostly(truths: Iterable[bool]) -> bool:
    return sum(1 if truth else -1 for truth in truths) > 0


def _is_prose(cell: Any) -> bool:
    return isinstance(cell, str) and not (is_blank(cell) or is_number(cell) or listed_tokens(cell))


def _drawn_from(part: str, whole: str) -> bool:
    """Whether most words of `part` are in `whole`. Prefixes are compared, to allow for lemmas."""
    stems = {word[:4] for word in _WORD.findall(whole.casefold())}
    words = _WORD.findall(part.casefold())
    return sum(word[:4] in stems for word in words) > 0.7 * len(words)


def _is_abridged(ours: Any, theirs: str) -> bool:
    """Whether `ours` is `theirs` in lower case with words removed, and not just an excerpt."""
    if not isinstance(ours, str) or ours != ours.lower() or not _drawn_from(ours, theirs):
        return False
    part, whole = (_WORD.findall(each.casefold()) for each in (ours, theirs))
    return len(part) < len(whole) and " ".join(part) not in " ".join(whole)
