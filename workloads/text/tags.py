"""The tags that put a row in a slice: VAST's own, and those of a column such as a dialect."""

import re

ZERO_SHOT = "zero_shot"
FEW_SHOT = "few_shot"
PHENOMENA = ("imp", "mlt", "mls", "qte", "sarc")
SLICE = r"by_(\w+)-([\w-]+)"
"""The tag of a column and a value. It is part of metrics' names, so it has MLflow's alphabet."""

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
