"""One cell of a user's table as a text or a label, whatever type its format gave it."""

import re
from typing import Any

from workloads.datasets.own.records import MAX_FIELD_CHARACTERS, RowError
from workloads.datasets.own.spans import parsed, tidied
from workloads.errors import brief

_WHOLE = re.compile(r"-?\d+\.0+")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def text_and_words(cells: dict[str, Any]) -> tuple[str, Any]:
    """A row's text, untidied; and its own tokens, if it has any."""
    raw, words = cells.get("text", cells.get("words")), cells.get("words")
    if "text" not in cells and isinstance(words, str) and words.lstrip().startswith("["):
        raw = parsed(words)
    if isinstance(raw, list) and all(isinstance(word, str) for word in raw):
        raw, words = " ".join(raw), raw
    return as_text(raw, "text"), words


def without_a_zero_fraction(cell: str) -> str:
    """A column of whole numbers that once had a gap is saved as 1.0 in CSV, and as 1 in Excel."""
    return cell.partition(".")[0] if cell.endswith("0") and _WHOLE.fullmatch(cell) else cell


def as_label(cell: Any) -> str:
    if isinstance(cell, str) and cell.startswith(("['", '["', "[{")):
        cell = parsed(cell)
    if isinstance(cell, list):
        if len(cell) > 1:
            raise RowError(f"a row has one label, not {brief(cell)}")
        cell = cell[0] if cell else None
    label = without_a_zero_fraction(tidied(as_text(cell, "label"))[0])
    return label.lower() if label.lower() in ("true", "false") else label


def as_name(cell: Any, role: str) -> str:
    return without_a_zero_fraction(as_text(cell, role).strip())


def as_text(cell: Any, role: str) -> str:
    """Empty for an empty cell. A number is spelt as a CSV file would have it."""
    if isinstance(cell, str):
        if len(cell) > MAX_FIELD_CHARACTERS:
            raise RowError(f"'{role}' may have at most {MAX_FIELD_CHARACTERS:,} characters")
        if not cell.isascii() and _HALF_A_CHARACTER.search(cell):
            raise RowError(f"'{role}' has half of a surrogate pair, which is no character")
        return cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, int | float):
        return str(cell).removesuffix(".0")
    raise RowError(f"'{role}' should be text or a number, not {brief(cell)}")
