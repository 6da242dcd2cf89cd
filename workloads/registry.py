"""The table of each type of component, and the facts that a component states of its metrics."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, Protocol, TypeVar

from pydantic.dataclasses import dataclass

from workloads.errors import InputError, brief, unknown


class Named(Protocol):
    @property
    def name(self) -> str: ...


Component = TypeVar("Component", bound=Named)


class Registry(dict[str, Component]):
    """Data sets, models, penalties, methods or analyses by name, in the order of registration."""

    def __init__(self, noun: str, components: Iterable[Component]) -> None:
        self.noun = noun  # what messages call one of them
        for component in components:
            self.register(component)

    def register(self, component: Component) -> None:
        if component.name in self:
            raise InputError(f"the name {brief(component.name)} is taken by another {self.noun}")
        self[component.name] = component

    def named(self, name: object) -> Component:
        """Look up a name that a user gave, and suggest another if it is unknown."""
        if not isinstance(name, str) or name not in self:
            raise InputError(unknown(self.noun, name, self))
        return self[name]


Subject = Literal["predictions", "groups", "training", "explanations", "rationales"]


class Better(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"


@dataclass(frozen=True)
class MetricKind:
    """What reports need to know of a family of metrics, such as all those named `auc_tp.*`."""

    title: str
    better: Better | None = None
    about: Subject = "explanations"
    is_median: bool = False  # over the examples; otherwise it is their mean
