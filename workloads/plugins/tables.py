"""Write tables from Python as Parquet files, which are then read as any user's files are."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from workloads.errors import InputError, headline, unknown

_SPLITS = {"train": "train", "dev": "dev", "validation": "dev", "val": "dev", "test": "test"}


def is_table(value: Any) -> bool:
    """Return whether it is a table of pandas, Arrow, Polars or Hugging Face's `datasets`."""
    return hasattr(value, "to_parquet") or hasattr(value, "__arrow_c_stream__")


def write_splits(data: Any, folder: Path) -> dict[str, str]:
    """Write a table, or a mapping of splits to tables. Return the `data` settings for it."""
    if not (isinstance(data, Mapping) and "train" in data):
        return {"file": str(write_table(data, folder / "rows.parquet"))}
    files = {}
    for name, table in data.items():
        if name not in _SPLITS or _SPLITS[name] in files:
            raise InputError(unknown("split", name, _SPLITS.keys() - {name}))
        files[_SPLITS[name]] = str(write_table(table, folder / f"{name}.parquet"))
    if files.keys() == {"train", "dev"}:
        raise InputError("there is no test split; name one test, and dev is drawn from train")
    return files if len(files) > 1 else {"file": files["train"]}


def write_table(table: Any, path: Path) -> Path:
    """Write a table, a list of rows or a mapping of columns as Parquet, and return the path."""
    try:
        if hasattr(table, "to_parquet"):  # which keeps the names of a Hugging Face `ClassLabel`
            table.to_parquet(str(path))
        elif isinstance(table, list):
            names = dict.fromkeys(name for row in table for name in row)
            pq.write_table(
                pa.table({name: [row.get(name) for row in table] for name in names}), path
            )
        else:
            pq.write_table(pa.table(table), path)
    except (pa.ArrowException, AttributeError, TypeError, ValueError) as error:
        kind = type(table).__name__
        raise InputError(f"the {kind} for {path.stem} is not a table: {headline(error)}") from None
    return path
