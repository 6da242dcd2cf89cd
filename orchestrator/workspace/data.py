"""Parsed splits, stored by digest, so that trials and later analyses never need the originals."""

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.workspace import Workspace
from orchestrator.workspace.files import replacing
from orchestrator.workspace.records import DataEntry
from workloads.examples import Dataset, Split


def describe(dataset: Dataset) -> DataEntry:
    return DataEntry(
        labels=dataset.labels,
        digests={name: split.digest for name, split in dataset.splits.items()},
        sizes={name: len(split) for name, split in dataset.splits.items()},
    )


def store(workspace: Workspace, dataset: Dataset) -> None:
    for split in dataset.splits.values():
        path = workspace.split_file(split.digest)
        try:
            pq.read_metadata(path)
        except (FileNotFoundError, pa.ArrowInvalid):
            with replacing(path) as temporary:
                pq.write_table(split.table, temporary)


def load(workspace: Workspace, entry: DataEntry) -> Dataset:
    train, dev, test = (
        Split(pq.ParquetFile(workspace.split_file(entry.digests[name])).read())
        for name in ("train", "dev", "test")
    )
    return Dataset(entry.labels, train, dev, test)
