"""Read .xlsx with openpyxl, .xls with xlrd and .ods with calamine. A sheet is held in memory.

calamine can open Excel files too, but it reads a number shown as 007 as 7, and #N/A as an empty
cell. It also copies a shared string into every cell that uses it, so a small file can exhaust
memory before any limit is checked.
"""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from skbert.exceptions import InputError
from skbert.formats._cells import as_cell, folded, listed, n_filled
from skbert.formats._records import (
    HEAD_ROWS,
    MAX_BYTES,
    MAX_BYTES_AT_ONCE,
    File,
    Record,
    Source,
    check_limit,
    reporting_damage,
)
from skbert.utils.warnings import ignoring

_MAX_SHEET_ROWS = 2**20
_MAX_CELLS = 10**8
_MAX_ODS_CELLS = 10**7
Sheets = dict[str, Callable[[], Iterator[list[str]]]]


def open_workbook(file: File, archive: zipfile.ZipFile, sheet: str | None) -> Source | None:
    """Return None for a zip file that is not a workbook."""
    names = set(archive.namelist())
    is_excel = "[Content_Types].xml" in names
    if not (is_excel or {"content.xml", "mimetype"} <= names):
        return None
    size = sum(member.file_size for member in archive.infolist())
    check_limit(size, MAX_BYTES, "bytes when unpacked")
    return _open_xlsx(file, sheet) if is_excel else _open_ods(file, archive, sheet)


def _open_xlsx(source: File, sheet: str | None) -> Source:
    with source.open() as file, ignoring(Warning):  # of styles and extensions, which are not read
        with reporting_damage("an Excel workbook"):
            book = _load_workbook(file)
        with closing(book):
            sheets: Sheets = {s.title: partial(_xlsx_rows, s) for s in book.worksheets}
            hidden = {s.title for s in book.worksheets if s.sheet_state != "visible"}
            return _read_sheet(sheets, hidden, sheet)


def open_xls(file: File, sheet: str | None) -> Source:
    import xlrd

    with reporting_damage("an Excel workbook"), file.open() as stream:
        book = xlrd.open_workbook(
            file_contents=stream.read(), logfile=io.StringIO(), ragged_rows=True
        )

    def to_cell(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return as_cell(xlrd.xldate_as_datetime(cell.value, book.datemode))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return _as_cell(bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value)

    def rows(one: Any) -> Iterator[list[str]]:
        return ([to_cell(cell) for cell in row] for row in one.get_rows())

    sheets: Sheets = {s.name: partial(rows, s) for s in book.sheets()}
    return _read_sheet(sheets, {s.name for s in book.sheets() if s.visibility}, sheet)


def _open_ods(file: File, archive: zipfile.ZipFile, sheet: str | None) -> Source:
    import python_calamine as calamine

    with reporting_damage("an OpenDocument spreadsheet"), archive.open("content.xml") as content:
        n_cells, n_characters = _measure_ods(content)
    check_limit(n_cells, _MAX_ODS_CELLS, "cells")
    check_limit(n_characters, MAX_BYTES_AT_ONCE, "characters when unpacked")
    with reporting_damage("an OpenDocument spreadsheet"), file.open() as stream:
        book = calamine.load_workbook(stream)

    def rows(name: str) -> Iterator[list[str]]:
        for row in book.get_sheet_by_name(name).to_python(skip_empty_area=False):
            yield list(map(_as_cell, row)) if any(value != "" for value in row) else []

    visible = calamine.SheetVisibleEnum.Visible
    hidden = {one.name for one in book.sheets_metadata if one.visible != visible}
    with closing(book):
        return _read_sheet({name: partial(rows, name) for name in book.sheet_names}, hidden, sheet)


def _measure_ods(content: Any) -> tuple[int, int]:
    """Count cells and characters, including repeats, which take only a few bytes in the file."""
    n_cells = n_characters = 0
    parents, row, height, width = [], 0, 0, 0
    for event, node in ElementTree.iterparse(content, ("start", "end")):
        if event == "start":
            parents.append(node)
            continue
        parents.pop()
        if node.tag.endswith("}table-row"):
            n_rows, column = _repeats(node, "number-rows-repeated"), 0
            row += n_rows
            for cell in node:
                n_columns = _repeats(cell, "number-columns-repeated")
                column += n_columns
                if len(cell) or any("value" in key or "formula" in key for key in cell.attrib):
                    height, width = row, max(width, column)
                    texts = [*cell.itertext(), *cell.attrib.values()]
                    spaces = sum(_repeats(part, "c") for part in cell.iter())
                    n_characters += n_rows * n_columns * (sum(map(len, texts)) + spaces)
            parents[-1].remove(node)
        elif node.tag.endswith("}table"):
            n_cells, row, height, width = n_cells + height * width, 0, 0, 0
        if n_cells + height * width > _MAX_ODS_CELLS or n_characters > MAX_BYTES_AT_ONCE:
            break
    return n_cells + height * width, n_characters


def _repeats(node: Any, name: str) -> int:
    return next((abs(int(n)) for key, n in node.attrib.items() if key.endswith(f"}}{name}")), 1)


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
    return _as_cell(unescape(cell.value) if isinstance(cell.value, str) else cell.value)


def _as_cell(value: Any) -> str:
    """Spreadsheets store all numbers as floats, so turn whole ones back into ints."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return "" if value is None else as_cell(int(value) if is_whole else value)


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
    for least in (2, 1):  # prefer a sheet of several columns to one of notes
        found = [n for n, head in heads.items() if any(n_filled(row) >= least for row in head)]
        if len(found) > 1:
            message = "It has the sheets {sheets}. Name one with {option}."
            raise InputError(message, sheets=listed(found), option="sheet")
        if found:
            return found[0]
    raise ValueError("Its sheets are empty.")
