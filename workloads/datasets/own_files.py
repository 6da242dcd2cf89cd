"""A user's own train, dev and test files, in JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from workloads.datasets.assembly import Located, known_labels, labels_of
from workloads.datasets.text_files import open_lines
from workloads.errors import InputError, brief
from workloads.examples import FEW_SHOT, ZERO_SHOT, Dataset, Example, Span, Split


def read_own_files(train: Path, dev: Path, test: Path) -> Dataset:
    training = Split.of(example for _, example in _read(train))
    labels, topics = labels_of(training, train), set(training.column("topic"))

    def held_out(path: Path) -> Split:
        return Split.of(_tagged(known_labels(_read(path), labels), topics))

    dataset = Dataset(labels, training, held_out(dev), held_out(test))
    for path, split in ((dev, dataset.dev), (test, dataset.test)):
        if dataset.paired == (split.table["topic"].null_count == len(split)):
            having, lacking = (train, path) if dataset.paired else (path, train)
            raise InputError(f"{lacking}: no row has a topic, though rows of {having} do")
    return dataset


def _tagged(rows: Iterable[Located], training_topics: set[str]) -> Iterator[Example]:
    for _, example in rows:
        shot = FEW_SHOT if example.topic in training_topics else ZERO_SHOT
        yield example._replace(tags=(shot,) if example.topic else ())


def _read(path: Path) -> Iterator[Located]:
    ids: set[str] = set()
    with open_lines(path) as lines:
        for number, record in enumerate(lines.json_objects(), start=1):
            try:
                example = _example(record, default_id=number)
            except ValueError as error:
                raise lines.error(str(error)) from None
            if example.id in ids:
                raise lines.error(f"an earlier row has the id {brief(example.id)} too")
            ids.add(example.id)
            yield lines.where, example
    if not ids:
        raise InputError(f"{path}: the file has no rows")


def _example(record: dict[str, Any], default_id: int) -> Example:
    text = _string(record, "text")
    spans = record.get("rationale") or []
    if not isinstance(spans, list):
        raise ValueError(f"'rationale' should be a list of spans, not {brief(spans)}")
    rationale = sorted(span for each in spans if (span := _span(each, text)).score)
    return Example(
        id=str(default_id) if record.get("id") is None else _string(record, "id"),
        text=text,
        label=_string(record, "label").strip(),
        topic=None if record.get("topic") in (None, "") else _string(record, "topic").strip(),
        rationale=tuple(rationale) or None,
    )


def _string(record: dict[str, Any], name: str) -> str:
    value = record.get(name)
    if value is None or not str(value).strip():
        raise ValueError(f"'{name}' is missing or empty")
    if not isinstance(value, str | int):
        raise ValueError(f"'{name}' should be text or a whole number, not {brief(value)}")
    if re.search("[\ud800-\udfff]", str(value)):
        raise ValueError(f"'{name}' has half of a surrogate pair, which is no character")
    return value if isinstance(value, str) else json.dumps(value)


def _span(value: Any, text: str) -> Span:
    match value:
        case [int(start), int(end)]:
            score = 1.0
        case [int(start), int(end), int(score) | float(score)] if 0 <= score <= 1e300:
            pass
        case _:
            raise ValueError(
                f"a rationale's span should be [start, end] or [start, end, score], "
                f"with whole positions and a score of 0 or more, not {brief(value)}"
            )
    if not 0 <= start < end <= len(text):
        raise ValueError(
            f"the span {brief(value)} is not within the {len(text)} characters of text"
        )
    return Span(start, end, float(score))
