"""Write an Excel sheet, so that no text is changed or taken for a formula."""

import datetime
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import count
from typing import Any, BinaryIO

from skbert.formats import MAX_COLUMNS, as_text

_MAX_ROWS = 2**20 - 1
_MAX_CHARACTERS = 32_767
# Excel keeps only 15 digits of a number, so a longer one, such as an id, is written as text.
_MAX_NUMBER = 10**15
# Characters that XML cannot hold or would change, and an underscore that looks like an escape.
_TO_ESCAPE = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ADVICE = "Write a .csv, .jsonl or .parquet file."


def check_fits_a_sheet(n_rows: int, n_columns: int) -> None:
    if n_rows > _MAX_ROWS or n_columns > MAX_COLUMNS:
        raise ValueError(
            f"An Excel sheet holds {_MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns, and this table "
            f"has {n_rows:,} of {n_columns:,}. {_ADVICE}"
        )


@contextmanager
def xlsx_writer(file: BinaryIO, names: list[str]) -> Iterator[Callable[[list[list[Any]]], None]]:
    from openpyxl import Workbook

    book, numbers = Workbook(write_only=True), count(1)
    sheet = book.create_sheet()

    def write(rows: list[list[Any]]) -> None:
        for row, number in zip(rows, numbers, strict=False):
            sheet.append([_as_cell(sheet, value, number) for value in row])

    try:
        write([list(names)])
        yield write
    except BaseException:
        sheet.close()
        raise
    book.save(file)


def _as_cell(sheet: Any, value: Any, row: int) -> Any:
    from openpyxl.cell import WriteOnlyCell

    if value is None or (
        isinstance(value, int | float | Decimal) and -_MAX_NUMBER < value < _MAX_NUMBER
    ):
        return value
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    if is_time and getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900:
        return value
    text = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", as_text(value))
    if len(text.encode("utf-16-le", "surrogatepass")) > 2 * _MAX_CHARACTERS:
        raise ValueError(
            f"A cell of row {row} has more than the {_MAX_CHARACTERS:,} characters that Excel "
            f"holds. {_ADVICE}"
        )
    cell = WriteOnlyCell(sheet, text)
    if cell.data_type != "s":  # openpyxl took it for a formula or an error
        cell.data_type, cell.quotePrefix = "s", True
    return cell
