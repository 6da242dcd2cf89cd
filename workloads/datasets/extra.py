"""Extra test sets: other rows to score a trained model on, such as another domain's."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workloads.datasets import DATASETS, DataSettings
from workloads.datasets.files.labels import check_topics
from workloads.datasets.files.records import Remarks, RowError, as_label, is_number, means_no_value
from workloads.datasets.files.settings import ROLES
from workloads.datasets.files.table import Table
from workloads.datasets.overlaps import HashedSplit, leaked_rows, unseen
from workloads.datasets.store import DataStore
from workloads.errors import InputError, NotDownloadedError, brief, unknown
from workloads.files import absolute
from workloads.settings import refuse_unknown_keys
from workloads.text.annotators import remerged
from workloads.text.examples import LEAK, Dataset, Split

SECTION = "extra_tests"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_READER = ("encoding", "sheet", "header", "offsets", "skip_incomplete", "missing_labels")
_COLUMNS = [f"columns.{role}" for role in ROLES]
_ROWS = ("keep_labels", "keep_leaked", "merge", "slices")
AS_UNDER_DATA = ("name", "file", *_READER, *_ROWS, *_COLUMNS)
"""The settings that an extra test set shares with the section `data`."""

# The readers' errors advise settings of `data`, which here are the extra test set's own.
_ADVICE = re.compile(rf" data\.(?=columns|keep_labels|slices|{'|'.join(_READER)})")


class ExtraTest(NamedTuple):
    name: str
    source: DataSettings  # a named data set, or one file
    labels: dict[str, str]  # from this set's labels to the model's, where they differ
    trained_on: str | None = None  # the named data set whose models it is for, if not for all
    analyses: tuple[str, ...] | None = None  # those of the sweep's that it gets, if not all

    def read(self, store: DataStore) -> tuple[Split, list[str]]:
        """Return the rows and notes on them. If the source has splits, only test is read."""
        if not self.source.file:
            dataset = store.load(self.source)
            return dataset.test, [note for note in dataset.notes if "Warning" in note]
        path, remarks = store.local(self.source.file), Remarks()
        if not (path.suffix or os.path.lexists(path)):
            problem = unknown("data set", path.name, DATASETS)
            raise InputError(
                f"{SECTION}.{self.name}: there is no file {path}, and it is an {problem}"
            )
        try:
            table = Table.read(path, self.source, remarks)
            check_topics([table], remarks)
            table.check_slices()
        except InputError as error:
            raise InputError(_ADVICE.sub(f" {SECTION}.{self.name}.", str(error))) from None
        rows = remerged(table.by_side().get("test", table.examples), self.source.merge)
        return rows, [table.note, *remarks.as_notes()]

    def fitted(self, rows: Split, dataset: Dataset) -> Split:
        """Adapt the rows to a model of this data set: map their labels, and drop unused topics."""
        where = f"{SECTION}.{self.name}"
        ours = {label.casefold(): label for label in dataset.labels}
        given = {theirs.casefold(): label for theirs, label in self.labels.items()}
        if dataset.paired and not rows.paired:
            raise InputError(
                f"{where}: no row has a topic, though the training rows do; "
                f"name its column with {where}.columns.topic"
            )
        column = rows.table["label"]
        distinct, labels = pc.unique(column), []
        for theirs in distinct.to_pylist():
            label = given.get(theirs.casefold(), theirs)
            if label not in dataset.labels and label.casefold() not in ours:
                row = rows.table["id"][pc.index(column, theirs).as_py()].as_py()
                raise InputError(
                    f"{where}: in {self.source.title}, the row with the id {brief(row)} has the "
                    f"label {brief(label)}, but the model's are {brief(list(dataset.labels))}; "
                    f"say which it is with --set {where}.labels.{theirs}=…"
                )
            labels.append(label if label in dataset.labels else ours[label.casefold()])
        rows = rows.with_column("label", pa.array(labels).take(pc.index_in(column, distinct)))
        return rows if dataset.paired else rows.with_column("topic", pa.nulls(len(rows)))


def without_leaks(
    name: str, rows: Split, seen: Sequence[HashedSplit], *, keep: bool = False
) -> tuple[Split, list[str]]:
    """Drop the rows that are in `seen`, unless `keep`. Return the rest, and notes on any leak."""
    what, hashed = f"rows of {SECTION}.{name}", HashedSplit.of(rows)
    if keep:
        count = leaked_rows(hashed, seen).sum()
        note = f"Warning: {LEAK}: {count:,} of {len(rows):,} {what} are in train or dev too."
        return rows, [note] if count else []
    hashed, notes = unseen(hashed, seen, what, "train or dev", f"{SECTION}.{name}.keep_leaked")
    if count := np.isin(hashed.texts, np.concatenate([each.texts for each in seen])).sum():
        share = f"{count:,} of {len(hashed.split):,} {what}"
        notes.append(f"Warning: {LEAK}: {share} have a text of train or dev, on another topic.")
    return hashed.split, notes


def is_about(name: str, note: str) -> bool:
    """Whether a note is about the extra test set with this name."""
    return f" {SECTION}.{name} " in note or f" extra test set {name} " in note


class ExtraTests:
    """A sweep's extra test sets, each read once."""

    def __init__(self, tests: Iterable[ExtraTest | None], store: DataStore) -> None:
        self.notes: list[str] = []
        self.fitted: dict[DataSettings, dict[str, Split]] = {}
        self._read: list[tuple[ExtraTest, Split]] = []
        for test in filter(None, tests):
            try:
                rows, warnings = test.read(store)
            except NotDownloadedError as error:
                if store.may_download:
                    raise
                self.notes.append(f"The extra test set {test.name} is left out, because {error}.")
                continue
            self._read.append((test, rows))
            self.notes += [f"The extra test set {test.name} has {len(rows):,} rows.", *warnings]

    @property
    def rows(self) -> list[Split]:
        return [rows for _, rows in self._read]

    def of(
        self, settings: DataSettings, dataset: Dataset, seen: Callable[[], Iterable[Split]]
    ) -> dict[str, Split]:
        """Return the sets by name, adapted to the models of one data set.

        `seen` returns its train and dev rows before `data.fraction` removes any, so that every
        fraction is scored on the same rows.
        """
        if settings not in self.fitted:
            hashed = [HashedSplit.of(split) for split in seen()] if self._read else []
            tests = {}
            for test, rows in self._read:
                if test.trained_on not in (None, settings.name):
                    continue
                own, keep = test.fitted(rows, dataset), test.source.keep_leaked
                tests[test.name], notes = without_leaks(test.name, own, hashed, keep=keep)
                self.notes += notes
            self.fitted[settings] = tests
        return self.fitted[settings]


