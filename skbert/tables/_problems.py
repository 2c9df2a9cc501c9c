"""Find what is wrong with a table's rows. Each function returns warnings, or their texts."""

from collections import Counter, defaultdict
from typing import Any

import pandas as pd

from skbert.exceptions import DataWarning, InputError
from skbert.formats import folded, listed
from skbert.tables._numbers import NO_NUMBER

_MAX_CODES = 50
_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")


def is_blank(cells: pd.Series) -> pd.Series:
    return (cells == "") | cells.str.isspace()


def drop_incomplete(
    frame: pd.DataFrame, unit: str, *, is_numeric: bool
) -> tuple[pd.DataFrame, list[Any]]:
    problems, total = [], len(frame)
    for role, what in (("text", "text"), ("text_pair", "second text"), ("label", "label")):
        if role in frame:
            is_missing = is_blank(frame[role])
            if role == "label" and is_numeric:
                is_missing |= frame[role].str.strip().str.lower().isin(NO_NUMBER)
            if is_missing.all():
                formulas = ", or, if they are formulas, save it from Excel" if unit == "row" else ""
                message = f"No row has a {what}. Name another column with {{option}}{formulas}."
                raise InputError(message, option=role)
            if is_missing.any():
                places, rows = listed(frame.place[is_missing].tolist(), 5), frame.index[is_missing]
                message = f"Left out {len(rows)} of {total} rows with no {what} ({unit} {places})."
                problems.append(DataWarning(message, rows=rows.tolist(), column=role))
                frame = frame[~is_missing].copy()
    return frame, problems


def check_not_codes(labels: pd.Series, numbers: pd.Series) -> list[Any]:
    """Classes such as 1.1 and 1.10 look like measurements, but are few and repeat."""
    if labels[: 100 * _MAX_CODES].str.strip().nunique() > _MAX_CODES:
        return []
    firsts = ~labels.duplicated()
    values = dict(zip(labels[firsts].str.strip(), numbers[firsts], strict=True))
    if len(values) > min(_MAX_CODES, len(labels) / 5):
        return []
    counts = Counter(values.values())
    if twins := [label for label, number in values.items() if number % 1 and counts[number] > 1]:
        raise InputError(
            "The labels {labels} could be numbers or the codes of classes. Pass "
            "{option:'regression'} or {option:'classification'}.",
            labels=listed(twins),
            option="task",
        )
    message = (
        f"The labels are read as quantities, but have only {len(values)} values. If they are the "
        "codes of classes, pass {option:'classification'}."
    )
    return [DataWarning(message, option="task")]


def find_lookalikes(counts: Counter[str]) -> list[str]:
    spellings = defaultdict(list)
    for label, count in counts.most_common():
        core = "".join(folded(label).split()).removesuffix(".")
        spellings[core].append(f"{label!r:.40} ({count})")
    alike = [" and ".join(group[:4]) for group in spellings.values() if len(group) > 1]
    if not alike:
        return []
    return [
        f"Some labels differ only in case, spaces or the like: {'; '.join(alike[:5])}. They "
        "count as different classes. If they are one, spell them alike."
    ]


def find_total(frame: pd.DataFrame, unit: str) -> list[str]:
    if folded(frame.text.iloc[-1]).removesuffix(":") not in _TOTALS:
        return []
    return [
        f"The last row ({unit} {frame.place.iloc[-1]}) looks like a total. If it is, delete it."
    ]
