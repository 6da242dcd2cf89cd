"""Parsed splits and word vectors, stored by digest, so that workers never need the originals."""

from collections.abc import Iterable
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.workspace import Workspace
from orchestrator.workspace.records import DataEntry, PretrainedEntry
from workloads.cache import Cache
from workloads.datasets.store import split_identity
from workloads.examples import Dataset, Split
from workloads.files import replacing
from workloads.models.base import Pretrained

_ROWS_AT_A_TIME = 16_384


def describe(dataset: Dataset) -> DataEntry:
    return DataEntry(
        labels=dataset.labels,
        digests={name: split.digest for name, split in dataset.splits.items()},
        sizes={name: len(split) for name, split in dataset.splits.items()},
    )


def store(workspace: Workspace, datasets: Iterable[Dataset], starts: Iterable[Pretrained]) -> None:
    tables = {split.digest: split.table for each in datasets for split in each.splits.values()}
    tables |= {start.digest: start.table for start in starts if start.table is not None}
    for digest, table in tables.items():
        path = workspace.data_file(digest)
        try:
            pq.read_metadata(path)
        except (FileNotFoundError, pa.ArrowInvalid):
            with replacing(path) as temporary:
                pq.write_table(table, temporary, row_group_size=_ROWS_AT_A_TIME)


def load(workspace: Workspace, entry: DataEntry) -> Dataset:
    cache = Cache(workspace.cache_folder)

    def split(digest: str) -> Split:
        table = cache.table(split_identity(digest), partial(_read, workspace, digest))
        return Split(table, digest, cache)

    train, dev, test = (split(entry.digests[name]) for name in ("train", "dev", "test"))
    return Dataset(entry.labels, train, dev, test)


def load_pretrained(workspace: Workspace, entry: PretrainedEntry) -> Pretrained:
    table = _read(workspace, entry.digest) if entry.stored else None
    return Pretrained(entry.digest, entry.revision, table)


def _read(workspace: Workspace, digest: str) -> pa.Table:
    file = pq.ParquetFile(workspace.data_file(digest))
    return pa.Table.from_batches(file.iter_batches(_ROWS_AT_A_TIME), file.schema_arrow)
