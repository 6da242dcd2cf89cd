"""ERASER's layout (DeYoung et al. 2020): annotations that point into documents kept apart."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any

from workloads.datasets.archives import Document, documents_in, open_bytes
from workloads.datasets.files.json_files import JsonValues, as_record
from workloads.datasets.files.records import Record, Remarks, RowError
from workloads.datasets.files.spans import MISALIGNED, Remark, quotes
from workloads.errors import InputError, brief

_SPLITS = ("train.jsonl", "val.jsonl", "test.jsonl")
_DOCUMENTS = ("docs/*", "docs.jsonl")
_OF_AN_ANNOTATION = {"annotation_id", "evidences"}
_MAX_FILE_BYTES = 10**9
_TOKEN = re.compile("[^ \r\n]+")


def read_whole(path: Path, remarks: Remarks) -> Iterator[Record]:
    """A folder or an archive with all three splits."""
    layout = _Layout.at(path, *_SPLITS, *_DOCUMENTS)
    if not layout.annotations:
        raise InputError(
            f"{path}: a folder or an archive should have ERASER's layout, with "
            f"{', '.join(_SPLITS)} and docs/; of any other data, give the files themselves"
        )
    yield from _without_a_constant_query(layout.joined(layout.annotations, remarks), path, remarks)


def with_documents(records: Iterator[Record], folder: Path, remarks: Remarks) -> Iterator[Record]:
    """The records as they are, unless they are one split's annotations."""
    first = list(islice(records, 1))
    if not (first and first[0].fields.keys() >= _OF_AN_ANNOTATION):
        return chain(first, records)
    rows = _Layout.at(folder, *_DOCUMENTS).joined(chain(first, records), remarks)
    return _without_a_constant_query(rows, folder, remarks)


def needs_documents(path: Path) -> bool:
    """Whether the file's first line looks like an annotation's."""
    with open_bytes(path) as stream:
        line = stream.readline(10**6)
    return all(f'"{name}":'.encode() in line for name in _OF_AN_ANNOTATION)


def files_read_with(path: Path) -> list[Path]:
    """Whatever may change what a path reads as."""
    if path.is_dir():
        return list(path.rglob("*"))
    return [path, *(file for pattern in _DOCUMENTS for file in path.parent.glob(pattern))]


@dataclass
class _Layout:
    texts: dict[str, str] = field(default_factory=dict)
    annotations: list[Record] = field(default_factory=list)

    @classmethod
    def at(cls, path: Path, *patterns: str) -> "_Layout":
        layout, splits = cls(), dict[str, Document]()
        for file in documents_in(path, patterns, _MAX_FILE_BYTES):
            name = file.path.name
            if file.path.parent.name == "docs":
                layout.texts[name] = _decoded(file)
            elif name == "docs.jsonl":
                layout.texts |= dict(map(_document, _records(file)))
            elif splits.setdefault(name, file) is not file:
                raise InputError(f"{path} holds more than one {name}; give one data set")
        layout.annotations = [
            Record(where, {"split": name.removesuffix(".jsonl")} | fields)
            for name in _SPLITS
            if name in splits
            for where, fields in _records(splits[name])
        ]
        return layout

    def joined(self, annotations: Iterable[Record], remarks: Remarks) -> list[Record]:
        rows = []
        for where, fields in annotations:
            try:
                rows.append(Record(where, self._row(fields, partial(remarks.add, where))))
            except RowError as error:
                raise InputError(f"{where}: {error}") from None
            except (KeyError, TypeError):
                raise InputError(f"{where}: this is not an annotation in ERASER's layout") from None
        return rows

    def _row(self, annotation: dict[str, Any], remark: Remark) -> dict[str, Any]:
        evidences = [each for group in annotation["evidences"] for each in group]
        cited = [*(annotation.get("docids") or ()), *(each["docid"] for each in evidences)]
        text, tokens = "", {}
        for name in dict.fromkeys(cited or [annotation["annotation_id"]]):
            if name not in self.texts:
                raise RowError(f"the document {brief(name)} is in neither docs/ nor docs.jsonl")
            start, text = len(text), f"{text}{self.texts[name].strip()}\n"
            tokens[name] = [token.span() for token in _TOKEN.finditer(text, start)]
        marking = [each for each in evidences if each["start_token"] != each["end_token"]]
        if len(marking) < len(evidences):
            remark("an evidence that has no tokens is left out")
        return {
            "id": annotation["annotation_id"],
            "text": text,
            "label": annotation["classification"],
            "topic": annotation.get("query"),
            "rationale": [_span(each, tokens[each["docid"]], text, remark) for each in marking],
            "split": annotation.get("split"),
        }


def _span(
    evidence: dict[str, Any], tokens: list[tuple[int, int]], text: str, remark: Remark
) -> list[int]:
    """The tokens' numbers decide, as in ERASER's own scoring, whatever the evidence quotes."""
    first, end = evidence["start_token"], evidence["end_token"]
    if not 0 <= first < end <= len(tokens):
        raise RowError(f"tokens {first} to {end} are not within the document's {len(tokens):,}")
    start, stop, quoted = tokens[first][0], tokens[end - 1][1], evidence.get("text")
    if isinstance(quoted, str) and not quotes(text[start:stop], quoted):
        remark(MISALIGNED)
    return [start, stop]


def _without_a_constant_query(rows: list[Record], path: Path, remarks: Remarks) -> Iterator[Record]:
    if len(rows) > 1 and all(
        row.fields.get("topic") == rows[0].fields.get("topic") for row in rows
    ):
        queries = [row.fields.pop("topic", None) for row in rows]
        if queries[0]:
            remarks.add(str(path), "every row has the same query, so it is not read as a topic")
    return iter(rows)


def _records(file: Document) -> Iterator[Record]:
    return starmap(as_record, JsonValues(io.StringIO(_decoded(file)), file.where))


def _document(record: Record) -> tuple[str, str]:
    match record.fields:
        case {"docid": str(name), "document": str(text)}:
            return name, text
    raise InputError(f"{record.where}: a document should have a 'docid' and a 'document'")


def _decoded(file: Document) -> str:
    try:
        return file.content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file.where} is not UTF-8, as ERASER's files are") from None
