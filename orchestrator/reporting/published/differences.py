"""Where a trial's settings are not a paper's."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from string import ascii_lowercase
from typing import Any

from orchestrator.comparison.design import shown
from orchestrator.reporting.published.papers import POSITIVE, Case
from orchestrator.reporting.table import Row
from orchestrator.workspace.trials import TrialState

_SIZE_TOLERANCE = 0.02
_LETTERS = [*ascii_lowercase, *map("".join, product(ascii_lowercase, repeat=2))]
_SAME_ENCODER = {"bert-base-uncased": "google-bert/bert-base-uncased"}


def differences(case: Case, state: TrialState, step: str | None = None) -> list[str]:
    """Of the training, and of the analysis `step`."""
    ours, found = _settings(state, step), []
    for key, theirs in case.settings.items():
        matched_already = key in case.where and case.where[key] != POSITIVE
        if key not in ours or matched_already:
            continue
        if key.startswith("size."):
            if abs(ours[key] / theirs - 1) > _SIZE_TOLERANCE:
                found.append(f"{key} is {ours[key]:,}, not {theirs:,}")
        elif _SAME_ENCODER.get(ours[key], ours[key]) != theirs:
            all_of_them = theirs is None and key.endswith(".examples")
            found.append(
                f"{key} is {shown(ours[key])}, not {'all' if all_of_them else shown(theirs)}"
            )
    return found


def distance(case: Case, state: TrialState) -> tuple[int, float]:
    """How many settings differ; then by how much the numbers among them do."""
    pairs = ((state.config.get(key), theirs) for key, theirs in case.settings.items())
    numbers = (
        (a, b) for a, b in pairs if isinstance(a, int | float) and isinstance(b, int | float)
    )
    return len(differences(case, state)), sum(abs(a - b) / (a + b) for a, b in numbers if a != b)


class Footnotes:
    """What differs in every row is said once. Each other difference gets a letter."""

    def __init__(self) -> None:
        self._rows: list[tuple[Row, int, Sequence[str]]] = []
        self._remarks: set[str] = set()

    def add(self, row: Row, column: int, found: Sequence[str], remarks: Sequence[str] = ()) -> Row:
        self._rows.append((row, column, [*found, *remarks]))
        self._remarks.update(remarks)
        return row

    def mark_rows(self, remark: str) -> dict[str, str]:
        """Gives the table's notes."""
        every = dict.fromkeys(each for *_, found in self._rows for each in found)
        everywhere = (each for each in every if all(each in found for *_, found in self._rows))
        common = [each for each in everywhere if each not in self._remarks]
        letters = dict(zip((e for e in every if e not in common), _LETTERS, strict=False))
        for row, column, found in self._rows:
            marks = ",".join(sorted(letters[each] for each in found if each in letters))
            row[column] = replace(row[column], marks=marks)
        general = (
            f"{remark.strip()} Our setting differs: {'; '.join(common)}." if common else remark
        )
        notes = {"": general.strip()} | {mark: f"{text}." for text, mark in letters.items()}
        return {mark: text for mark, text in notes.items() if text}


def _settings(state: TrialState, step: str | None) -> dict[str, Any]:
    data = state.trial.entry.data
    assert data
    settings = state.config | {f"size.{split}": size for split, size in data.sizes.items()}
    if result := state.results.get(step or ""):
        used = result["metrics"].get(f"{step}.examples".replace("-", "_"))
        own = result.get("settings", {}) | {
            "examples": None if used == data.sizes["test"] else used
        }
        settings |= {f"{step}.{name}": value for name, value in own.items()}
    return settings
