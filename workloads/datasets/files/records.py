"""The records that every format's reader yields, and how their cells become texts and labels."""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workloads.errors import brief

MAX_FIELD_CHARACTERS = 1_000_000
MAX_ROW_CHARACTERS = 20_000_000
MAX_NESTING = 100

Fields = dict[str, Any]
Row = tuple[str, Fields, Fields]
"""A record's location, its fields by column name, and its cells by role."""

_WHOLE = re.compile(r"-?\d+\.0+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_LIST_OF_TOKENS = re.compile(r"""\s*(?:\[\s*){1,2}["']""")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])|\s+")
_RANGES = re.compile(r"(?:\d{1,9}-\d{1,9}(?:[\s,;]+|$))++")
_WRAPPING = " \"'“”‘’"
_NO_VALUE = {"na", "n/a", "n.a.", "nan", "null", "<na>", "\\n", "unlabelled", "unlabeled"} | {
    "#n/a", "#name?", "#value!", "#ref!", "#div/0!", "#null!", "#num!"
}  # fmt: skip


class Record(NamedTuple):
    where: str  # the file and the line or row
    fields: Fields


class RowError(ValueError):
    """A problem with one row. The caller that knows the row's location adds it to the message."""


class IncompleteError(RowError):
    """A problem for which `data.skip_incomplete` leaves the row out."""


@dataclass(frozen=True)
class Unreadable:
    """A placeholder for a bad cell. Its error is raised only if its column is read."""

    error: RowError


@dataclass
class Remarks:
    """Collects warnings, and reports each kind once with its first location and its count."""

    _counts: Counter[str] = field(default_factory=Counter)
    _first: dict[str, str] = field(default_factory=dict)

    def add(self, where: str, remark: str) -> None:
        self._counts[remark] += 1
        self._first.setdefault(remark, where)

    def update(self, others: "Remarks") -> None:
        self._counts.update(others._counts)
        self._first = others._first | self._first

    def __iter__(self) -> Iterator[str]:
        for remark, count in self._counts.items():
            more = f" (and {count - 1:,} more)" if count > 1 else ""
            yield f"{self._first[remark]}{more}: {remark}."

    def as_notes(self) -> list[str]:
        """Return them as warnings among a data set's notes."""
        return [f"Warning: {remark}" for remark in self]


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_null(cell: Any) -> bool:
    """Whether a cell is None or NaN, which is how pandas writes an empty one."""
    return cell is None or cell != cell


def is_number(cell: Any) -> bool:
    return bool(_NUMBER.fullmatch(str(cell).strip()))


def means_no_value(label: str) -> bool:
    """Whether this is how pandas, R, SQL or Excel writes an empty cell. `None` is a stance."""
    return label.casefold() in _NO_VALUE


def listed_tokens(cell: Any) -> list[str]:
    """Return the tokens of a list of tokens or of sentences, even a printed one; else []."""
    if isinstance(cell, str) and len(cell) <= MAX_FIELD_CHARACTERS and _LIST_OF_TOKENS.match(cell):
        cell = parse_list(cell)
    if not isinstance(cell, list):
        return []
    tokens = [token for each in cell for token in (each if isinstance(each, list) else [each])]
    return tokens if all(isinstance(token, str) for token in tokens) else []


def text_and_words(cells: dict[str, Any]) -> tuple[str, Any]:
    """Return a row's raw text, and its own tokens if it has any."""
    raw, words = cells.get("text", cells.get("words")), cells.get("words")
    if "text" not in cells and isinstance(words, str) and words.lstrip().startswith("["):
        raw = parse_list(words)
    if isinstance(raw, list) and all(isinstance(word, str) for word in raw):
        raw, words = " ".join(raw), raw
    return as_text(raw, "text"), words


