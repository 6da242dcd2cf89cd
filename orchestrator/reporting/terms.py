"""Spell out the field's abbreviations where a reader first meets them."""

import re
from collections.abc import Iterator

_MEANINGS = {
    "MAW": "mean attention weight",
    "GI": "gradient × input",
    "IG": "integrated gradients",
    "EG": "expected gradients",
    "AUC-TP": "area under the threshold-performance curve",
    "AOPC": "area over the perturbation curve",
    "IOU-F1": "F1 of spans that overlap by half",
    "BPSN": "background positive, subgroup negative",
    "BNSP": "background negative, subgroup positive",
}
_TERM = re.compile(rf"(?<![\w-])({'|'.join(_MEANINGS)})(?![\w-])")


class Glossary:
    """Explains each abbreviation once, in texts that are given in the order of reading."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def spelt_out(self, text: str) -> str:
        def first(found: re.Match[str]) -> str:
            term, before = found[0], text[: found.start()]
            if term in self._seen:
                return term
            self._seen.add(term)
            if _MEANINGS[term] in before:
                return term
            if before.count("(") <= before.count(")"):
                return f"{term} ({_MEANINGS[term]})"
            # In a list, a comma would make the meaning look like one more item.
            is_alone = before.endswith("(") and text[found.end() :].startswith(")")
            return f"{term}, {_MEANINGS[term]}" if is_alone else f"{term} [{_MEANINGS[term]}]"

        return _TERM.sub(first, text)

    def notes(self, text: str) -> Iterator[str]:
        """Yield a note for each new abbreviation, for a table that has no room for more."""
        for term in dict.fromkeys(_TERM.findall(text)):
            if term not in self._seen:
                self._seen.add(term)
                yield f"{term}: {_MEANINGS[term]}."
