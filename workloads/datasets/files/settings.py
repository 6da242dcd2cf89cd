"""The settings that say where a user's files are, how to read them and how to split them."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from workloads.settings import Seed, Settings

Position = Annotated[int, Field(ge=1)]
Column = str | Position | Literal[False] | None
"""A column's name or its position from 1; False for none; None to recognise it."""

RATIONALES = ("rationale", "topic_rationale", "worker_rationales")
_ROLES = ("text", "label", "topic", *RATIONALES, "id", "split")


class OwnFiles(Settings):
    file: str | None = None
    train: str | None = None
    dev: str | None = None
    test: str | None = None

    text: str | Position | None = Field(None, alias="columns.text")
    label: str | Position | None = Field(None, alias="columns.label")
    topic: Column = Field(None, alias="columns.topic")
    rationale: Column = Field(None, alias="columns.rationale")
    topic_rationale: Column = Field(None, alias="columns.topic_rationale")
    worker_rationales: Column = Field(None, alias="columns.worker_rationales")
    id: Column = Field(None, alias="columns.id")
    split: Column = Field(None, alias="columns.split")
    slices: str | Position | None = None  # columns, between commas

    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None
    offsets: Literal["code_points", "utf16"] | None = None
    skip_incomplete: bool = False
    missing_labels: str | int | None = None
    keep_labels: bool | str | int = False

    split_by: Literal["auto", "column", "text", "topic"] = "auto"
    split_seed: Seed = 0
    stratify: bool = True
    dev_share: float = Field(0.15, gt=0, lt=0.5)
    test_share: float = Field(0.15, gt=0, lt=0.5)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is not an encoding, as utf-8 and cp1251 are") from None
        return name

    @field_validator(*_ROLES, mode="before")
    @classmethod
    def _counted_from_one(cls, column: Any) -> Any:
        if type(column) is int and column < 1:
            raise ValueError(f"a column's position counts from 1, so it cannot be {column}")
        return column

    def keeps(self, label: str) -> bool:
        """Whether `keep_labels` declares this label to be a class."""
        return self.keep_labels is True or label.casefold() in _listed(self.keep_labels)

    @property
    def marks_of_no_label(self) -> set[str]:
        return _listed(self.missing_labels)

    @property
    def by_position(self) -> bool:
        return any(type(column) is int for column in self.mapped_columns.values())

    @property
    def mapped_columns(self) -> dict[str, Column]:
        return {role: getattr(self, role) for role in _ROLES}

    @property
    def slice_columns(self) -> list[str]:
        return [each.strip() for each in str(self.slices or "").split(",") if each.strip()]

    @property
    def paths(self) -> dict[str, str]:
        given = {"file": self.file, "train": self.train, "dev": self.dev, "test": self.test}
        return {name: path for name, path in given.items() if path}


def _listed(labels: str | int | None) -> set[str]:
    """Split a setting at commas. It cannot be a list, which a sweep file would take as an axis."""
    if labels is None or labels is False:
        return set()
    return {each.strip().casefold() for each in (str(labels), *str(labels).split(","))}
