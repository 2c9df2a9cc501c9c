"""Read numbers that were typed with a decimal point or a decimal comma."""

import math
import re

import pandas as pd

from skbert.exceptions import InputError
from skbert.formats import is_number, parse_number

# In a column of numbers, these stand for a missing value.
NO_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}


def are_continuous(distinct: list[str]) -> bool:
    """Return whether most labels are numbers, and some have fractions, which classes rarely do."""
    labels = {label.strip() for label in distinct if label.strip().casefold() not in NO_NUMBER}
    numbers = [label for label in labels if is_number(label)]
    has_fractions = any(re.search(r"[.,][0-9]*[1-9]", number) for number in numbers)
    return has_fractions and len(numbers) > max(2, 0.8 * len(labels))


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
    n_invalid = {mark: sum(map(math.isnan, values)) for mark, values in readings.items()}
    mark = min(n_invalid, key=n_invalid.__getitem__)
    if n_invalid[mark]:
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
    if decimal is None and not any(n_invalid.values()):
        differing = [
            k for k, pair in enumerate(zip(*readings.values(), strict=True)) if pair[0] != pair[1]
        ]
        # "1.234" is ambiguous only in a file with semicolons, which suggest decimal commas.
        if differing and (separator == ";" or any("," in labels[row] for row in differing)):
            row = differing[0]
            raise InputError(
                f"The label {labels[row]!r} on {places[row]} could be {readings['.'][row]:g} or "
                f"{readings[','][row]:g}. Pass {{option:'.'}} or {{option:','}}.",
                option="decimal",
            )
    return readings[mark]
