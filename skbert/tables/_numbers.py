"""Read numbers that were typed with a decimal point or a decimal comma."""

import math

import pandas as pd

from skbert.exceptions import InputError
from skbert.formats import is_number, parse_number

# Among numbers, these mean that there is none.
NO_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}


def are_measurements(distinct: pd.Series) -> bool:
    """Tell numbers with fractions, which are hardly classes, from whole numbers and words."""
    has_fractions = distinct.str.contains(r"[.,][0-9]*[1-9]")
    if not has_fractions.any():
        return False
    labels = {label.strip() for label in distinct if label.strip().casefold() not in NO_NUMBER}
    numbers = [label for label in labels if is_number(label)]
    return any(map(is_number, distinct[has_fractions])) and len(numbers) > max(2, 0.8 * len(labels))


def read_numbers(
    frame: pd.DataFrame, unit: str, decimal: str | None, separator: str | None
) -> pd.Series:
    firsts = frame.drop_duplicates("label")
    labels, places = firsts.label.tolist(), [f"{unit} {place}" for place in firsts.place]
    numbers = _read_either_mark(labels, places, decimal, separator)
    return frame.label.map(dict(zip(labels, numbers, strict=True)))


def _read_either_mark(
    labels: list[str], places: list[str], decimal: str | None, separator: str | None
) -> list[float]:
    readings = {mark: [parse_number(label, mark) for label in labels] for mark in decimal or ".,"}
    faults = {mark: sum(map(math.isnan, values)) for mark, values in readings.items()}
    mark = min(faults, key=faults.__getitem__)
    if faults[mark]:
        row = next(k for k, value in enumerate(readings[mark]) if math.isnan(value))
        like = " like the others, whose decimal mark is {mark!r}" if is_number(labels[row]) else ""
        raise InputError(
            "The label {label!r} on {place} is not a number" + like + ". Correct it, or pass "
            "{option:'classification'}.",
            label=labels[row][:40],
            place=places[row],
            mark=mark,
            option="task",
        )
    if decimal is None and not any(faults.values()):
        differing = [
            k for k, pair in enumerate(zip(*readings.values(), strict=True)) if pair[0] != pair[1]
        ]
        # Only where semicolons separate the cells is a lone point in doubt.
        if differing and (separator == ";" or any("," in labels[row] for row in differing)):
            row = differing[0]
            raise InputError(
                f"The label {labels[row]!r} on {places[row]} could be {readings['.'][row]:g} or "
                f"{readings[','][row]:g}. Pass {{option:'.'}} or {{option:','}}.",
                option="decimal",
            )
    return readings[mark]
