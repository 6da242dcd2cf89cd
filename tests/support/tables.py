"""A table saved by other libraries than ours, in each of the ways that people save one."""

import csv
import gzip
import json

import openpyxl
import pandas as pd

from workloads.datasets.files.records import Remarks
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.files.table import Table


def read(path, labels="required", **settings):
    """The examples and the remarks. A double underscore in a setting's name is a dot."""
    config = {f"data.{key.replace('__', '.')}": value for key, value in settings.items()}
    remarks, own = Remarks(), OwnFiles.from_config("data", config | {"data.file": str(path)})
    return list(Table.read(path, own, remarks, labels).examples), "\n".join(remarks)


def save_lines(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return path


def _cells(rows):
    def cell(value):
        return json.dumps(value) if isinstance(value, list) else value

    return [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]


def _delimited(encoding="utf-8", above=(), **dialect):
    def save(path, rows):
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, **dialect).writerows([*above, *_cells(rows), [], [""] * len(rows[0])])

    return save


def _workbook(path, rows):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Rows")
    header, *body = _cells(rows)
    for row in [["Our study"], [], [name.upper() for name in header], *body]:
        sheet.append(row)
    for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(path)


def _frame(method, **how):
    return lambda path, rows: getattr(pd.DataFrame(rows), method)(path, **how)


WAYS = {
    "lines.jsonl": save_lines,
    "list.json": lambda path, rows: path.write_text(json.dumps(rows, indent=2)),
    "wrapped.json": lambda path, rows: path.write_text(json.dumps({"v": 1, "data": rows})),
    "columns.json": _frame("to_json"),
    "split.json": _frame("to_json", orient="split"),
    "packed.jsonl.gz": lambda path, rows: path.write_bytes(
        gzip.compress("\r\n".join(map(json.dumps, rows)).encode())
    ),
    "pandas.csv": _frame("to_csv"),
    "pandas.parquet": _frame("to_parquet"),
    "unix.csv": _delimited(lineterminator="\n", quoting=csv.QUOTE_ALL),
    "EXCEL.CSV": _delimited("utf-8-sig", [["Our study"], []], delimiter=";"),
    "unicode.txt": _delimited("utf-16", delimiter="\t"),
    "tabs.tsv": _delimited(delimiter="\t"),
    "book.xlsx": _workbook,
}
