"""Choose a workbook's sheet, and read it into memory with its merged cells filled in."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from skbert.exceptions import InputError
from skbert.formats._cells import as_cell, folded, listed, n_filled
from skbert.formats._records import HEAD_ROWS, Record, Source, check_limit

_MAX_CELLS = 10**8
# A merged cell's first row, the row after its last, and its first column, all counted from 0.
Merged = tuple[int, int, int]


class Sheet(NamedTuple):
    rows: Callable[[], Iterator[list[str]]]
    merged_cells: Callable[[], Iterable[Merged]]
    is_hidden: bool


def as_sheet_cell(value: Any) -> str:
    """Spreadsheets store all numbers as floats, so turn whole ones back into ints."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return "" if value is None else as_cell(int(value) if is_whole else value)


def read_sheet(sheets: dict[str, Sheet], wanted: str | None) -> Source:
    name = _choose(sheets, wanted)
    rows, n_cells = [], 0
    for cells in sheets[name].rows():
        n_cells += len(cells)
        check_limit(n_cells, _MAX_CELLS, "cells in a sheet")
        rows.append(cells)
    merged = [(top, min(end, len(rows)), k) for top, end, k in sheets[name].merged_cells()]
    n_cells += sum((end - top - 1) * (k + 1) for top, end, k in merged if top < end)
    check_limit(n_cells, _MAX_CELLS, "cells in a sheet")
    _fill_down(rows, merged)
    notes = [f"Sheet: {name!r}."] if len(sheets) > 1 else []
    records = [Record(number, cells) for number, cells in enumerate(rows, 1)]
    return Source(partial(iter, records), "row", notes=notes)


def _fill_down(rows: list[list[str]], merged: list[Merged]) -> None:
    """Give a merged cell's value to each of its rows that has something else in it."""
    for top, end, column in merged:
        if top < end and column < len(rows[top]):
            for cells in filter(n_filled, rows[top + 1 : end]):
                cells += [""] * (column + 1 - len(cells))
                cells[column] = rows[top][column]


def _choose(sheets: dict[str, Sheet], wanted: str | None) -> str:
    if wanted is not None:
        found = [name for name in sheets if folded(name) == folded(wanted)]
        if not found:
            raise ValueError(f"It has no sheet {wanted!r}. Its sheets are {listed(list(sheets))}.")
        return found[0]
    heads = {
        name: list(islice(s.rows(), HEAD_ROWS)) for name, s in sheets.items() if not s.is_hidden
    }
    for least in (2, 1):  # prefer a sheet of several columns to one of notes
        found = [n for n, head in heads.items() if any(n_filled(row) >= least for row in head)]
        if len(found) > 1:
            message = "It has the sheets {sheets}. Name one with {option}."
            raise InputError(message, sheets=listed(found), option="sheet")
        if found:
            return found[0]
    raise ValueError("Its sheets are empty.")
