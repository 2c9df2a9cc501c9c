"""Read a column that orders the rows in time: dates as people write them, or numbers."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from skbert.exceptions import InputError
from skbert.utils.cells import NUMBER_WORDS, as_number, cell_text

_DAY_AND_MONTH = r"^\D*(\d\d?)[-/.](\d\d?)[-/.](?=\d\d)"


def read_times(
    values: Any, name_row: Callable[[int], str], advice: str, dayfirst: bool | None = None
) -> pd.Series:
    """Return dates in UTC, or numbers. ``advice`` says how to settle the order of day and month.

    pandas decides that order for each cell by itself, so it is settled here for the whole column.
    """
    column = pd.Series(values).reset_index(drop=True)
    if column.dtype.kind in "iufM":
        return column
    cells = column.astype(object).map(cell_text).str.strip()
    distinct = cells[~cells.str.lower().isin(list(NUMBER_WORDS))].drop_duplicates()
    if (times := distinct.map(as_number)).isna().any():
        spelled = distinct.where(distinct.str.contains(r"\d[^:\d].*\d"))  # not "March" or "10:30"
        if _has_day_first(distinct, name_row, advice, dayfirst):
            spelled = spelled.str.replace(_DAY_AND_MONTH, r"\2/\1/", regex=True)
        times = pd.to_datetime(spelled, format="mixed", utc=True, errors="coerce")
    if len(unread := distinct[times.isna()]):
        raise InputError(
            "The time {value!r:.40} in {place} is not a date. Write it like 2024-03-31 14:05.",
            value=unread.iloc[0],
            place=name_row(unread.index[0]),
        )
    return times.set_axis(distinct).reindex(cells).reset_index(drop=True)


def _has_day_first(
    cells: pd.Series, name_row: Callable[[int], str], advice: str, dayfirst: bool | None
) -> bool:
    first, second = (part for _, part in cells.str.extract(_DAY_AND_MONTH).astype(float).items())

    def example(rows: pd.Series) -> str:
        return f"{cells[rows.idxmax()]!r:.40} in {name_row(rows.idxmax())}"

    if (first > 12).any() and (second > 12).any():
        raise InputError(
            "The date {one} has the day first, and {other} the month. Write them all alike.",
            one=example(first > 12),
            other=example(second > 12),
        )
    if dayfirst is not None:
        if (is_other := (second if dayfirst else first) > 12).any():
            message = "The date {one} has the {part} first. Correct it, or change {option}."
            part = "month" if dayfirst else "day"
            raise InputError(message, one=example(is_other), part=part, option="dayfirst")
        return dayfirst
    if (is_open := first.notna() & (first != second)).any() and max(first.max(), second.max()) < 13:
        raise InputError(
            "The date {one} could have the day or the month first, and no other date settles it. "
            + advice,
            one=example(is_open),
            option="dayfirst",
        )
    return bool((first > 12).any())
