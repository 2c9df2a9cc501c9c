"""Read OpenDocument spreadsheets with calamine, after measuring what their repeats expand to."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any
from xml.etree import ElementTree

from skbert.formats._records import MAX_BYTES_AT_ONCE, File, Source, check_limit, reporting_damage
from skbert.formats._sheets import Merged, Sheet, as_sheet_cell, read_sheet

_MAX_CELLS = 10**7


def open_ods(file: File, archive: zipfile.ZipFile, sheet: str | None) -> Source:
    import python_calamine as calamine

    with reporting_damage("an OpenDocument spreadsheet"), archive.open("content.xml") as content:
        n_cells, n_characters, merged = _scan(content)
    check_limit(n_cells, _MAX_CELLS, "cells")
    check_limit(n_characters, MAX_BYTES_AT_ONCE, "characters when unpacked")
    with reporting_damage("an OpenDocument spreadsheet"), file.open() as stream:
        book = calamine.load_workbook(stream)

    def rows(name: str) -> Iterator[list[str]]:
        for row in book.get_sheet_by_name(name).to_python(skip_empty_area=False):
            yield list(map(as_sheet_cell, row)) if any(value != "" for value in row) else []

    visible = calamine.SheetVisibleEnum.Visible
    sheets = {
        one.name: Sheet(partial(rows, one.name), merged[k].copy, one.visible != visible)
        for k, one in enumerate(book.sheets_metadata)
    }
    with closing(book):
        return read_sheet(sheets, sheet)


def _scan(content: Any) -> tuple[int, int, dict[int, list[Merged]]]:
    """Count cells and characters with their repeats, and list the merged cells of each sheet."""
    n_cells = n_characters = n_sheets = 0
    merged: dict[int, list[Merged]] = defaultdict(list)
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
                if (n_spanned := _repeats(cell, "number-rows-spanned")) > 1:
                    merged[n_sheets].append((row - 1, row - 1 + n_spanned, column))
                column += n_columns
                if len(cell) or any("value" in key or "formula" in key for key in cell.attrib):
                    height, width = row, max(width, column)
                    texts = [*cell.itertext(), *cell.attrib.values()]
                    spaces = sum(_repeats(part, "c") for part in cell.iter())
                    n_characters += n_rows * n_columns * (sum(map(len, texts)) + spaces)
            parents[-1].remove(node)
        elif node.tag.endswith("}table"):
            n_cells, row, height, width = n_cells + height * width, 0, 0, 0
            n_sheets += 1
        if n_cells + height * width > _MAX_CELLS or n_characters > MAX_BYTES_AT_ONCE:
            break
    return n_cells + height * width, n_characters, merged


def _repeats(node: Any, name: str) -> int:
    return next((abs(int(n)) for key, n in node.attrib.items() if key.endswith(f"}}{name}")), 1)
