"""Read a user's own files into a data set.

`formats` picks a reader, which yields records. `columns` finds each role's column, `table` makes
examples of the rows, `labels` checks them, and `splitting` draws any splits that are not given.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workloads.datasets.files.labels import are_mostly_distinct, check_labels, check_topics
from workloads.datasets.files.records import Remarks
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.files.splitting import DEV, LEFT_OUT, SIDES, TEST, TRAIN, draw_sides
from workloads.datasets.files.table import Table
from workloads.datasets.source import labels_of
from workloads.errors import InputError, brief, unknown
from workloads.text.examples import Dataset, Split
from workloads.text.tags import FEW_SHOT, ZERO_SHOT


def read_own_files(settings: OwnFiles, local: Callable[[str], Path] = Path) -> Dataset:
    """Read, check and split the files. `local` gives a path on this machine for each."""
    remarks = Remarks()
    tables = {
        name: Table.read(local(path), settings, remarks) for name, path in settings.paths.items()
    }
    files = list(tables.values())
    check_tables(files, remarks)
    files[-1].check_slices()
    if are_mostly_distinct(files) and settings.keep_labels is not True:
        raise InputError(
            f"{files[0].path}: most rows have a label of their own in "
            f"{brief(files[0].columns['label'])}; name another column with data.columns.label. "
            "If those are the classes, set data.keep_labels: true"
        )
    if settings.is_for_testing_only:
        return _for_testing(files[0], remarks)
    splits, sources, notes = dict[str, Split](), dict[str, Table](), []
    for name, table in tables.items():
        own = {name: table.examples}
        if name == "file" or (name == "train" and "dev" not in tables):
            own, note = _divided(table, holds_test=name == "file")
            notes.append(note)
        splits |= own
        sources |= dict.fromkeys(own, table)
    train = splits["train"]
    labels = labels_of(train, sources["train"].path)
    for side in ("dev", "test"):
        split = splits[side]
        _check_against_train(split, sources[side], labels, train, sources["train"].path)
        splits[side] = tagged_by_shot(split, train)
        if absent := sorted({*labels} - {*pc.unique(split.table["label"]).to_pylist()}):
            notes.append(f"No {side} row has the label {brief(absent)}, so its scores omit that.")
    notes += dict.fromkeys(table.note for table in files)
    notes += remarks.as_notes()
    return Dataset(labels, train, splits["dev"], splits["test"], tuple(notes))


def tagged_by_shot(split: Split, train: Split) -> Split:
    """Tag each row that has a topic by whether training has that topic."""
    tags, shots = split.table["tags"].to_pylist(), {ZERO_SHOT, FEW_SHOT}
    seen = {topic.casefold() for topic in pc.unique(train.table["topic"]).to_pylist() if topic}
    for own, topic in zip(tags, split.column("topic"), strict=True):
        own[:] = [tag for tag in own if tag not in shots]
        if topic:
            own.append(FEW_SHOT if topic.casefold() in seen else ZERO_SHOT)
    return split.with_column("tags", pa.array(tags))


def check_tables(tables: Sequence[Table], remarks: Remarks) -> None:
    """Run the checks that need all the rows of a data set's files together."""
    check_labels(tables, remarks)
    check_topics(tables, remarks)


def _for_testing(table: Table, remarks: Remarks) -> Dataset:
    """Take the rows to test a finished model on. It may have been trained on the file's others."""
    sides = table.by_side()
    side = next((side for side in ("test", "dev") if side in sides), None)
    rows, notes = sides[side] if side else table.examples, [table.note]
    if len(sides) > 1:
        notes.append(f"Only the {side} rows of {table.path.name} are used, by its split column.")
    labels = labels_of(rows, table.path, "row")
    return Dataset.for_testing(labels, rows, (*notes, *remarks.as_notes()))


def _divided(table: Table, *, holds_test: bool) -> tuple[dict[str, Split], str]:
    """Split one file by its split column, drawing any missing split. Return a note on how too."""
    settings, examples = table.settings, table.examples
    if settings.split_by == "column" and not table.sides:
        raise InputError(f"{table.path}: data.split_by is column, but it has no column 'split'")
    sides = np.array([SIDES.index(side) for side in table.sides] or [TRAIN] * len(examples))
    shares = (
        settings.dev_share if DEV not in sides else 0,
        settings.test_share if holds_test and TEST not in sides else 0,
    )
    ways = ["its split column"] if table.sides else []
    if any(shares):
        if not len(pool := np.flatnonzero(sides == TRAIN)):
            raise InputError(f"{table.path}: its split column has no train rows")
        try:
            sides[pool] = draw_sides(examples.take(pool), settings, shares)
        except InputError as error:
            raise InputError(f"{table.path}: {error}") from None
        ways.append(f"{settings.split_unit}, with data.split_seed {settings.split_seed}")
    rows = {name: np.flatnonzero(sides == side) for side, name in enumerate(SIDES)}
    if not holds_test:
        del rows["test"]
    if empty := [name for name, own in rows.items() if not len(own)]:
        raise InputError(f"{table.path}: split by {' and '.join(ways)}, it has no {empty[0]} rows")
    note = f"{table.path.name} is split by {' and '.join(ways)}."
    if count := np.count_nonzero(sides == LEFT_OUT):
        reason = "their texts are on another side, under other topics"
        note += f" Warning: {count:,} of {len(sides):,} rows are left out: {reason}."
    return {name: examples.take(own) for name, own in rows.items()}, note


def _check_against_train(
    split: Split, source: Table, labels: Sequence[str], train: Split, train_path: Path
) -> None:
    """Refuse a dev or test split that has a new label, or that differs in having topics."""
    is_drawn = source.path == train_path and not source.sides
    advice = ". If it is only rare, try another data.split_seed" if is_drawn else ""
    for label in pc.unique(split.table["label"]).to_pylist():
        if label not in labels:
            raise InputError(
                f"{source.first_with[label]}: the training rows have no such label: "
                f"{unknown('label', label, labels)}{advice}"
            )
    if train.paired != split.paired:
        having, lacking = (train_path, source.path) if train.paired else (source.path, train_path)
        raise InputError(f"{lacking}: no row has a topic, though rows of {having} do")
