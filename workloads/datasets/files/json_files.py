"""Read JSON and JSON Lines, which are told apart by their content."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from workloads.datasets.archives import DAMAGED
from workloads.datasets.files.columns import recognised
from workloads.datasets.files.decoding import TextFile, too_long
from workloads.datasets.files.records import MAX_NESTING, MAX_ROW_CHARACTERS, Record
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.files.splitting import side_named
from workloads.errors import InputError, brief

_CHUNK = 1 << 20
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_DECODER = json.JSONDecoder(strict=False)  # allow a raw tab inside a string


def read_json(file: TextFile) -> Iterator[Record]:
    with file.open() as text:
        values = JsonValues(text, str(file.path))
        for number, (where, value) in enumerate(values):
            alone = number == 0 and not values.in_list and not values.next_character()
            if alone and isinstance(value, dict) and (rows := _unwrapped(value)):
                for place, row in enumerate(rows, start=1):
                    yield as_record(f"{file.path}, row {place}", row)
            else:
                yield as_record(where, value)


class JsonValues:
    """Iterates over a text's JSON values or, if it is one list, over the list's items.

    `json.load` would hold a large file in memory whole, and could not give each row's line.
    """

    def __init__(self, text: TextIO, name: str) -> None:
        self._text, self._name = text, name
        self._buffer, self._position, self._line = "", 0, 1
        self.in_list = self.next_character() == "["
        self._position += self.in_list

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        number = 0
        while (character := self.next_character()) and not (self.in_list and character == "]"):
            number += 1
            where = f"{self._name}, line {self._line}"
            if self.in_list:
                where += f", row {number}"
            yield where, self._value(where)
        self._position += 1
        if self.in_list and (not character or self.next_character()):
            problem = "more follows the list" if character else f"the list never ends; {DAMAGED}"
            raise InputError(f"{self._name}, line {self._line}: {problem}")

    def next_character(self) -> str:
        """Return the first character of the next value, or "" at the end."""
        while True:
            gap = _BETWEEN_VALUES.match(self._buffer, self._position)
            self._move_to(gap.end() if gap else self._position)
            if self._position < len(self._buffer) or not self._read_more():
                return self._buffer[self._position : self._position + 1]

    def _value(self, where: str) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
                break
            except RecursionError:
                raise _too_deep(where) from None
            except ValueError as error:
                # The error may only mean that the buffer ends inside the value.
                near_the_end = len(self._buffer) - len("-Infinity") - 3
                if isinstance(error, json.JSONDecodeError) and (
                    error.msg.startswith("Unterminated") or error.pos > near_the_end
                ):
                    if len(self._buffer) - self._position > MAX_ROW_CHARACTERS:
                        raise too_long(where) from None
                    if self._read_more():
                        continue
                reason = getattr(error, "msg", "a number is too long").removesuffix(" at")
                raise InputError(f"{where}: this is not a whole JSON object ({reason})") from None
        opened = sum(self._buffer.count(bracket, self._position, end) for bracket in "[{")
        if opened > MAX_NESTING and _depth(value) > MAX_NESTING:
            raise _too_deep(where)
        self._move_to(end)
        return value

    def _move_to(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        rest = self._buffer[self._position :]
        more = self._text.read(max(_CHUNK, len(rest) // 2))
        self._buffer, self._position = rest + more, 0
        return bool(more)


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, list | dict)]:
        level = [x for each in level for x in (each.values() if isinstance(each, dict) else each)]
        depth += 1
    return depth


def _too_deep(where: str) -> InputError:
    return InputError(f"{where}: lists and objects may be nested at most {MAX_NESTING} deep")


def as_record(where: str, value: Any) -> Record:
    if not isinstance(value, dict):
        raise InputError(f"{where}: a row should be a JSON object, not {brief(value)}")
    return Record(where, value)


def _unwrapped(document: dict[str, Any]) -> list[Any] | None:
    """Return the rows of an object that is a whole table, as pandas or people lay one out."""
    values = list(document.values())
    tables = {
        name: rows
        for name, rows in document.items()
        if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows)
    }
    if tables and all(map(side_named, tables)):  # {"train": [rows], "test": [rows]}
        return [{"split": name} | row for name, rows in tables.items() for row in rows]
    strings = [name for name, value in document.items() if isinstance(value, str)]
    if len(tables) == 1 and not ("annotations" in document or recognised(strings, OwnFiles())):
        return next(iter(tables.values()))  # {"data": [rows]}, perhaps beside metadata
    match document:  # pandas's orient="split"
        case {"columns": [*names], "data": [*rows]} if all(isinstance(r, list) for r in rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    if all(isinstance(each, list) and len(each) == len(values[0]) for each in values):
        # {column: [cells]}
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if all(isinstance(each, dict) for each in values):
        if all(map(str.isdigit, values[0])) or recognised(document, OwnFiles()):
            # {column: {row: cell}}, which is pandas's default
            return [{name: each.get(row) for name, each in document.items()} for row in values[0]]
        return values  # {id: row}
    return None
