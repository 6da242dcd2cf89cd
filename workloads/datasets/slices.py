"""Slices by a column, such as a dialect or a target group. A row's are among its tags."""

import re

import pyarrow as pa

from workloads.text.examples import Split

SLICE = r"by_(\w+)-([\w-]+)"
"""The tag of a column and a value. It is part of metrics' names, so it has MLflow's alphabet."""
MAX_VALUES = 50

_SPELT_OUT = str.maketrans({"<": " lt ", ">": " gt ", "+": " plus ", "=": " eq "})
_MAX_NAME_CHARACTERS = 40


def column_name(column: str) -> str:
    return re.sub(r"\W+", "_", column.casefold()).strip("_")[:_MAX_NAME_CHARACTERS] or "column"


def slice_tag(column: str, value: str) -> str:
    name = re.sub(r"[^\w-]+", "_", value.casefold().translate(_SPELT_OUT)).strip("_")
    return f"by_{column_name(column)}-{name[:_MAX_NAME_CHARACTERS] or '_'}"


def parsed(tag: str) -> tuple[str, str] | None:
    """Return a tag's column and value, or None if it is not of a column."""
    return (found[1], found[2]) if (found := re.fullmatch(SLICE, tag)) else None


def unsliced(split: Split) -> Split:
    """Return the rows without the tags of columns."""
    distinct = split.table["tags"].combine_chunks().flatten().unique().to_pylist()
    if not any(map(parsed, distinct)):
        return split
    tags = [[tag for tag in own if not parsed(tag)] for own in split.table["tags"].to_pylist()]
    return split.with_column("tags", pa.array(tags))
