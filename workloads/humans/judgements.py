"""Read workers' labels and highlights, from a tool's export or a table with a row for each."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from workloads.datasets.files.columns import RowReader, plain, resolve
from workloads.datasets.files.exports import NOT_ANNOTATED
from workloads.datasets.files.formats import records
from workloads.datasets.files.offsets import Offsets
from workloads.datasets.files.records import (
    Fields,
    Remarks,
    RowError,
    as_label,
    as_name,
    as_text,
    means_no_value,
    text_and_words,
)
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.files.splitting import side_named
from workloads.errors import InputError, brief
from workloads.text.examples import Example

USUAL_NAMES = {
    "worker": "worker worker_id annotator annotator_id completed_by rater coder user",
    "choice": "choice worker_label answer",
    "gold": "gold gold_label",
    "positions": "positions word_indices",
    "topic_positions": "topic_positions",
}
_ESNLI_POSITIONS = {"premise": 1, "sentence1": 1, "hypothesis": 2, "sentence2": 2}
_PRODIGY_WORKERS = ("_annotator_id", "_session_id")
_MARKS = {"rationale", "positions", "topic_rationale", "topic_positions"}  # a file needs one
_IDS = ("exampleid", "pairid", "taskid", "itemid")


class Judgement(NamedTuple):
    where: str
    example: Example  # with the gold label, if there is one, and this worker's marks
    worker: str  # empty if the file names none
    choice: str  # the worker's label; empty if none was given
    side: str
    has_a_range: bool  # whether the task said how many words to mark
    serial: int = 0  # Label Studio's annotation id; its flat exports list the newest first


@dataclass
class JudgementFile:
    path: Path
    settings: OwnFiles
    named: dict[str, str]  # the columns that the user gave for the roles of USUAL_NAMES
    remarks: Remarks

    def __post_init__(self) -> None:
        self.columns: dict[str, str] = {}  # by role
        self._offsets = Offsets(self.settings, self.remarks)

    def __iter__(self) -> Iterator[Judgement]:
        source = records(self.path, self.settings, self.remarks, by_worker=self.named)
        rows, any_found = RowReader(source, self.settings, self._resolve), False
        for where, fields, cells in self._offsets.scanned(rows):
            try:
                judgement = self._judgement(where, fields, cells)
            except RowError as error:
                raise InputError(f"{where}: {error}") from None
            of_label_studio = judgement.has_a_range or "annotation_id" in fields
            untouched = cells.get("choice") == [] or (of_label_studio and not judgement.worker)
            if untouched and not (judgement.choice or judgement.example.rationale):
                self.remarks.add(where, NOT_ANNOTATED)
            else:
                yield judgement
                any_found = True
        self.columns = rows.columns
        if not any_found:
            raise InputError(" ".join([f"{self.path}: the file has no judgements.", *self.remarks]))
        self._check_columns(rows)

    def _check_columns(self, rows: RowReader) -> None:
        """Refuse a file that lacks a column that the user named, or has no column of marks."""
        for role, name in self.named.items():
            if role not in self.columns:
                raise InputError(
                    f"{self.path}: there is no column {brief(name)} ({_option(role)}) "
                    f"among {brief(list(rows.names), 200)}"
                )
        for role, column in self.settings.mapped_columns.items():
            read_as = {"choice", "gold"} if role == "label" else {role}
            if column and read_as.isdisjoint(self.columns):
                raise InputError(f"{self.path}: {rows.lacking(role)}")
        if _MARKS.isdisjoint(self.columns):
            raise InputError(f"{self.path}: {rows.lacking('rationale')}")

    def _judgement(self, where: str, fields: Fields, cells: Fields) -> Judgement:
        raw, words = text_and_words(cells)
        if not raw.strip():
            raise RowError("'text' is missing or empty")
        if "positions" in cells:
            count = len(words if isinstance(words, list) else raw.split())
            cells["rationale"] = _mask(cells["positions"], count)
        if "topic_positions" in cells:
            count = len(as_text(cells.get("topic"), "topic").split())
            cells["topic_rationale"] = _mask(cells["topic_positions"], count)
        marked = self._offsets.marked(where, cells, raw, words)
        id_, worker, side = (as_name(cells.get(r), r) for r in ("id", "worker", "split"))
        if side and not side_named(side):
            raise RowError(f"the split is {brief(side)}, but should be train, dev or test")
        gold, choice = self._label(cells.get("gold")), self._label(cells.get("choice"))
        example = marked._replace(id=id_, label=gold, rationale=marked.rationale or ())
        serial = str(fields.get("annotation_id"))[:18]
        return Judgement(
            where,
            example,
            worker,
            choice,
            side_named(side) or "",
            has_a_range="how_many" in fields,
            serial=int(serial) if serial.isdecimal() else 0,
        )

    def _label(self, cell: Any) -> str:
        label = as_label(cell)
        if label.casefold() in self.settings.marks_of_no_label:
            return ""
        if means_no_value(label) and not self.settings.keeps(label):
            raise RowError(
                f"the label {brief(label)} usually stands for an empty cell; data.missing_labels: "
                f"{brief(label)} reads it as one, and data.keep_labels: {brief(label)} as a label"
            )
        return label

    def _resolve(self, names: Sequence[str], ignored: Container[str]) -> dict[str, str]:
        """Find each role's column. `label` is gold beside a `choice`, and else the worker's."""
        own = {role: name for role in USUAL_NAMES if (name := self._column(role, names))}
        if prodigys := [name for name in _PRODIGY_WORKERS if name in names]:
            own.setdefault("worker", prodigys[0])
        rest = [name for name in names if name not in own.values()]
        hidden = {name for name in names if name in ignored or name not in rest}
        found = resolve(names, hidden, self.settings)
        if label := found.pop("label", None):
            found["gold" if "choice" in own else "choice"] = label
        by_plain_name = {plain(name): name for name in rest}
        if ids := [by_plain_name[name] for name in _IDS if name in by_plain_name]:
            found["id"] = ids[0]
        # e-SNLI has a column of highlighted positions for each of its two sentences.
        for part, role in (("text", "positions"), ("topic", "topic_positions")):
            sentence = _ESNLI_POSITIONS.get(plain(found.get(part)))
            wanted = part == "text" or self.settings.topic_rationale is None
            if wanted and (positions := by_plain_name.get(f"sentence{sentence}highlighted")):
                found[role] = positions
        return found | own

    def _column(self, role: str, names: Sequence[str]) -> str | None:
        wanted = [self.named[role]] if role in self.named else USUAL_NAMES[role].split()
        if role in self.named and wanted[0] not in names:  # in a table with no header
            wanted.append(f"column {wanted[0]}")
        taken = {*self.settings.mapped_columns.values(), *self.named.values()}
        taken.discard(self.named.get(role))
        found = [n for n in names if plain(n) in map(plain, wanted) and n not in taken]
        found = [name for name in found if plain(name) == role] or found  # its own name wins
        if len(found) > 1:
            both = f"{brief(found[0])} and {brief(found[1])}"
            raise RowError(f"{both} could both be the {role}; name one with {_option(role)}")
        return found[0] if found else None


def _option(role: str) -> str:
    return f"--{role.replace('_', '-')}"


def _mask(cell: Any, words: int) -> list[int]:
    """Convert words' positions, such as `3,6,4` or `{}` for none, to a 0 or 1 for each word."""
    listed = " ".join(map(str, cell)) if isinstance(cell, list) else as_text(cell, "positions")
    mask = [0] * words
    for position in re.findall(r"[^\s,;\[\]{}()]+", listed):
        if not (position.isdecimal() and len(position) < 10 and int(position) < words):
            raise RowError(f"{brief(position)} is not a word's position, from 0 to {words - 1:,}")
        mask[int(position)] = 1
    return mask