def without_a_zero_fraction(cell: str) -> str:
    """Turn `1.0` into `1`. pandas saves whole numbers as floats if their column has a gap."""
    return cell.partition(".")[0] if cell.endswith("0") and _WHOLE.fullmatch(cell) else cell


def as_label(cell: Any) -> str:
    """Return a cell as one label, unwrapping a list of one. Empty if there is none."""
    if isinstance(cell, str) and cell.startswith(("['", '["', "[{", "[]", '{"choices"')):
        cell = parse_list(cell)
    if isinstance(cell, dict) and "choices" in cell:  # Label Studio's flat form for several choices
        cell = cell["choices"]
    if isinstance(cell, list):
        if len(cell) > 1:
            raise RowError(f"a row has one label, not {brief(cell)}")
        cell = cell[0] if cell else None
    label = without_a_zero_fraction(clean_text(as_text(cell, "label")))
    return label.lower() if label.lower() in ("true", "false") else label


def bare_label(label: str) -> str:
    """Fold a label for comparison: ignore case, width, quotes, a full stop, and `-` or `_`."""
    folded = _INVISIBLE.sub("", unicodedata.normalize("NFKC", label)).casefold().replace("−", "-")
    bare = _BETWEEN_WORDS.sub(" ", folded.lstrip(_WRAPPING).rstrip(f"{_WRAPPING}.,;:。"))
    return (bare.removeprefix("+") if is_number(bare) else bare) or folded


def as_name(cell: Any, role: str) -> str:
    return without_a_zero_fraction(as_text(cell, role).strip())


def as_text(cell: Any, role: str) -> str:
    """Return a cell as text: empty if it is empty, and a number as a CSV file would have it."""
    if isinstance(cell, str):
        if len(cell) > MAX_FIELD_CHARACTERS:
            raise RowError(f"'{role}' may have at most {MAX_FIELD_CHARACTERS:,} characters")
        if not cell.isascii() and _SURROGATE.search(cell):
            raise RowError(f"'{role}' has half of a surrogate pair, which is no character")
        return cell
    if is_null(cell):
        return ""
    if isinstance(cell, int | float):
        return str(cell).removesuffix(".0")
    if isinstance(cell, Unreadable):
        raise cell.error.with_traceback(None)
    raise RowError(f"'{role}' should be text or a number, not {brief(cell)}")


def clean_text(text: str) -> str:
    """Return the text trimmed and normalised, so that it is the same however it was saved."""
    return composed(text).rstrip()


def composed(text: str) -> str:
    """Normalise line ends and Unicode (NFC), and strip leading space only."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n")).lstrip()


def parse_list(cell: str) -> Any:
    """Parse a list as JSON, Python or NumPy prints it, bare numbers, or ranges like `0-5; 9-12`.

    A cell that is none of these is returned as a string.
    """
    cell = cell.strip()
    if len(cell) > MAX_FIELD_CHARACTERS:
        raise RowError(f"a field may have at most {MAX_FIELD_CHARACTERS:,} characters")
    if _RANGES.fullmatch(cell):
        return [[int(start), int(end)] for start, end in re.findall(r"(\d+)-(\d+)", cell)]
    for parse in (json.loads, _numbers, _as_numpy_prints, ast.literal_eval):
        try:
            return parse(cell)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            continue
    return cell


def _numbers(cell: str) -> list[float]:
    inside = cell.removeprefix("[").removesuffix("]").strip()
    return list(map(float, re.split(r"[\s,;]+", inside)))


def _as_numpy_prints(cell: str) -> Any:
    """Parse forms such as `[[0 4]\\n [9 14]]`, `[ True False]` and `[array([0, 4])]`."""
    bare = re.sub(r"array\(|(?:, dtype=\w+)?\)", "", cell).lower()
    if "'" in cell or '"' in cell or "(" in bare:
        raise ValueError
    return json.loads(re.sub(r"(?<=[\w\]])\s+(?=[\w\[])", ",", re.sub(r"\.(?!\d)", "", bare)))
