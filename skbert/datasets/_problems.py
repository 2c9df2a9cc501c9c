"""Find what is wrong with a table's rows. Each function returns the warnings to give."""

from collections import Counter, defaultdict

import pandas as pd

from skbert.datasets._numbers import NO_NUMBER
from skbert.datasets._records import folded, listed

_MOST_CODES = 50
_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")


def drop_incomplete(
    frame: pd.DataFrame, unit: str, *, is_numeric: bool
) -> tuple[pd.DataFrame, list[str]]:
    problems, total = [], len(frame)
    for role in ("text", "label"):
        if role in frame:
            cells = frame[role].str.strip()
            is_missing = cells == ""
            if role == "label" and is_numeric:
                is_missing |= cells.str.lower().isin(NO_NUMBER)
            if is_missing.all():
                formulas = ", or, if they are formulas, save it from Excel" * (unit == "row")
                raise ValueError(
                    f"No row has a {role}. Name another column with {role}={formulas}."
                )
            if is_missing.any():
                places = listed(frame.place[is_missing].tolist(), 5)
                problems.append(
                    f"Left out {is_missing.sum()} of {total} rows with no {role} ({unit} {places})."
                )
                frame = frame[~is_missing].copy()
    return frame, problems


def check_not_codes(labels: list[str], numbers: list[float]) -> list[str]:
    """Classes such as 1.1 and 1.10 look like measurements, but are few and repeat."""
    values = {label.strip(): number for label, number in zip(labels, numbers, strict=True)}
    if len(values) > min(_MOST_CODES, len(labels) / 5):
        return []
    counts = Counter(values.values())
    if twins := [label for label, number in values.items() if number % 1 and counts[number] > 1]:
        raise ValueError(
            f"The labels {listed(twins)} could be numbers or the codes of classes. Pass "
            "task='regression' or task='classification'."
        )
    return [
        f"The labels are read as quantities, but have only {len(values)} values. If they are the "
        "codes of classes, pass task='classification'."
    ]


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
