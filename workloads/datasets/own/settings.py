"""The settings that say where a user's files are, how to read them and how to split them."""

from typing import Literal

from pydantic import Field, field_validator

from workloads.settings import Seed, Settings

Column = str | Literal[False] | None
"""A column's name; False for none; None to recognise it."""


class OwnFiles(Settings):
    file: str | None = None
    train: str | None = None
    dev: str | None = None
    test: str | None = None

    text: str | None = Field(None, alias="columns.text")
    label: str | None = Field(None, alias="columns.label")
    topic: Column = Field(None, alias="columns.topic")
    rationale: Column = Field(None, alias="columns.rationale")
    id: Column = Field(None, alias="columns.id")
    split: Column = Field(None, alias="columns.split")

    encoding: str | None = None
    sheet: str | None = None
    skip_incomplete: bool = False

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

    @property
    def mapped_columns(self) -> dict[str, Column]:
        roles = ("text", "label", "topic", "rationale", "id", "split")
        return {role: getattr(self, role) for role in roles}

    @property
    def paths(self) -> dict[str, str]:
        given = {"file": self.file, "train": self.train, "dev": self.dev, "test": self.test}
        return {name: path for name, path in given.items() if path}
