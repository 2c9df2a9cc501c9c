"""Read the columns beside the texts and the labels: features, and the rows' times."""

from typing import Any

import pandas as pd

from skbert.formats import as_text, is_number, parse_number
from skbert.tables._numbers import choose_mark
from skbert.tables._table import Table
from skbert.utils.cells import NUMBER_WORDS, ColumnType, as_number, count_values, type_of_column
from skbert.utils.dates import read_times

# In the result of read_table, this keeps a file's names apart from "text", "label" and the like.
INPUT = "input:"
_ON_DATES = "Pass {option:True} or {option:False}."


def inputs_of(table: pd.DataFrame) -> Any:
    """Return the ``X`` in a result of :func:`read_table`.

    If that was given ``features``, this is a DataFrame of the texts' columns and the features,
    under the file's names, as ``ModelSearchCV(text=…)`` takes it. Otherwise it is the Series of
    texts, or the two columns of the pairs.
    """
    if names := [name for name in table if name.startswith(INPUT)]:
        return table[names].set_axis([name.removeprefix(INPUT) for name in names], axis=1)
    # A pair's columns get no names, so that the fitted model accepts any two columns.
    is_pair = "text_pair" in table
    return table[["text", "text_pair"]].set_axis([0, 1], axis=1) if is_pair else table.text


def decimal_mark(cells: Any, name: str, decimal: str | None, table: Table) -> str | None:
    """Return None unless most cells are numbers, and some depend on the mark."""
    values = [cell for cell in dict.fromkeys(cells) if cell.strip().lower() not in NUMBER_WORDS]
    numbers = list(filter(is_number, values))
    if len(numbers) <= 0.8 * len(values) or all(each.strip().isdecimal() for each in numbers):
        return None
    names = [f"The value {each!r:.40} in column {name!r:.40}" for each in numbers]
    return choose_mark(numbers, names, decimal, table.separator)


def with_plain_numbers(cells: pd.Series, mark: str | None) -> pd.Series:
    """Write 1.234,5 as 1234.5. A cell that needs no change stays as typed, as 007 does."""
    if mark is None:
        return cells
    parsed = {cell: parse_number(cell, mark) for cell in cells.unique()}
    changed = {k: as_text(v) for k, v in parsed.items() if pd.notna(v) and v != as_number(k)}
    return cells.map(lambda cell: changed.get(cell, cell))


def read_time_column(frame: pd.DataFrame, unit: str, dayfirst: bool | None) -> Any:
    places = frame.place.tolist()
    times = read_times(frame.time, lambda row: f"{unit} {places[row]}", _ON_DATES, dayfirst)
    return times.set_axis(frame.index)


def types_of_unused(table: Table, unused: list[int]) -> dict[str, str]:
    """Return the type of each other column that could be a feature or a time, from a sample."""
    found = {}
    for name, cells in ((table.header_names[k], table.sample()[k]) for k in unused):
        if name and len(counts := count_values(cells)) > 1:
            column_type = type_of_column(counts)
            if column_type is ColumnType.DISTINCT and all(map(is_number, counts.keys() - {""})):
                column_type = ColumnType.NUMBER
            is_id = len(counts) == len(cells) and all(map(str.isdecimal, counts))
            if column_type is not ColumnType.DISTINCT and not is_id:
                found[name] = column_type.value
    return found
