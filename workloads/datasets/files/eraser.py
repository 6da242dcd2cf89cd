"""Read ERASER's layout (DeYoung et al. 2020): annotations that point into separate documents."""

import io
import re
from collections.abc import Iterable, Iterator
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
    """Read a folder or an archive that holds the splits and their documents."""
    texts, annotations = _load(path, *_SPLITS, *_DOCUMENTS)
    if not annotations:
        raise InputError(
            f"{path}: a folder or an archive should have ERASER's layout, with "
            f"{', '.join(_SPLITS)} and docs/; of any other data, give the files themselves"
        )
    yield from _joined(annotations, texts, path, remarks)


def with_documents(records: Iterator[Record], folder: Path, remarks: Remarks) -> Iterator[Record]:
    """Join ERASER annotations to the documents in the folder. Pass other records through."""
    first = list(islice(records, 1))
    if not (first and first[0].fields.keys() >= _OF_AN_ANNOTATION):
        return chain(first, records)
    texts, _ = _load(folder, *_DOCUMENTS)
    return _joined(chain(first, records), texts, folder, remarks)


def needs_documents(path: Path) -> bool:
    """Whether the file's first line looks like an ERASER annotation."""
    with open_bytes(path) as stream:
        line = stream.readline(10**6)
    return all(f'"{name}":'.encode() in line for name in _OF_AN_ANNOTATION)


def files_read_with(path: Path) -> list[Path]:
    """List every file that may affect what is read from a path."""
    if path.is_dir():
        return list(path.rglob("*"))
    return [path, *(file for pattern in _DOCUMENTS for file in path.parent.glob(pattern))]


def _load(path: Path, *patterns: str) -> tuple[dict[str, str], list[Record]]:
    """Return the documents by name, and the annotations of every split."""
    texts, splits = dict[str, str](), dict[str, Document]()
    for file in documents_in(path, patterns, _MAX_FILE_BYTES):
        name = file.path.name
        if file.path.parent.name == "docs":
            texts[name] = _decoded(file)
        elif name == "docs.jsonl":
            for where, fields in _records(file):
                if not all(isinstance(fields.get(key), str) for key in ("docid", "document")):
                    raise InputError(f"{where}: a document should have a 'docid' and a 'document'")
                texts[fields["docid"]] = fields["document"]
        elif splits.setdefault(name, file) is not file:
            raise InputError(f"{path} holds more than one {name}; give one data set")
    return texts, [
        Record(where, {"split": name.removesuffix(".jsonl")} | fields)
        for name in _SPLITS
        if name in splits
        for where, fields in _records(splits[name])
    ]


def _joined(
    annotations: Iterable[Record], texts: dict[str, str], path: Path, remarks: Remarks
) -> Iterator[Record]:
    """Return a record for each annotation. Its query is the topic, unless all have the same."""
    rows = []
    for where, fields in annotations:
        try:
            rows.append(Record(where, _row(fields, texts, partial(remarks.add, where))))
        except RowError as error:
            raise InputError(f"{where}: {error}") from None
        except (KeyError, TypeError):
            raise InputError(f"{where}: this is not an annotation in ERASER's layout") from None
    queries = [row.fields["topic"] for row in rows]
    if len(rows) > 1 and queries.count(queries[0]) == len(rows):
        for row in rows:
            del row.fields["topic"]
        if queries[0]:
            remarks.add(str(path), "every row has the same query, so it is not read as a topic")
    return iter(rows)


def _row(annotation: dict[str, Any], texts: dict[str, str], remark: Remark) -> dict[str, Any]:
    evidences = [each for group in annotation["evidences"] for each in group]
    cited = [*(annotation.get("docids") or ()), *(each["docid"] for each in evidences)]
    text, tokens = "", {}
    for name in dict.fromkeys(cited or [annotation["annotation_id"]]):
        if name not in texts:
            raise RowError(f"the document {brief(name)} is in neither docs/ nor docs.jsonl")
        start, text = len(text), f"{text}{texts[name].strip()}\n"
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
    """Return an evidence's span by its token indices, as ERASER does, whatever text it quotes."""
    first, end = evidence["start_token"], evidence["end_token"]
    if not 0 <= first < end <= len(tokens):
        raise RowError(f"tokens {first} to {end} are not within the document's {len(tokens):,}")
    start, stop, quoted = tokens[first][0], tokens[end - 1][1], evidence.get("text")
    if isinstance(quoted, str) and not quotes(text[start:stop], quoted):
        remark(MISALIGNED)
    return [start, stop]


def _records(file: Document) -> Iterator[Record]:
    return starmap(as_record, JsonValues(io.StringIO(_decoded(file)), file.where))


def _decoded(file: Document) -> str:
    try:
        return file.content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file.where} is not UTF-8, as ERASER's files are") from None
