"""The papers' figures, read from the YAML files here, and how a trial's settings differ."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import yaml
from pydantic import BaseModel

from orchestrator.comparison.design import format_value
from orchestrator.workspace.trials import TrialState
from workloads.registry import Better

POSITIVE = "positive"
_SIZE_TOLERANCE = 0.02
_NUMBER = (int, float)
_SAME_ENCODER = {"bert-base-uncased": "google-bert/bert-base-uncased"}


class Case(BaseModel, frozen=True, extra="forbid"):
    """One part of a row's name, such as a data set or a model, with the settings it implies."""

    where: dict[str, Any] = {}  # the settings that a trial must have to match
    settings: dict[str, Any] = {}  # the paper's other settings; ours are flagged if they differ

    def covers(self, config: Mapping[str, Any]) -> bool:
        """Return whether a trial matches. A penalty that it does not name has a weight of 0."""
        return all(_matches(config, key, wanted) for key, wanted in self.where.items())

    def differences(self, state: TrialState, analysis: str | None = None) -> list[str]:
        """Describe each setting of the training, or of `analysis`, that is not the paper's."""
        data = state.trial.entry.data
        assert data
        ours: dict[str, Any] = state.config | {f"size.{side}": n for side, n in data.sizes.items()}
        if result := state.results.get(analysis or ""):
            used = result["metrics"].get(f"{analysis}.examples".replace("-", "_"))
            ours |= {f"{analysis}.{k}": v for k, v in result.get("settings", {}).items()}
            ours[f"{analysis}.examples"] = None if used == data.sizes["test"] else used
        found = []
        for key, theirs in self.settings.items():
            matched_already = key in self.where and self.where[key] != POSITIVE
            if key not in ours or matched_already:
                continue
            if key.startswith("size."):
                if abs(ours[key] / theirs - 1) > _SIZE_TOLERANCE:
                    found.append(f"{key} is {ours[key]:,}, not {theirs:,}")
            elif _SAME_ENCODER.get(ours[key], ours[key]) != theirs:
                wanted = "all" if theirs is None and key.endswith(".examples") else theirs
                found.append(f"{key} is {format_value(ours[key])}, not {format_value(wanted)}")
        return found

    def distance(self, state: TrialState) -> tuple[int, float]:
        """Return how many settings differ and, to break ties, their relative difference."""
        pairs = ((state.config.get(key), theirs) for key, theirs in self.settings.items())
        numbers = ((a, b) for a, b in pairs if isinstance(a, _NUMBER) and isinstance(b, _NUMBER))
        return len(self.differences(state)), sum(abs(a - b) / (a + b) for a, b in numbers if a != b)


class PaperTable(BaseModel, frozen=True, extra="forbid"):
    number: int
    caption: str
    note: str = ""
    columns: dict[str, str]  # by title: a metric, or a statistic of the data or the model
    rows: dict[str, str]  # the figures as printed, by the names of the row's cases
    about: tuple[str, ...] = ()  # it needs one of these cases, or it would repeat another table
    remarks: dict[str, str] = {}  # by row
    quantity: Literal["as it is", "root_loss"] = "as it is"
    variance: bool = False  # whether it gives the variance over seeds, and not the mean
    concerns: tuple[str, ...] = ("",)  # prefixes of the settings that affect it

    def figures(self, row: str) -> dict[str, list[str]]:
        """Return a row's figures by column. If there are few, they are from the last sources."""
        printed = zip(self.columns, self.rows[row].split(), strict=True)
        return {title: text.split("/") for title, text in printed if text != "n/a"}


class Claim(BaseModel, frozen=True, extra="forbid"):
    text: str
    rerun: str
    variants: tuple[str, ...] = ("Diversity",)
    data: tuple[str, ...] = ()  # empty for all
    expects: dict[str, Better]
    than: float = 0  # the difference from Vanilla that must be exceeded


class Paper(Case, frozen=True):
    name: str
    citation: str
    sources: tuple[str, ...]
    cases: dict[str, Case]
    tables: tuple[PaperTable, ...]
    claims: tuple[Claim, ...] = ()

    def case(self, names: Iterable[str]) -> Case:
        """Combine the paper's own settings with those of these cases. The later ones win."""
        parts = [self, *(self.cases[name] for name in names)]
        where = {key: value for part in parts for key, value in part.where.items()}
        settings = {key: value for part in parts for key, value in part.settings.items()}
        return Case(where=where, settings=settings)


def _matches(config: Mapping[str, Any], key: str, wanted: Any) -> bool:
    if wanted == POSITIVE:
        return config.get(key, 0) > 0
    return config.get(key, 0 if wanted == 0 else None) == wanted


@cache
def papers() -> tuple[Paper, ...]:
    names = "attribution-priors", "lstm-diversity"
    texts = ((files(__package__) / f"{name}.yaml").read_text("utf-8") for name in names)
    return tuple(Paper(**yaml.safe_load(text)) for text in texts)
