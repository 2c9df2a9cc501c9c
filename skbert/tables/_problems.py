"""Find what is wrong with a table's rows. Each function returns warnings, or their texts."""

from collections import Counter, defaultdict
from typing import Any

import pandas as pd

from skbert.exceptions import DataWarning, InputError
from skbert.tables._numbers import NO_NUMBER
from skbert.tables._records import folded, listed

_MAX_CODES = 50
_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")


def drop_incomplete(
    frame: pd.DataFrame, unit: str, *, is_numeric: bool
) -> tuple[pd.DataFrame, list[Any]]:
    problems, total = [], len(frame)
    for role in ("text", "label"):
        if role in frame:
            cells = frame[role].str.strip()
            is_missing = cells == ""
            if role == "label" and is_numeric:
                is_missing |= cells.str.lower().isin(NO_NUMBER)
            if is_missing.all():
                formulas = ", or, if they are formulas, save it from Excel" if unit == "row" else ""
                message = f"No row has a {role}. Name another column with {{option}}{formulas}."
                raise InputError(message, option=role)
            if is_missing.any():
                places, rows = listed(frame.place[is_missing].tolist(), 5), frame.index[is_missing]
                message = f"Left out {len(rows)} of {total} rows with no {role} ({unit} {places})."
                problems.append(DataWarning(message, rows=rows.tolist(), column=role))
                frame = frame[~is_missing].copy()
    return frame, problems


def check_not_codes(labels: list[str], numbers: list[float]) -> list[Any]:
    """Classes such as 1.1 and 1.10 look like measurements, but are few and repeat."""
    values = {label.strip(): number for label, number in zip(labels, numbers, strict=True)}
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


def find_lookalikes(labels: pd.Series) -> list[str]:
    counts, spellings = Counter(labels), defaultdict(list)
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
