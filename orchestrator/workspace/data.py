"""Store splits, word vectors and encoders by digest, so that workers need only the workspace."""

from collections.abc import Callable, Iterable
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.storage import Location
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import DataEntry, PretrainedEntry, TrialEntry
from orchestrator.workspace.tasks import intact
from workloads.cache import Cache
from workloads.datasets.store import split_identity
from workloads.models.base import Pretrained
from workloads.text.examples import Dataset, Split

ENCODERS = "encoders"
"""A cache, for nodes that may have neither the user's folders nor the internet."""
BASES = "bases"
"""The frozen weights under trials that store an adapter alone, unless the Hub has them."""

_ROWS_AT_A_TIME = 16_384


def describe(dataset: Dataset) -> DataEntry:
    return DataEntry(
        labels=dataset.labels,
        digests={name: split.digest for name, split in dataset.splits.items()},
        sizes={name: len(split) for name, split in dataset.splits.items()},
    )


def store(workspace: Workspace, splits: Iterable[Split], starts: Iterable[Pretrained]) -> None:
    """Write each split and vocabulary that the workspace lacks, or has a damaged copy of."""
    tables = {split.digest: split.table for split in splits}
    tables |= {start.digest: start.table for start in starts if start.table is not None}
    for digest, table in tables.items():
        location = workspace.table_file(digest)
        try:
            with location.open() as file:
                pq.read_metadata(file)
        except (FileNotFoundError, pa.ArrowInvalid):
            with location.writing() as temporary:
                pq.write_table(table, temporary, row_group_size=_ROWS_AT_A_TIME)


def store_encoders(
    workspace: Workspace, starts: Iterable[Pretrained], under: str = ENCODERS
) -> None:
    """Copy models' files in, under `ENCODERS` or `BASES`."""
    for start in starts:
        stored = (_stored_files(workspace, each, start.digest) for each in {under, BASES})
        if start.files and not any(stored):
            (workspace.root / under).make_folder()
            folder = workspace.root / f"{under}/{start.digest}"
            for file in start.files:
                (folder / file.name).copy_from(file)
            sizes = {file.name: file.stat().st_size for file in start.files}
            (workspace.root / f"{under}/{start.digest}.json").write_json(sizes)


def load(workspace: Workspace, entry: DataEntry, cache: Cache | None = None) -> Dataset:
    splits = {name: load_split(workspace, digest, cache) for name, digest in entry.digests.items()}
    return Dataset(entry.labels, notes=(), **splits)


def load_split(workspace: Workspace, digest: str, cache: Cache | None = None) -> Split:
    cache = cache or Cache(workspace.cache_folder)
    table = cache.table(split_identity(digest), partial(_read, workspace, digest))
    return Split(table, digest, cache)


def load_pretrained(workspace: Workspace, entry: PretrainedEntry) -> Pretrained:
    table = _read(workspace, entry.digest) if entry.stored else None
    stored = (_stored_files(workspace, under, entry.digest) for under in (BASES, ENCODERS))
    folder = next(filter(None, stored), None)
    files = tuple(folder.local_copy().iterdir()) if folder else ()
    return Pretrained(entry.digest, entry.revision, table, files)


def base_of(workspace: Workspace, trial: TrialEntry) -> Callable[[], Pretrained] | None:
    """Return a function that finds the files that a trial started from."""
    return partial(load_pretrained, workspace, trial.pretrained) if trial.pretrained else None


def _stored_files(workspace: Workspace, under: str, digest: str) -> Location | None:
    folder = workspace.root / f"{under}/{digest}"
    sizes = (workspace.root / f"{under}/{digest}.json").read_json()
    return folder if sizes and intact(folder.listed(), sizes) else None


def _read(workspace: Workspace, digest: str) -> pa.Table:
    file = pq.ParquetFile(workspace.table_file(digest).local_copy())
    return pa.Table.from_batches(file.iter_batches(_ROWS_AT_A_TIME), file.schema_arrow)
