"""Build the reports of `xstance data check`, for a file, a named data set or all of a sweep's data.

Sweeps and models are imported lazily, so that checking a file does not load torch.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from workloads.datasets import DATASETS, DataSettings
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.report import ENGLISH, DataReport, WordLists
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.settings import refuse_unknown_keys

_FILE_KEYS = {"data.file", "data.train", "data.dev", "data.test"}
_SPLITTING_KEYS = {"data.split_seed", "data.stratify", "data.dev_share", "data.test_share"}
_SWEEP_ONLY_KEYS = _FILE_KEYS | _SPLITTING_KEYS | {"data.merge", "data.labels"}


def check(
    name: str,
    profile: str | None,
    overrides: Sequence[str],
    store: DataStore,
    lists: WordLists = ENGLISH,
) -> list[DataReport]:
    if name in DATASETS and not (profile or os.path.lexists(name)):
        return [_of_named_data(name, overrides, store, lists)]
    if is_a_sweep(name, profile):
        return list(_of_a_sweep(name, profile, overrides, store, lists))
    path = Path(name).expanduser()
    return [DataReport.of_file(path, file_settings(path, overrides), lists)]


def _of_named_data(
    name: str, overrides: Sequence[str], store: DataStore, lists: WordLists
) -> DataReport:
    config = _config(overrides) | {"data.name": name}
    refuse_unknown_keys(config, DataSettings.dotted_keys("data"))
    dataset = store.load(DataSettings.from_config("data", config))
    report = DataReport.of(name, dataset.splits, [], lists)
    report.add_notes(dataset.notes)
    return report


def _of_a_sweep(
    name: str, profile: str | None, overrides: Sequence[str], store: DataStore, lists: WordLists
) -> Iterator[DataReport]:
    """Yield a report on each of the sweep's data sets, with what its models would truncate."""
    from orchestrator.sweeps import load_sweep
    from workloads.models import truncation

    specs = load_sweep(name, profile, overrides).specs
    for settings in dict.fromkeys(spec.data.whole() for spec in specs):
        dataset = store.load(settings.model_copy(update={"keep_leaked": True}))  # to count them
        own = [spec for spec in specs if spec.data.whole() == settings]
        for spec in own:
            spec.check(dataset)
        readers, notes = [], list(dataset.notes)
        for model_settings in {spec.model.footprint(): spec.model for spec in own}.values():
            start = model_settings.pretrained(dataset, store)
            model = model_settings.build_for_planning(dataset, start)
            readers += truncation.readers(model)
            notes += model.notes()
        splits = {"test": dataset.test} if settings.is_for_testing_only else dataset.splits
        report = DataReport.of(settings.title, splits, readers, lists)
        report.add_notes(notes)
        yield report


def is_a_sweep(name: str, profile: str | None) -> bool:
    """Return whether `name` refers to a sweep rather than to a data file."""
    path = Path(name).expanduser()
    is_data = os.path.isfile(path) or os.path.isfile(path / "train.jsonl")  # noqa: PTH113
    is_a_name = not (is_data or path.suffix or os.sep in name)
    if is_a_name or path.suffix.lower() in (".yaml", ".yml"):
        return True
    if profile:
        raise InputError(f"--profile is for a sweep, and {name} is a data file")
    return False


def file_settings(path: Path, overrides: Sequence[str]) -> OwnFiles:
    """Build the settings for reading one file from `--set`."""
    config = _config(overrides)
    if unused := config.keys() & _SWEEP_ONLY_KEYS:
        raise InputError(f"{min(unused)} is for a sweep, not for reading one file")
    refuse_unknown_keys(config, OwnFiles.dotted_keys("data"))
    return OwnFiles.from_config("data", config | {"data.file": str(path)})


def _config(overrides: Sequence[str]) -> dict[str, Any]:
    if not overrides:
        return {}
    from orchestrator.sweeps.layers import command_line_layer

    return command_line_layer(overrides).settings


def document(reports: Sequence[DataReport]) -> dict[str, Any]:
    splits = [facts for each in reports for facts in each.splits.values()]
    warnings = [
        f"{report.name}: {line}" if len(reports) > 1 else line
        for report in reports
        for line in report.warnings
    ]
    return {
        "rows": sum(facts.rows for facts in splits),
        "annotated": sum(facts.annotated for facts in splits),
        "labels": dict(sum((Counter(facts.labels) for facts in splits), Counter[str]())),
        "warnings": warnings,
        "datasets": [asdict(each) for each in reports],
    }
