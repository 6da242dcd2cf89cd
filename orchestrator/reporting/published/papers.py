"""The papers' figures, as the YAML files beside this one hold them."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import yaml
from pydantic import BaseModel

from workloads.registry import Better

POSITIVE = "positive"


class Case(BaseModel, frozen=True, extra="forbid"):
    """A part of a row's name, such as a data set or a model."""

    where: dict[str, Any] = {}  # what makes a trial one of its kind
    settings: dict[str, Any] = {}  # what else the paper used; ours are flagged where they differ

    def __or__(self, later: "Case") -> "Case":
        return Case(where=self.where | later.where, settings=self.settings | later.settings)

    def covers(self, config: Mapping[str, Any]) -> bool:
        """A penalty that the trial does not name has a weight of 0."""
        return all(
            config.get(key, 0) > 0
            if wanted == POSITIVE
            else config.get(key, 0 if wanted == 0 else None) == wanted
            for key, wanted in self.where.items()
        )


class Printed(BaseModel, frozen=True, extra="forbid"):
    """One of a paper's tables."""

    number: int
    caption: str
    note: str = ""
    columns: dict[str, str]  # a metric, or a fact of the data or the model, by its title
    rows: dict[str, str]  # the figures as they are printed, by the names of the row's cases
    about: tuple[str, ...] = ()  # cases without any of which it would only repeat another table
    remarks: dict[str, str] = {}  # by row
    quantity: Literal["as it is", "root_loss"] = "as it is"
    variance: bool = False  # over seeds, in place of the mean
    concerns: tuple[str, ...] = ("",)  # how the keys begin that bear on it

    def figures(self, row: str) -> dict[str, list[str]]:
        """By column: one for each of the paper's last few sources."""
        printed = zip(self.columns, self.rows[row].split(), strict=True)
        return {title: text.split("/") for title, text in printed if text != "n/a"}


class Claim(BaseModel, frozen=True, extra="forbid"):
    text: str
    rerun: str
    variants: tuple[str, ...] = ("Diversity",)
    data: tuple[str, ...] = ()  # empty for all
    expects: dict[str, Better]
    than: float = 0  # the difference from Vanilla that has to be beaten


class Paper(Case, frozen=True):
    name: str
    citation: str
    sources: tuple[str, ...]
    cases: dict[str, Case]
    tables: tuple[Printed, ...]
    claims: tuple[Claim, ...] = ()

    def case(self, names: Iterable[str]) -> Case:
        combined = Case(where=self.where, settings=self.settings)
        for name in names:
            combined |= self.cases[name]
        return combined


@cache
def papers() -> tuple[Paper, ...]:
    names = "attribution-priors", "lstm-diversity"
    texts = ((files(__package__) / f"{name}.yaml").read_text("utf-8") for name in names)
    return tuple(Paper(**yaml.safe_load(text)) for text in texts)
