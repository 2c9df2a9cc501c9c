"""Read Excel workbooks: .xlsx with openpyxl, and .xls with xlrd.

calamine can open these too, but it reads a number shown as 007 as 7, and #N/A as an empty cell. It
also copies a shared string into every cell that uses it, so a small file can exhaust memory before
any limit is checked.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any
from xml.parsers import expat

from skbert.formats._cells import as_cell
from skbert.formats._ods import open_ods
from skbert.formats._records import (
    MAX_BYTES,
    MAX_BYTES_AT_ONCE,
    File,
    Source,
    check_limit,
    reporting_damage,
)
from skbert.formats._sheets import Merged, Sheet, as_sheet_cell, read_sheet
from skbert.utils.warnings import ignoring

_MAX_SHEET_ROWS = 2**20
# Strict Open XML has the usual format's elements, in other namespaces.
_STRICT = re.compile(rb"""(=["'])http://purl\.oclc\.org/ooxml/(\w+)/""")
_USUAL = rb"\1http://schemas.openxmlformats.org/\2/2006/"


def open_workbook(file: File, archive: zipfile.ZipFile, sheet: str | None) -> Source | None:
    """Return None for a zip file that is not a workbook."""
    names = set(archive.namelist())
    is_excel = "[Content_Types].xml" in names
    if not (is_excel or {"content.xml", "mimetype"} <= names):
        return None
    size = sum(member.file_size for member in archive.infolist())
    check_limit(size, MAX_BYTES, "bytes when unpacked")
    if not is_excel:
        return open_ods(file, archive, sheet)
    with reporting_damage("an Excel workbook"), archive.open("_rels/.rels") as relations:
        is_strict = _STRICT.search(relations.read(2**16))
    if is_strict:
        check_limit(size, MAX_BYTES_AT_ONCE, "bytes of Strict Open XML", "Save it as plain .xlsx.")
        file = File(file.name, partial(_in_usual_namespaces, archive))
    return _open_xlsx(file, sheet)


def _in_usual_namespaces(archive: zipfile.ZipFile) -> io.BytesIO:
    content = io.BytesIO()
    with reporting_damage("an Excel workbook"), zipfile.ZipFile(content, "w") as copy:
        for name in set(archive.namelist()):
            copy.writestr(name, _STRICT.sub(_USUAL, archive.read(name)))
    return content


def _open_xlsx(source: File, sheet: str | None) -> Source:
    with source.open() as file, ignoring(Warning):  # of styles and extensions, which are not read
        with reporting_damage("an Excel workbook"):
            reader = _load_workbook(file)
            parts = {one.name: relation.target for one, relation in reader.parser.find_sheets()}
        with closing(reader.wb):
            sheets = {
                one.title: Sheet(
                    partial(_xlsx_rows, one),
                    partial(_xlsx_merged_cells, reader.archive, parts[one.title]),
                    one.sheet_state != "visible",
                )
                for one in reader.wb.worksheets
            }
            return read_sheet(sheets, sheet)


def open_xls(file: File, sheet: str | None) -> Source:
    import xlrd

    # Only with the formatting does xlrd read which cells are merged.
    options = {"logfile": io.StringIO(), "ragged_rows": True, "formatting_info": True}
    with reporting_damage("an Excel workbook"), file.open() as stream:
        book = xlrd.open_workbook(file_contents=stream.read(), **options)

    def to_cell(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return as_cell(xlrd.xldate_as_datetime(cell.value, book.datemode))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return as_sheet_cell(bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value)

    def rows(one: Any) -> Iterator[list[str]]:
        for row in one.get_rows():
            while row and row[-1].ctype in (xlrd.XL_CELL_BLANK, xlrd.XL_CELL_EMPTY):
                row.pop()
            yield list(map(to_cell, row))

    def merged(one: Any) -> list[Merged]:
        return [(top, end, column) for top, end, column, _ in one.merged_cells]

    sheets = {
        s.name: Sheet(partial(rows, s), partial(merged, s), s.visibility) for s in book.sheets()
    }
    return read_sheet(sheets, sheet)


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
    return reader


def _xlsx_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state too few rows
    with reporting_damage("an Excel workbook"):
        for row in islice(sheet.iter_rows(), _MAX_SHEET_ROWS):
            # A cell that is only formatted has the type "n". An empty text is part of the table.
            is_row = any(cell.value is not None or cell.data_type != "n" for cell in row)
            yield [_as_shown(cell) for cell in row] if is_row else []


def _xlsx_merged_cells(archive: zipfile.ZipFile, part: str) -> list[Merged]:
    """openpyxl leaves these out when it streams a sheet."""
    from openpyxl.utils.cell import range_boundaries

    found: list[Merged] = []

    def visit(tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("mergeCell"):
            left, top, _, bottom = range_boundaries(attributes["ref"])
            found.append(((top or 1) - 1, bottom or _MAX_SHEET_ROWS, (left or 1) - 1))

    parser = expat.ParserCreate()
    parser.StartElementHandler = visit
    with reporting_damage("an Excel workbook"), archive.open(part) as stream:
        parser.ParseFile(stream)
    return found


def _as_shown(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return as_sheet_cell(unescape(cell.value) if isinstance(cell.value, str) else cell.value)