def is_setting(key: str) -> bool:
    return key.startswith(f"{SECTION}.")


def _split_key(key: str) -> tuple[str, str | None]:
    """Split `extra_tests.NAME.SETTING` into the name and the setting, if it has one."""
    _, name, *setting = key.split(".", 2)
    return name, setting[0] if setting else None


def names_a_file(key: str, value: Any) -> bool:
    """Whether a setting is a path. `extra_tests.NAME` is one unless it is a data set's name."""
    if not (is_setting(key) and value and isinstance(value, str)):
        return False
    _, setting = _split_key(key)
    return setting == "file" or (setting is None and value not in DATASETS)


def anchored(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Make the extra test sets' paths absolute, relative to the folder."""
    return {
        key: absolute(key, value, folder) if names_a_file(key, value) else value
        for key, value in settings.items()
    }


def names_in(keys: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(_split_key(key)[0] for key in keys if is_setting(key)))


def overridden(config: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `later` over `config`. A set that gets a new source loses its earlier settings."""
    given = (_split_key(key) for key in later if is_setting(key))
    replaced = {name for name, setting in given if setting in (None, "name", "file")}
    kept = {key: value for key, value in config.items() if replaced.isdisjoint(names_in([key]))}
    return kept | dict(later)


def from_config(config: Mapping[str, Any]) -> dict[str, ExtraTest | None]:
    """Return the extra test sets by name. One that is set to null is None."""
    return {name: _read(name, config) for name in names_in(config)}


def _read(name: str, config: Mapping[str, Any]) -> ExtraTest | None:
    where = f"{SECTION}.{name}"
    if where in config and config[where] is None:
        return None
    if not _NAME.fullmatch(name):
        raise InputError(f"{where}: a name has up to 40 ASCII letters, digits, '-' and '_'")
    own = {key: value for key, value in config.items() if key.startswith(f"{where}.")}
    if short := config.get(where):
        own[f"{where}.file" if names_a_file(where, short) else f"{where}.name"] = short
    labels = {key: own.pop(key) for key in list(own) if key.startswith(f"{where}.labels.")}
    known = *AS_UNDER_DATA, "labels.THEIRS", "trained_on", "analyses"
    refuse_unknown_keys(own, (f"{where}.{setting}" for setting in known))
    if (trained_on := own.pop(f"{where}.trained_on", None)) not in (None, *DATASETS):
        raise InputError(f"{where}.trained_on: {unknown('data set', trained_on, DATASETS)}")
    if (analyses := own.pop(f"{where}.analyses", None)) is not None:
        analyses = tuple(map(str, analyses if isinstance(analyses, list) else [analyses]))
    if bool(own.get(f"{where}.name")) == bool(own.get(f"{where}.file")):
        raise InputError(f"{where} needs either a file or the name of a data set")
    try:
        mapped = {as_label(key.split(".", 3)[3]): as_label(to) for key, to in labels.items()}
    except RowError as error:
        raise InputError(f"{where}.labels: {error}") from None
    if own.get(f"{where}.file") and any(is_number(each) or means_no_value(each) for each in mapped):
        own.setdefault(f"{where}.keep_labels", True)  # the map says that these are classes
    return ExtraTest(name, DataSettings.from_config(where, own), mapped, trained_on, analyses)
