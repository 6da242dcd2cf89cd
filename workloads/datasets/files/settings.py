"""The settings that say where a user's files are, how to read them and how to split them."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from workloads.settings import Seed, Settings

Position = Annotated[int, Field(ge=1)]
Column = str | Position | Literal[False] | None
"""A column's name or its position from 1; False for none; None to recognise it."""

RATIONALES = ("rationale", "topic_rationale", "worker_rationales")
ROLES = ("text", "label", "topic", *RATIONALES, "id", "split")


class OwnFiles(Settings):
    file: str | None = None
    """Your own data in one file. xstance draws whichever splits it lacks."""
    train: str | None = None
    """Your training rows, if each split has a file of its own."""
    dev: str | None = None
    """Your dev rows. If you give none, they are drawn from the training rows."""
    test: str | None = None
    """Your test rows. A model that is not trained needs no other file. If this is the only file and
    it has a `split` column, its test rows are used, or its dev rows if it has none."""

    text: str | Position | None = Field(None, alias="columns.text")
    """The column of texts, by its name or by its position from 1. By default, this and the other
    columns are recognised by their names."""
    label: str | Position | None = Field(None, alias="columns.label")
    """The column of labels."""
    topic: Column = Field(None, alias="columns.topic")
    """The column of topics or other second texts. For this and the following columns, false means
    that there is none."""
    rationale: Column = Field(None, alias="columns.rationale")
    """The column of rationales."""
    topic_rationale: Column = Field(None, alias="columns.topic_rationale")
    """The column of rationales in the topic."""
    worker_rationales: Column = Field(None, alias="columns.worker_rationales")
    """The column that lists each person's own rationale."""
    id: Column = Field(None, alias="columns.id")
    """The column of ids, which must be unique in their file. Without one, rows are numbered."""
    split: Column = Field(None, alias="columns.split")
    """The column that says whether a row is for `train`, `dev` or `test`."""
    slices: str | Position | None = None
    """Columns whose values divide the test set into slices, such as `[dialect, age]`. The list is
    one value, and not an axis. A column may have 50 values. A cell may list several, and an empty
    one is in no slice. A slice is named `by_COLUMN-VALUE` in lower case, with `<`, `>`, `+` and `=`
    spelt out and other signs as `_`, so `<30` becomes `lt_30`."""

    encoding: str | None = None
    """The file's encoding, such as `cp1250`. By default it is detected."""
    sheet: str | None = None
    """The sheet of a workbook to read. By default it is the one that has a table."""
    header: bool | None = None
    """Whether the first row of a CSV file or a sheet is a header. By default, xstance stops if that
    row looks like data and you gave no columns by position, or looks like a header and you did. A
    header of recognised names is always skipped unless this is false."""
    offsets: Literal["code_points", "utf16"] | None = None
    """What the positions of spans count. An emoji is one code point to Python, and two UTF-16 units
    to a browser. If you do not say, xstance checks:

    - Spans that quote their `text` are moved if emoji or line ends explain a shift. One that holds
      other words is an error.
    - For spans with a tag, as in `[9, 14, "why"]`, the count that leaves words whole is taken. If
      the rows do not tell, doccano's own exports are read as UTF-16, and any other file is refused.
    - Other spans count code points. The file is refused if most of those after an emoji fit only
      UTF-16.
    """
    skip_incomplete: bool = False
    """Whether to leave out, with a warning, the rows that would otherwise be errors because they
    lack a text or a label, have a text that was cut, or have a misaligned span."""
    missing_labels: str | int | None = None
    """Labels that mark unlabelled rows, such as `-1`, with commas between them. Those rows are left
    out, with a warning."""
    keep_labels: bool | str | int = False
    """Labels that are real classes although they look like something else, with commas between
    them. If this is true, all labels are kept, only those that differ in letter case are merged,
    and a Parquet file keeps its codes."""

    split_by: Literal["auto", "column", "text", "topic"] = "auto"
    """How rows are divided into train, dev and test. A drawn split never puts one text on two
    sides, and does not depend on the order of the rows.

    - `auto` uses the `split` column if there is one, and otherwise is `text`.
    - `column` requires that column.
    - `text` draws texts, and keeps together those that differ only in letter case or spacing.
    - `topic` draws topics, so that dev and test are zero-shot. Topics that share a text stay
      together. If that would tie too many together, each shared text stays on one side only, and
      the plan says how many rows that leaves out, which may be half of them. Up to 50 draws are
      tried to give every side every label.
    """
    split_seed: Seed = 0
    """The seed for drawing splits. A trial's own seed plays no part in them."""
    stratify: bool = True
    """Whether a split by text gives each label its share of dev and of test, and at least one text
    in each. A label with too few texts for that is only trained on."""
    dev_share: float = Field(0.15, gt=0, lt=0.5)
    """The share of the rows that is drawn for dev."""
    test_share: float = Field(0.15, gt=0, lt=0.5)
    """The share of the rows that is drawn for test."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is not an encoding, as utf-8 and cp1251 are") from None
        return name

    @field_validator(*ROLES, mode="before")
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
    def split_unit(self) -> Literal["text", "topic"]:
        """What a drawn split keeps whole."""
        return "topic" if self.split_by == "topic" else "text"

    @property
    def by_position(self) -> bool:
        return any(type(column) is int for column in self.mapped_columns.values())

    @property
    def mapped_columns(self) -> dict[str, Column]:
        return {role: getattr(self, role) for role in ROLES}

    @property
    def slice_columns(self) -> list[str]:
        return [each.strip() for each in str(self.slices or "").split(",") if each.strip()]

    @property
    def paths(self) -> dict[str, str]:
        given = {"file": self.file, "train": self.train, "dev": self.dev, "test": self.test}
        return {name: path for name, path in given.items() if path}

    @property
    def is_for_testing_only(self) -> bool:
        return list(self.paths) == ["test"]

    @property
    def is_one_file(self) -> bool:
        """Whether all the rows are in one file, so that its split column says what each is for."""
        return bool(self.file) or self.is_for_testing_only


def _listed(labels: str | int | None) -> set[str]:
    """Split a setting at commas. It cannot be a list, which a sweep file would take as an axis."""
    if labels is None or labels is False:
        return set()
    return {each.strip().casefold() for each in (str(labels), *str(labels).split(","))}
