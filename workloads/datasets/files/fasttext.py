"""fastText's format: a text on each line, with its label as a word such as `__label__spam`."""

import re
from collections.abc import Iterator, Sequence

from workloads.datasets.files.decoding import TextFile
from workloads.datasets.files.records import Record

_LABEL = re.compile(r"(?<!\S)__label__(\S+)(?:\s+,(?!\S))?\s*")  # its own data sets add a comma
_AT_AN_END = re.compile(r"^\s*__label__[^\s,;|]+(?!\S)|\s__label__\S+\s*$")


def is_fasttext(lines: Sequence[str]) -> bool:
    labelled = [bool(_AT_AN_END.search(line)) for line in lines]
    return labelled[0] or 2 * sum(labelled) > len(lines)


def read_fasttext(file: TextFile) -> Iterator[Record]:
    for number, line in file.lines():
        if line.strip():
            parts = _LABEL.split(line)
            labels = list(dict.fromkeys(parts[1::2]))
            label = labels[0] if len(labels) == 1 else labels or None
            yield Record(
                f"{file.path}, line {number}", {"text": "".join(parts[::2]), "label": label}
            )
