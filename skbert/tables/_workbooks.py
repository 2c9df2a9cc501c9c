"""Excel's two formats. A workbook is held in memory; a sheet has at most a million rows."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from skbert.exceptions import InputError
from skbert.tables._records import (
    HEAD_ROWS,
    MAX_BYTES,
    Record,
    Source,
    as_text,
    check_limit,
    folded,
    listed,
    n_filled,
    reporting_damage,
    whole_characters,
)

_MAX_SHEET_ROWS = 2**20
_MAX_CELLS = 10**8
Sheets = dict[str, Callable[[], Iterator[list[str]]]]


def open_xlsx(path: Path, sheet: str | None) -> Source:
    with reporting_damage("an Excel workbook"), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    check_limit(size, MAX_BYTES, "bytes when unpacked")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and extensions, which are not read
        with reporting_damage("an Excel workbook"):
            book = _load_workbook(file)
        with closing(book):
            sheets: Sheets = {s.title: partial(_xlsx_rows, s) for s in book.worksheets}
            hidden = {s.title for s in book.worksheets if s.sheet_state != "visible"}
            return _read_sheet(sheets, hidden, sheet)


def open_xls(path: Path, sheet: str | None) -> Source:
    import xlrd

    with reporting_damage("an Excel workbook"):
        book = xlrd.open_workbook(str(path), logfile=io.StringIO(), ragged_rows=True)

    def spell(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return as_text(xlrd.xldate_as_datetime(cell.value, book.datemode))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return as_text(bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value)

    def rows(one: Any) -> Iterator[list[str]]:
        return ([spell(cell) for cell in row] for row in one.get_rows())

    sheets: Sheets = {s.name: partial(rows, s) for s in book.sheets()}
    return _read_sheet(sheets, {s.name for s in book.sheets() if s.visibility}, sheet)


def _load_workbook(file: Any) -> Any:
    from openpyxl.cell.text import Text
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
    from openpyxl.xml.functions import iterparse

    class Reader(ExcelReader):
        def read_strings(self) -> None:
            """openpyxl drops the escape of an underscore, and a typed "_x0041_" would become A."""
            part = self.package.find(SHARED_STRINGS)
            for _, node in iterparse(self.archive.open(part.PartName[1:])) if part else ():
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    self.shared_strings.append(Text.from_tree(node).content)
                    node.clear()

    reader = Reader(file, read_only=True, data_only=True, keep_links=False)
    reader.read()
    return reader.wb


def _xlsx_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state too few rows
    with reporting_damage("an Excel workbook"):
        for row in islice(sheet.iter_rows(), _MAX_SHEET_ROWS):
            # A cell that is only formatted has the type "n". An empty text is part of the table.
            is_row = any(cell.value is not None or cell.data_type != "n" for cell in row)
            yield [_as_shown(cell) for cell in row] if is_row else []


def _as_shown(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return whole_characters(unescape(as_text(cell.value)))


def _read_sheet(sheets: Sheets, hidden: set[str], wanted: str | None) -> Source:
    name = _choose(sheets, hidden, wanted)
    records, n_cells = [], 0
    for number, cells in enumerate(sheets[name](), 1):
        n_cells += len(cells)
        check_limit(n_cells, _MAX_CELLS, "cells in a sheet")
        records.append(Record(number, cells))
    notes = [f"Sheet: {name!r}."] if len(sheets) > 1 else []
    return Source(partial(iter, records), "row", notes=notes)


def _choose(sheets: Sheets, hidden: set[str], wanted: str | None) -> str:
    if wanted is not None:
        found = [name for name in sheets if folded(name) == folded(wanted)]
        if not found:
            raise ValueError(f"It has no sheet {wanted!r}. Its sheets are {listed(list(sheets))}.")
        return found[0]
    heads = {
        name: list(islice(rows(), HEAD_ROWS)) for name, rows in sheets.items() if name not in hidden
    }
    for least in (2, 1):  # a table beside a sheet of remarks, or else any sheet that is in use
        found = [n for n, head in heads.items() if any(n_filled(row) >= least for row in head)]
        if len(found) > 1:
            message = "It has the sheets {sheets}. Name one with {option}."
            raise InputError(message, sheets=listed(found), option="sheet")
        if found:
            return found[0]
    raise ValueError("Its sheets are empty.")
