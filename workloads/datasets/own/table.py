"""One of a user's files as examples, with what had to be decided in reading it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from workloads.datasets.own import columns
from workloads.datasets.own.cells import as_label, as_name, as_text, text_and_words
from workloads.datasets.own.formats import records
from workloads.datasets.own.records import Remarks, RowError
from workloads.datasets.own.settings import OwnFiles
from workloads.datasets.own.spans import spans_of, tidied
from workloads.datasets.own.splitting import SIDES, side_named
from workloads.errors import InputError, brief
from workloads.examples import Example, Split

MAX_LABELS = 10_000
Labels = Literal["required", "if any", "ignored"]


class _IncompleteError(RowError):
    pass


@dataclass
class Table:
    path: Path
    settings: OwnFiles
    remarks: Remarks
    labels: Labels
    examples: Split = field(init=False)
    sides: list[str] = field(default_factory=list)  # of each row, if a column says
    columns: dict[str, str] = field(default_factory=dict)  # by role
    first_with: dict[str, str] = field(default_factory=dict)  # where each label first comes
    lacks_labels: str | None = None  # why, if no row has a column for one
    _ids: set[str] = field(default_factory=set)
    _names: dict[tuple[str, ...], dict[str, str]] = field(default_factory=dict)
    _rows: int = 0
    _unread_sides: set[str] = field(default_factory=set)
    _without_topic: Remarks = field(default_factory=Remarks)

    @classmethod
    def read(
        cls, path: Path, settings: OwnFiles, remarks: Remarks, labels: Labels = "required"
    ) -> "Table":
        table = cls(path, settings, remarks, labels)
        table.examples = Split.of(table._examples())
        table._ids.clear()
        if not len(table.examples):
            raise InputError(" ".join([f"{path}: the file has no rows.", *remarks]))
        if table.examples.paired:
            remarks.update(table._without_topic)
        if len(table._unread_sides) > 1:
            remarks.add(str(path), "its split column is not read, as it would be for a data.file")
        optional = () if settings.file else ("rationale", "split")  # to one file of several
        for role, wanted in settings.mapped_columns.items():
            if wanted and role not in (*table.columns, *optional):
                names = next(iter(table._names))
                raise InputError(f"{path}: {columns.lacking(role, names, settings)}")
        return table

    def by_side(self) -> dict[str, Split]:
        """Empty if no column says."""
        sides = np.array(self.sides, dtype="U5")
        rows = {side: np.flatnonzero(sides == side) for side in SIDES}
        return {side: self.examples.take(own) for side, own in rows.items() if len(own)}

    def _examples(self) -> Iterator[Example]:
        for where, fields in records(self.path, self.settings, self.remarks):
            self._rows += 1
            try:
                yield self._example(where, fields)
            except _IncompleteError as error:
                if not self.settings.skip_incomplete:
                    advice = "data.skip_incomplete: true leaves such rows out"
                    raise InputError(f"{where}: {error}; {advice}") from None
                self.remarks.add(where, f"{error}, so the row is left out")
            except RowError as error:
                raise InputError(f"{where}: {error}") from None

    def _example(self, where: str, fields: dict[str, Any]) -> Example:
        names = self._columns_of(fields)
        cells = {role: fields[name] for role, name in names.items()}
        raw, words = text_and_words(cells)
        if not raw.strip():
            raise _IncompleteError("'text' is missing or empty")
        label = "" if self.labels == "ignored" else as_label(cells.get("label"))
        if not label and (
            self.labels == "required" or (self.labels == "if any" and not self.lacks_labels)
        ):
            raise _IncompleteError("'label' is missing or empty")
        spans = spans_of(cells.get("rationale"), raw, words, partial(self.remarks.add, where))
        text, rationale = tidied(raw, spans or ())
        if spans is not None and not rationale:
            self.remarks.add(where, "an empty rationale counts as none")
        topic = tidied(as_text(cells["topic"], "topic"))[0] if "topic" in cells else None
        if not topic:
            self._without_topic.add(where, "a row has no topic, though others do")
        if label not in self.first_with:
            self._add_label(label, where)
        if self.settings.file and self.settings.split_by in ("auto", "column"):
            self._add_side(cells.get("split"))
        elif not self.settings.file and (side := side_named(str(cells.get("split")))):
            self._unread_sides.add(side)
        return Example(self._id(cells.get("id")), text, label, topic or None, rationale or None)

    def _columns_of(self, fields: dict[str, Any]) -> dict[str, str]:
        names = tuple(fields)
        if (found := self._names.get(names)) is None:
            found = self._names[names] = columns.resolve(
                names, self.settings, ["label"] * (self.labels == "ignored")
            )
            self.columns = found | self.columns
            if not self.columns.keys() & {"text", "words"}:
                raise RowError(columns.lacking("text", names, self.settings))
            labels = "label" in self.columns
            self.lacks_labels = None if labels else columns.lacking("label", names, self.settings)
            if (
                self.lacks_labels
                and self.labels == "required"
                and not self.settings.skip_incomplete
            ):
                raise RowError(self.lacks_labels)
        return found

    def _add_label(self, label: str, where: str) -> None:
        if len(self.first_with) == MAX_LABELS:
            raise RowError(f"there are more than {MAX_LABELS:,} labels; is that the right column?")
        self.first_with[label] = where

    def _add_side(self, cell: Any) -> None:
        if cell is None and not self.sides:
            return
        name = as_text(cell, "split").strip()
        if side := side_named(name):
            self.sides.append(side)
        if (name and not side) or 0 < len(self.sides) <= len(self._ids):
            fault = "an earlier row has no split" if side else f"the split is {brief(name)}"
            raise RowError(
                f"{fault}, but every row's should be train, dev or test; "
                "data.split_by: text ignores the column"
            )

    def _id(self, cell: Any) -> str:
        id_ = as_name(cell, "id") or str(self._rows)
        if id_ in self._ids:
            raise RowError(
                f"an earlier row has the id {brief(id_)} too; "
                "data.columns.id: false numbers the rows"
            )
        self._ids.add(id_)
        return id_


def unlabelled(rows: Iterable[tuple[Any, Any]]) -> Split:
    """Texts and topics that come from no file, tidied as a file's are."""

    def examples() -> Iterator[Example]:
        for number, cells in enumerate(rows, start=1):
            try:
                text, topic = (tidied(each)[0] for each in map(as_text, cells, ("text", "topic")))
            except RowError as error:
                raise InputError(f"text {number}: {error}") from None
            if not text:
                raise InputError(f"text {number} is empty")
            yield Example(str(number), text, "", topic or None)

    return Split.of(examples())
