"""Read one of a user's files into examples, recording what had to be decided on the way."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from workloads.datasets.files.columns import RowReader, resolve
from workloads.datasets.files.exports import NOT_ANNOTATED, is_untouched
from workloads.datasets.files.formats import records
from workloads.datasets.files.offsets import Offsets
from workloads.datasets.files.records import (
    Fields,
    IncompleteError,
    Remarks,
    RowError,
    as_label,
    as_name,
    as_text,
    clean_text,
    means_no_value,
    text_and_words,
)
from workloads.datasets.files.settings import RATIONALES, OwnFiles
from workloads.datasets.files.slicing import Slicer
from workloads.datasets.files.spans import workers_marks
from workloads.datasets.files.splitting import SIDES, side_named
from workloads.errors import InputError, brief, unknown
from workloads.text.annotators import with_annotations
from workloads.text.examples import Example, Split

MAX_LABELS = 10_000
Labels = Literal["required", "if any", "ignored"]


class _LeftOutError(Exception):
    """Raised for a row that is certainly not an example. The message becomes the warning."""


@dataclass
class Table:
    path: Path
    settings: OwnFiles
    labels: Labels
    examples: Split = field(init=False)
    first_row: str = ""  # the file and line of the first example
    sides: list[str] = field(default_factory=list)  # each row's split, if a column gives it
    first_with: dict[str, str] = field(default_factory=dict)  # where each label first occurs
    _remarks: Remarks = field(default_factory=Remarks)
    _ids: set[str] = field(default_factory=set)
    _label_of: dict[Any, str] = field(default_factory=dict)  # a cache, by the label's cell
    _count: int = 0  # of rows, with those that are left out
    _marks_topics: bool = False
    _unread_sides: set[str] = field(default_factory=set)  # in a file that is itself one split
    _without_topic: Remarks = field(default_factory=Remarks)  # shown only if other rows have one

    def __post_init__(self) -> None:
        unread = ["label"] if self.labels == "ignored" else []
        resolver = partial(resolve, settings=self.settings, unread=unread)
        self._rows = RowReader(
            records(self.path, self.settings, self._remarks), self.settings, resolver
        )
        self._offsets = Offsets(self.settings, self._remarks)
        self._slicer = Slicer(self.settings.slice_columns)

    @classmethod
    def read(
        cls, path: Path, settings: OwnFiles, remarks: Remarks, labels: Labels = "required"
    ) -> "Table":
        table = cls(path, settings, labels)
        table.examples = Split.of(table._examples())
        table.examples = table.examples.marking_topics(table._marks_topics)
        table._ids.clear()
        if labels == "if any" and "" in table.first_with and not table.lacks_labels:
            return cls.read(path, settings, remarks)  # the first label came late in the file
        remarks.update(table._remarks)
        if not len(table.examples):
            raise InputError(" ".join([f"{path}: the file has no rows.", *remarks]))
        if table.examples.paired:
            remarks.update(table._without_topic)
        if len(table._unread_sides) > 1:
            remarks.add(str(path), "its split column is not read, as it would be for a data.file")
        optional = [] if settings.file else [*RATIONALES, "split"]  # one of several may lack them
        if labels == "ignored":
            optional.append("label")
        for role, wanted in settings.mapped_columns.items():
            if wanted and role not in (*table.columns, *optional):
                raise InputError(f"{path}: {table._rows.lacking(role)}")
        return table

    @property
    def columns(self) -> dict[str, str]:
        """The column of each role."""
        return self._rows.columns

    @property
    def lacks_labels(self) -> str | None:
        """The message that says that there is no label column, or None if there is one."""
        return None if "label" in self.columns else self._rows.lacking("label")

    @property
    def note(self) -> str:
        """A note for the plan that says which columns were read."""
        return f"In {self.path.name}, {self._rows.description(self._slicer.found.values())}."

    def check_slices(self) -> None:
        """Refuse a table of test rows that lacks a column of `data.slices`."""
        for wanted in self.settings.slice_columns:
            if wanted not in self._slicer.found:
                problem = unknown("column", wanted, self._rows.names)
                raise InputError(f"{self.path}: data.slices: {problem}")

    def by_side(self) -> dict[str, Split]:
        """Return the examples by their split column, or {} if there is none."""
        sides = np.array(self.sides, dtype="U5")
        rows = {side: np.flatnonzero(sides == side) for side in SIDES}
        return {side: self.examples.take(own) for side, own in rows.items() if len(own)}

    def _examples(self) -> Iterator[Example]:
        for where, fields, cells in self._offsets.scanned(self._rows):
            self._count += 1
            try:
                yield self._example(where, fields, cells)
            except _LeftOutError as reason:
                self._remarks.add(where, str(reason))
            except IncompleteError as error:
                if not self.settings.skip_incomplete:
                    advice = "data.skip_incomplete: true leaves such rows out"
                    raise InputError(f"{where}: {error}; {advice}") from None
                cause = re.sub(r"(: it quotes|; ).*", "", str(error))  # without this row's details
                self._remarks.add(where, f"{cause}, so the row is left out")
            except RowError as error:
                raise InputError(f"{where}: {error}") from None

    def _example(self, where: str, fields: Fields, cells: Fields) -> Example:
        raw, words = text_and_words(cells)
        if not raw.strip():
            raise IncompleteError("'text' is missing or empty")
        label = self._label(fields, cells)
        example = self._marked(where, cells, raw, words)
        if not example.topic:
            self._without_topic.add(where, "a row has no topic, though others do")
        if label not in self.first_with:
            if len(self.first_with) == MAX_LABELS:
                raise RowError(
                    f"there are more than {MAX_LABELS:,} labels; data.columns.label should name a "
                    "column of classes, not of scores or ids"
                )
            self.first_with[label] = where
            self.first_row = self.first_row or where
        if self.settings.is_one_file and self.settings.split_by in ("auto", "column"):
            self._add_side(cells.get("split"))
        elif not self.settings.is_one_file and (side := side_named(str(cells.get("split")))):
            self._unread_sides.add(side)
        tags = self._slicer.tags(fields)
        return example._replace(id=self._id(cells.get("id")), label=label, tags=tags)

    def _marked(self, where: str, cells: Fields, raw: str, words: Any) -> Example:
        """Return a row's text, topic and rationales. Its own rationale wins over its workers'."""
        example = self._offsets.marked(where, cells, raw, words)
        unwanted = self.settings.rationale is False and self.settings.worker_rationales is None
        workers = [] if unwanted else workers_marks(cells.get("worker_rationales"))
        people = [self._offsets.marked(where, cells | marks, raw, words) for marks in workers]
        self._marks_topics |= any(each.marks_topic for each in (example, *people))
        own = example.rationale
        if people:
            example = with_annotations(example, [each.rationale or () for each in people])
        elif own == ():
            self._remarks.add(where, "an empty rationale counts as none")
        return example._replace(rationale=own or example.rationale or None)

    def _label(self, fields: Fields, cells: Fields) -> str:
        cell = cells.get("label")
        if type(cell) in (str, int) and cell in self._label_of:
            return self._label_of[cell]
        if self.labels != "required" and "label" not in self.columns:
            return ""
        if not (label := as_label(cell)):
            if is_untouched(fields, cells):
                raise _LeftOutError(NOT_ANNOTATED)
            if self.lacks_labels and not self.settings.skip_incomplete:
                raise RowError(self.lacks_labels)
            raise IncompleteError("'label' is missing or empty")
        if label not in self.first_with:
            if label.casefold() in self.settings.marks_of_no_label:
                raise _LeftOutError(f"a row whose label is {brief(label)} is left out")
            if means_no_value(label) and not self.settings.keeps(label):
                raise IncompleteError(
                    f"'label' is missing: {brief(label)} stands for an empty cell, unless "
                    f"data.keep_labels: {brief(label)} makes it a class"
                )
        if type(cell) in (str, int):
            self._label_of[cell] = label
        return label

    def _add_side(self, cell: Any) -> None:
        if cell is None and not self.sides:
            return
        name = as_text(cell, "split").strip()
        if side := side_named(name):
            self.sides.append(side)
        rows = len(self._ids) + 1  # so far, with this one
        if (name and not side) or 0 < len(self.sides) < rows:
            fault = "an earlier row has no split" if side else f"the split is {brief(name)}"
            raise RowError(
                f"{fault}, but every row's should be train, dev or test; "
                "data.split_by: text ignores the column"
            )

    def _id(self, cell: Any) -> str:
        id_ = as_name(cell, "id") or str(self._count)
        if id_ in self._ids:
            raise RowError(
                f"an earlier row has the id {brief(id_)} too; "
                "data.columns.id: false numbers the rows"
            )
        self._ids.add(id_)
        return id_


def from_texts(texts: str | Sequence[str], topics: str | Sequence[str] | None) -> Split:
    """Make a split of one text or several. One topic can serve them all."""
    texts = [texts] if isinstance(texts, str) else list(texts)
    each = [topics] * len(texts) if topics is None or isinstance(topics, str) else list(topics)
    if not texts or len(each) != len(texts):
        raise InputError(f"there are {len(texts):,} texts and {len(each):,} topics")
    return unlabelled(zip(texts, each, strict=True))


def unlabelled(rows: Iterable[tuple[Any, Any]]) -> Split:
    """Make a split of (text, topic) pairs, cleaned as a file's would be."""

    def examples() -> Iterator[Example]:
        for number, cells in enumerate(rows, start=1):
            try:
                text, topic = map(clean_text, map(as_text, cells, ("text", "topic")))
            except RowError as error:
                raise InputError(f"text {number}: {error}") from None
            if not text:
                raise InputError(f"text {number} is empty")
            yield Example(str(number), text, "", topic or None)

    return Split.of(examples())
