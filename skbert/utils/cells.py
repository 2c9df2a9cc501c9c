"""What a cell of a table means, whatever type a file or a DataFrame gives it.

An export's ``predict.py`` reads cells by the same rules.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import Any

# In a column of numbers, these stand for a missing value.
NO_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_BOOLEANS = {"true": 1.0, "false": 0.0}
NUMBER_WORDS: dict[str, float | None] = dict.fromkeys(["", *sorted(NO_NUMBER)]) | _BOOLEANS
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?inf")
# A leading zero, or more digits than a float holds, marks a code such as 007.
_CODE = re.compile(r"0[0-9]+|[0-9]{16,}")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# With dots, the lengths must be those of a date, since 1.2.10 is a version.
_DATE = re.compile(
    r"([a-z]+,? )?(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/]\d\d|\d{4}\.\d\d\.\d\d"
    rf"|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d|\d\d?\w*[ /-]{_MONTH}[ /,-]+\d\d"
    rf"|{_MONTH} \d\d?\w*,? \d\d)[\d:.,+ tz-]*([a-z]{{2,4}} ?){{0,2}}",
    re.IGNORECASE,
)
# A column has a type if this share of its filled cells do.
_MOST = 0.9


class ColumnType(StrEnum):
    NUMBER = "number"
    BOOLEAN = "boolean"
    CATEGORY = "category"
    # No feature is made of these two, because new rows will have values that no model has seen.
    DATE = "date"
    DISTINCT = "distinct"

    @property
    def is_feature(self) -> bool:
        return self not in (ColumnType.DATE, ColumnType.DISTINCT)


def cell_text(value: Any) -> str:
    """Return a cell as text, which is "" for any kind of missing value."""
    if isinstance(value, str):
        return value
    text = str(value)
    return "" if text in ("None", "nan", "<NA>", "NaT") else text


def join_texts(cells: Iterable[Any]) -> str:
    """Return a row's texts as one document."""
    return "\n".join(filter(str.strip, map(cell_text, cells)))


def as_category(text: str) -> str:
    """Give 1 and 1.0 one spelling, and True and true. Anything else stays, 007 included."""
    text = text.strip()
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return text.lower() if text.lower() in _BOOLEANS else text


def as_number(text: str) -> float | None:
    """Return NaN for a missing value, and None for a text that is no number."""
    text = text.strip().lower()
    if text in NUMBER_WORDS:
        return _BOOLEANS.get(text, math.nan)
    return float(text) if _NUMBER.fullmatch(text) else None


def count_values(cells: Iterable[Any]) -> Counter[str]:
    """Count the categories of a column. A missing value is ""."""
    counts: Counter[str] = Counter()
    for text, count in Counter(map(cell_text, cells)).items():
        counts[as_category(text)] += count
    return counts


def strays_among_numbers(counts: Counter[str]) -> list[str]:
    """Return the values that are no numbers, if they are few."""
    strays = [text for text in counts if as_number(text) is None]
    numbers = [text for text in counts if text.lower() not in NUMBER_WORDS]
    return strays if _are_most(set(numbers) - set(strays), counts) else []


def type_of_column(counts: Counter[str]) -> ColumnType:
    values = [text for text in counts if text.lower() not in NUMBER_WORDS or text in _BOOLEANS]
    if values and set(values) <= set(_BOOLEANS):
        return ColumnType.BOOLEAN
    if values and all(as_number(text) is not None and not _CODE.fullmatch(text) for text in values):
        return ColumnType.NUMBER
    if _are_most(filter(_DATE.fullmatch, values), counts):
        return ColumnType.DATE
    is_distinct = _are_most((text for text in values if counts[text] == 1), counts)
    return ColumnType.DISTINCT if is_distinct else ColumnType.CATEGORY


def type_of_series(column: Any) -> ColumnType:
    """pandas' own type decides, where it says more than that the cells are strings or objects."""
    if column.dtype.name == "category":
        return ColumnType.CATEGORY
    if column.dtype.kind in "iuf" and column.notna().any():
        return ColumnType.NUMBER
    return type_of_column(count_values(column.tolist()))


def _are_most(values: Iterable[str], counts: Counter[str]) -> bool:
    n_filled = sum(count for text, count in counts.items() if text.lower() not in NUMBER_WORDS)
    return sum(counts[text] for text in values) > _MOST * n_filled
