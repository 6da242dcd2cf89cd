"""Users' text in a file that a spreadsheet will open."""

import re
from typing import Any

_STARTS_A_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def inert(value: Any) -> Any:
    """A spreadsheet would run text that looks like a formula."""
    return f"'{value}" if isinstance(value, str) and _STARTS_A_FORMULA.match(value) else value
