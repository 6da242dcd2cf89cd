"""Read Excel workbooks: one sheet of rows, or a sheet for each split."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from workloads.datasets.archives import open_bytes
from workloads.datasets.files import grids
from workloads.datasets.files.columns import plain, recognised
from workloads.datasets.files.records import Record, Remarks, is_blank
from workloads.datasets.files.settings import OwnFiles
from workloads.datasets.files.splitting import side_named
from workloads.errors import InputError, brief, headline, unknown

MAX_UNPACKED_BYTES = 2 * 10**9


class FormulaError:
    """An error value, such as the #NAME? that Excel makes of a text that begins with `=` or `-`."""

    def __init__(self, code: str) -> None:
        self.code = code

    def __repr__(self) -> str:
        return f"Excel's error {self.code}"


def read_excel(path: Path, settings: OwnFiles, remarks: Remarks) -> Iterator[Record]:
    from openpyxl import load_workbook

    with open_bytes(path) as stream:
        try:
            if sum(part.file_size for part in ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
                limit = f"{MAX_UNPACKED_BYTES:,} bytes"
                raise InputError(f"{path}: a workbook may unpack to {limit} at most")
            with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles
                book = load_workbook(stream, read_only=True, data_only=True)
            with closing(book):
                sheets = _chosen(book.worksheets, path, settings, remarks)
                for sheet in sheets:
                    for record in _records(sheet, path, settings, remarks):
                        if len(sheets) > 1:  # last, so that the other columns keep their positions
                            record.fields.setdefault("split", sheet.title)
                        yield record
        except (KeyError, RuntimeError, SyntaxError, TypeError, ValueError) as error:  # zip or XML
            raise InputError(f"{path} is not a whole Excel workbook ({headline(error)})") from None


def _chosen(sheets: list[Any], path: Path, settings: OwnFiles, remarks: Remarks) -> list[Any]:
    """Return the sheet that is named, the sheets named as splits, or the one that has a table."""
    if settings.sheet:
        if named := [sheet for sheet in sheets if plain(sheet.title) == plain(settings.sheet)]:
            return named[:1]
        raise InputError(f"{path}: {unknown('sheet', settings.sheet, (s.title for s in sheets))}")
    tops = {sheet: _top(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    known = {s: max(recognised(row, settings) for _, row in top) for s, top in tops.items() if top}
    found = [sheet for sheet in known if side_named(sheet.title)]
    if len(found) < 2:
        enough = min(max(known.values(), default=0), 2)  # known names in a header
        found = [sheet for sheet, count in known.items() if count >= enough]
        if len(found) > 1:
            first, second = (brief(sheet.title) for sheet in found[:2])
            raise InputError(
                f"{path}: {first} and {second} both hold a table; name one with data.sheet"
            )
    if others := [sheet.title for sheet in known if sheet not in found]:
        read = brief([sheet.title for sheet in found])
        remarks.add(
            str(path), f"of its sheets, {read} are read and {brief(others)} are not (data.sheet)"
        )
    return found


def _records(sheet: Any, path: Path, settings: OwnFiles, remarks: Remarks) -> Iterator[Record]:
    if not (top := _top(sheet, grids.SAMPLED_ROWS)):
        return
    grid, name = [cells for _, cells in top], f"{path}, sheet {brief(sheet.title)}, row"
    if grids.lacks_a_header(grid, settings, f"{name} {top[0][0]}"):
        width = max(map(len, grid))
        body = ((f"{name} {number}", cells[:width]) for number, cells in _rows(sheet))
        yield from grids.by_position(width, body, ragged=True)
        return
    place = grids.header_among(grid, settings)
    first, header = top[place]
    if place:
        remarks.add(f"{name} {first}", "this is the header; the rows above are skipped")
    rows = islice(_rows(sheet), first, None)  # a cell with no header is a note in the margin
    body = ((f"{name} {number}", cells[: len(header)]) for number, cells in rows)
    yield from grids.under_header(header, body, remarks)


def _top(sheet: Any, count: int = grids.TOP_ROWS) -> list[tuple[int, list[Any]]]:
    return list(islice((row for row in _rows(sheet) if not all(map(is_blank, row[1]))), count))


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    from openpyxl.utils.escape import unescape

    def value(cell: Any) -> Any:
        if cell.data_type == "e":
            return FormulaError(cell.value)
        return unescape(cell.value) if isinstance(cell.value, str) else cell.value

    sheet.reset_dimensions()  # some programs write a size that leaves rows out
    return enumerate((list(map(value, row)) for row in sheet.iter_rows()), start=1)
