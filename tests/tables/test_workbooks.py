import re
import zipfile
from pathlib import Path

import openpyxl
import pytest

from skbert.datasets import read_table, read_table_in_chunks
from tests.tables.test_kinds import CLEAN, INPUTS, zipped
from tests.tables.test_read_table import HEADER, cells, workbook

ESCAPES = {
    "a_x000A_b_x0009_c": "a\nb\tc",
    "a_x000d__x000a_b": "a\nb",
    "bell_x0007_ caf_x00E9_": "bell\x07 café",
    "_xD83D__xDE00_ and _xD83D_": "😀 and \ufffd",
    "typed _x005F_x0041_": "typed _x0041_",
    "max005F_x _x41_ _xZZZZ_": "max005F_x _x41_ _xZZZZ_",
}
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
STRINGS = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"


@pytest.mark.parametrize("is_shared", [True, False])
def test_every_escape_is_decoded_once(tmp_path, is_shared):
    """Excel keeps texts in a table of shared strings, and other programs in the cells."""
    openpyxl.Workbook().save(tmp_path / "empty.xlsx")
    with zipfile.ZipFile(tmp_path / "empty.xlsx") as empty:
        parts = {name: empty.read(name).decode() for name in empty.namelist()}
    texts = [f"<t>{text}</t>" for text in ["text", *ESCAPES]]
    contents = [
        f't="s"><v>{k}</v>' if is_shared else f't="inlineStr"><is>{text}</is>'
        for k, text in enumerate(texts)
    ]
    rows = "".join(f"<row><c {cell}</c></row>" for cell in contents)
    sheet = f'<worksheet xmlns="{MAIN}"><sheetData>{rows}</sheetData></worksheet>'
    parts["xl/worksheets/sheet1.xml"] = sheet
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{MAIN}"><si>{"</si><si>".join(texts)}</si></sst>'
    entry = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{STRINGS}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", entry)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    assert read_table(tmp_path / "a.xlsx", label=False).text.tolist() == list(ESCAPES.values())


def test_an_error_value_is_read_as_excel_shows_it(file, tmp_path):
    new = workbook(tmp_path / "a.xlsx", Data=[HEADER, ["a text", "#N/A"]])
    assert cells(new) == [["a text", "#N/A"]]
    # In .xls, TRUE and #N/A are one kind of record, and differ in its last two bytes.
    old = bytearray(Path(__file__).with_name("old-excel.xls").read_bytes())
    start = old.index(b"\x05\x02\x08\x00")
    old[start + 10 : start + 12] = b"\x2a\x01"
    assert cells(file(bytes(old)))[-1] == ["42", "#N/A"]


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_a_merged_cell_labels_all_of_its_rows(tmp_path):
    assert len(read_table(INPUTS / "merged-labels.xlsx")) == 40
    rows = [["A title"], HEADER, ["a", "x"], ["b"], ["c", "y"], [], ["d"]]
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx", Empty=[], Data=rows))
    for merged in ("A1:B1", "B3:B4", "A5:A6", "B5:B9"):
        book["Data"].merge_cells(merged)
    book.save(tmp_path / "a.xlsx")
    assert cells(tmp_path / "a.xlsx") == [["a", "x"], ["b", "x"], ["c", "y"], ["d", "y"]]


def test_merged_cells_of_ods_and_xls(file):
    parts, cell = parts_of(INPUTS / "clean.ods"), '<table:table-cell office:value-type="string"'
    rows = f"<table:table-row>{cell}><text:p>a</text:p></table:table-cell>{cell} "
    rows += 'table:number-rows-spanned="2"><text:p>x</text:p></table:table-cell></table:table-row>'
    rows += f"<table:table-row>{cell}><text:p>b</text:p></table:table-cell>"
    rows += "<table:covered-table-cell/></table:table-row></table:table>"
    parts["content.xml"] = parts["content.xml"].replace("</table:table>", rows)
    assert cells(file(zipped(parts))) == [*CLEAN, ["a", "x"], ["b", "x"]]
    old = Path(__file__).with_name("merged.xls")
    assert next(read_table_in_chunks(old)).rows.to_numpy().tolist() == [["a", "x"], ["b", "x"]]


def test_strict_open_xml(file, tmp_path):
    rows = [*CLEAN, ["#N/A", "007"]]
    parts = parts_of(workbook(tmp_path / "a.xlsx", Data=[HEADER, *rows]))
    usual = r"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument|drawingml)/2006/"
    strict = {k: re.sub(usual, r"http://purl.oclc.org/ooxml/\1/", v) for k, v in parts.items()}
    strict["xl/workbook.xml"] = strict["xl/workbook.xml"].replace(
        "<workbook ", '<workbook conformance="strict" '
    )
    assert cells(file(zipped(strict))) == rows
