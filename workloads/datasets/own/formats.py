"""From a path to its records, whatever its format."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from workloads.datasets.archives import is_archive, open_bytes
from workloads.datasets.own import eraser
from workloads.datasets.own.decoding import TextFile
from workloads.datasets.own.delimited import read_delimited
from workloads.datasets.own.excel import read_excel
from workloads.datasets.own.exports import flattened
from workloads.datasets.own.json_files import read_json
from workloads.datasets.own.records import Record, Remarks
from workloads.datasets.own.settings import OwnFiles
from workloads.datasets.text_files import DAMAGED
from workloads.errors import InputError

_PARQUET, _ZIP, _OLD_OFFICE = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_NOT_READ = {".ods", ".numbers", ".xlsb", ".pkl", ".pickle", ".docx", ".pdf", ".arrow", ".feather"}
_JSON = {".json", ".jsonl", ".ndjson"}


def records(
    path: Path, settings: OwnFiles, remarks: Remarks, *, by_worker: bool = False
) -> Iterator[Record]:
    if path.is_dir() or is_archive(path):
        return eraser.read_whole(path, remarks)
    with open_bytes(path) as stream:
        head = stream.read(64)
    if head.startswith(_OLD_OFFICE) or path.suffix.lower() in _NOT_READ:
        raise InputError(f"{path}: save it as CSV, JSON Lines, Parquet or an unlocked .xlsx file")
    if head.startswith(_PARQUET):
        return _read_parquet(path)
    if head.startswith(_ZIP):
        return read_excel(path, settings, remarks)
    file = TextFile.at(path, settings.encoding, remarks)
    if _JSON & set(map(str.lower, path.suffixes[-2:])) or head.lstrip().startswith((b'{"', b"[{")):
        rows = eraser.with_documents(read_json(file), path.parent, remarks)
        return flattened(rows, remarks, by_worker=by_worker)
    return read_delimited(file, settings, remarks)


def _read_parquet(path: Path) -> Iterator[Record]:
    with open_bytes(path) as stream:
        try:
            batches = pq.ParquetFile(stream).iter_batches(1024)
            for number, row in enumerate((row for b in batches for row in b.to_pylist()), start=1):
                yield Record(f"{path}, row {number}", row)
        except (pa.ArrowException, ValueError) as error:
            raise InputError(f"{path}: {str(error).rstrip('.')}; {DAMAGED}") from None
