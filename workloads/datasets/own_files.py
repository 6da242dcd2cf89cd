"""A user's own train, dev and test files, in JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from workloads.datasets.text_files import numbered_lines
from workloads.errors import InputError, brief, unknown
from workloads.examples import FEW_SHOT, ZERO_SHOT, Dataset, Example, Span, Split

MAX_LINE_CHARACTERS = 1_000_000


def read_own_files(train: Path, dev: Path, test: Path) -> Dataset:
    training = Split.of(example for _, example in _read(train))
    labels = tuple(sorted(set(training.column("label"))))
    if len(labels) < 2:
        raise InputError(f"{train}: every row has the label {brief(labels[0])}; two are needed")
    topics = set(training.column("topic"))

    def held_out(path: Path) -> Split:
        return Split.of(_against_training(_read(path), labels, topics))

    return Dataset(labels, training, held_out(dev), held_out(test))


def _against_training(
    examples: Iterable[tuple[str, Example]], labels: tuple[str, ...], topics: set[str]
) -> Iterator[Example]:
    for where, example in examples:
        if example.label not in labels:
            problem = unknown("label", example.label, labels)
            raise InputError(f"{where}: the training file has no such label: {problem}")
        shot = FEW_SHOT if example.topic in topics else ZERO_SHOT
        yield example._replace(tags=(shot,) if example.topic else ())


def _read(path: Path) -> Iterator[tuple[str, Example]]:
    ids: set[str] = set()
    for number, (where, line) in enumerate(numbered_lines(path), start=1):
        try:
            example = _example(_record(line), default_id=number)
            if example.id in ids:
                raise ValueError(f"an earlier row has the id {brief(example.id)} too")
        except ValueError as error:
            raise InputError(f"{where}: {error}") from None
        ids.add(example.id)
        yield where, example
    if not ids:
        raise InputError(f"{path}: the file has no rows")


def _record(line: str) -> dict[str, Any]:
    if len(line) > MAX_LINE_CHARACTERS:
        raise ValueError(f"a line may have at most {MAX_LINE_CHARACTERS:,} characters")
    try:
        record = json.loads(line)
    except (json.JSONDecodeError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise ValueError("this is not a whole JSON object; JSON Lines has one on each line")
    return {name.strip().lower(): value for name, value in record.items()}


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
    str(value).encode()  # half of a surrogate pair raises here, where the line is known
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
                f"with a score of 0 or more, not {brief(value)}"
            )
    if not 0 <= start < end <= len(text):
        raise ValueError(
            f"the span {brief(value)} is not within the {len(text)} characters of text"
        )
    return Span(start, end, float(score))
