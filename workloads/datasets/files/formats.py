"""Choose the reader for a file, by its first bytes and its name."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from workloads.datasets.archives import is_archive, open_bytes
from workloads.datasets.files import eraser
from workloads.datasets.files.decoding import TextFile
from workloads.datasets.files.delimited import read_delimited
from workloads.datasets.files.excel import read_excel
from workloads.datasets.files.exports import Export
from workloads.datasets.files.json_files import read_json
from workloads.datasets.files.parquet import read_parquet
from workloads.datasets.files.records import Record, Remarks
from workloads.datasets.files.settings import OwnFiles
from workloads.errors import InputError

_PARQUET, _ZIP, _OLD_OFFICE = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_NOT_READ = {".ods", ".numbers", ".xlsb", ".pkl", ".pickle", ".docx", ".pdf", ".arrow", ".feather"}
_JSON = {".json", ".jsonl", ".ndjson"}


def records(
    path: Path, settings: OwnFiles, remarks: Remarks, by_worker: Mapping[str, str] | None = None
) -> Iterator[Record]:
    """Read the records of a file in any format.

    With `by_worker`, there is a record for each worker's judgement. It holds the columns that the
    user named for a judgement's roles.
    """
    if path.is_dir() or is_archive(path):
        _refuse_positions(path, settings)
        return eraser.read_whole(path, remarks)
    with open_bytes(path) as stream:
        head = stream.read(64)
    if head.startswith(_OLD_OFFICE) or path.suffix.lower() in _NOT_READ:
        raise InputError(f"{path}: save it as CSV, JSON Lines, Parquet or an unlocked .xlsx file")
    if head.startswith(_PARQUET):
        _refuse_positions(path, settings)
        return read_parquet(path, settings)
    if head.startswith(_ZIP):
        return read_excel(path, settings, remarks)
    file = TextFile.at(path, settings.encoding, remarks)
    if _JSON & set(map(str.lower, path.suffixes[-2:])) or head.lstrip().startswith((b'{"', b"[{")):
        _refuse_positions(path, settings)
        named = {**settings.mapped_columns, **(by_worker or {})}
        export = Export(partial(read_json, file), named, remarks, by_worker is not None)
        return export.flattened(eraser.with_documents(read_json(file), path.parent, remarks))
    return read_delimited(file, settings, remarks)


def _refuse_positions(path: Path, settings: OwnFiles) -> None:
    for role, column in settings.mapped_columns.items():
        if type(column) is int:
            raise InputError(
                f"{path}: data.columns.{role} is a position, which is for CSV files and sheets; "
                "give this file's columns by name, in quotes if that is a number"
            )
