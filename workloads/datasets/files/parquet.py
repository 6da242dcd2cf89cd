"""Read Parquet files, using the class names that Hugging Face's `datasets` saves in them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from workloads.datasets.archives import DAMAGED, open_bytes
from workloads.datasets.files.columns import usual_role
from workloads.datasets.files.records import IncompleteError, Record, RowError, Unreadable
from workloads.datasets.files.settings import OwnFiles
from workloads.errors import InputError

_UNLABELLED = Unreadable(IncompleteError("the class is -1, which marks a row as unlabelled"))


def read_parquet(path: Path, settings: OwnFiles) -> Iterator[Record]:
    with open_bytes(path) as stream:
        try:
            file = pq.ParquetFile(stream)
            classes = {} if settings.keep_labels is True else _classes(file.schema_arrow, settings)
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            for number, row in enumerate(rows, start=1):
                for column, names in classes.items():
                    row[column] = _named(row[column], names, settings)
                yield Record(f"{path}, row {number}", row)
        except (pa.ArrowException, ValueError) as error:
            raise InputError(f"{path}: {str(error).rstrip('.')}; {DAMAGED}") from None


def _classes(schema: pa.Schema, settings: OwnFiles) -> dict[str, list[str]]:
    """Return the class names of each coded column. Lists of codes are masks, unless labels."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"].items()
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        return {}
    classes = {}
    for column, feature in features:
        if usual_role(column) == "label" or column == settings.label:
            match feature:
                case {"feature": inner} | [inner]:
                    feature = inner
        match feature:
            case {"_type": "ClassLabel", "names": [_, *_] as names} if column in schema.names:
                classes[column] = names
    return classes


def _named(code: Any, names: list[str], settings: OwnFiles) -> Any:
    """Return the class name of a code, or `Unreadable` if the file names no such class."""
    if isinstance(code, list):
        return [_named(each, names, settings) for each in code]
    if not isinstance(code, int | float) or code % 1:  # pandas saves codes with a gap as floats
        return code
    if 0 <= code < len(names):
        return names[int(code)]
    if settings.keeps(str(int(code))) or str(int(code)) in settings.marks_of_no_label:
        return code
    if code == -1:
        return _UNLABELLED
    return Unreadable(
        RowError(
            f"the class {code} is not one of the {len(names):,} that the file names; "
            "data.keep_labels: true reads the codes as they are"
        )
    )
