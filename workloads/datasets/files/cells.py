"""One cell of a user's table as a text or a label, whatever type its format gave it."""

import re
import unicodedata
from typing import Any

from workloads.datasets.files.records import MAX_FIELD_CHARACTERS, RowError, Unreadable
from workloads.datasets.files.spans import parsed, tidied
from workloads.errors import brief

_WHOLE = re.compile(r"-?\d+\.0+")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_LIST_OF_TOKENS = re.compile(r"""\s*(?:\[\s*){1,2}["']""")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])|\s+")
_WRAPPING = " \"'“”‘’"
_NO_VALUE = {"na", "n/a", "n.a.", "nan", "null", "<na>", "\\n", "unlabelled", "unlabeled"} | {
    "#n/a", "#name?", "#value!", "#ref!", "#div/0!", "#null!", "#num!"
}  # fmt: skip


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_number(cell: Any) -> bool:
    return bool(_NUMBER.fullmatch(str(cell).strip()))


def means_no_value(label: str) -> bool:
    """As pandas, R, SQL and spreadsheets write an empty cell. `None` is a stance, so it is not."""
    return label.casefold() in _NO_VALUE


def listed_tokens(cell: Any) -> list[str]:
    """Of a list of tokens or of sentences of them, even as a CSV file spells it; else empty."""
    if isinstance(cell, str) and len(cell) <= MAX_FIELD_CHARACTERS and _LIST_OF_TOKENS.match(cell):
        cell = parsed(cell)
    if not isinstance(cell, list):
        return []
    tokens = [token for each in cell for token in (each if isinstance(each, list) else [each])]
    return tokens if all(isinstance(token, str) for token in tokens) else []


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
    if isinstance(cell, str) and cell.startswith(("['", '["', "[{", "[]", '{"choices"')):
        cell = parsed(cell)
    if isinstance(cell, dict) and "choices" in cell:  # as Label Studio's flat exports have several
        cell = cell["choices"]
    if isinstance(cell, list):
        if len(cell) > 1:
            raise RowError(f"a row has one label, not {brief(cell)}")
        cell = cell[0] if cell else None
    label = without_a_zero_fraction(tidied(as_text(cell, "label"))[0])
    return label.lower() if label.lower() in ("true", "false") else label


def bare_label(label: str) -> str:
    """Without letter case, width, quotes, a full stop, or a choice of `-` and `_` for a space."""
    folded = _INVISIBLE.sub("", unicodedata.normalize("NFKC", label)).casefold().replace("−", "-")
    bare = _BETWEEN_WORDS.sub(" ", folded.lstrip(_WRAPPING).rstrip(f"{_WRAPPING}.,;:。"))
    return (bare.removeprefix("+") if is_number(bare) else bare) or folded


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
    if isinstance(cell, Unreadable):
        raise cell.error.with_traceback(None)
    raise RowError(f"'{role}' should be text or a number, not {brief(cell)}")
