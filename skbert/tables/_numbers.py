"""Read numbers that were typed with a decimal point or a decimal comma."""

import math
import re

import pandas as pd

from skbert.exceptions import InputError
from skbert.formats import is_number, parse_number
from skbert.utils.cells import NO_NUMBER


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
    names = [f"The label {a!r:.40} on {b}" for a, b in zip(labels, places, strict=True)]
    mark = choose_mark(labels, names, decimal, separator)
    numbers = [parse_number(label, mark) for label in labels]
    if (row := next((k for k, value in enumerate(numbers) if math.isnan(value)), None)) is not None:
        like = " like the others, whose decimal mark is {mark!r}" if is_number(labels[row]) else ""
        raise InputError(
            "{name} is not a number" + like + ". Correct it, or pass {option:'classification'}.",
            name=names[row],
            mark=mark,
            option="task",
        )
    return frame.label.map(dict(zip(labels, numbers, strict=True)))


def choose_mark(
    cells: list[str], names: list[str], decimal: str | None, separator: str | None
) -> str:
    """Return the decimal mark with which most cells are numbers. ``names`` are for an error."""
    readings = {mark: [parse_number(cell, mark) for cell in cells] for mark in decimal or ".,"}
    n_invalid = {mark: sum(map(math.isnan, values)) for mark, values in readings.items()}
    if decimal is None and not any(n_invalid.values()):
        differing = [
            k for k, pair in enumerate(zip(*readings.values(), strict=True)) if pair[0] != pair[1]
        ]
        # "1.234" is ambiguous only in a file with semicolons, which suggest decimal commas.
        if differing and (separator == ";" or any("," in cells[row] for row in differing)):
            raise InputError(
                "{name} could be {values[0]:g} or {values[1]:g}. Pass {option:'.'} or "
                "{option:','}.",
                name=names[differing[0]],
                values=[values[differing[0]] for values in readings.values()],
                option="decimal",
            )
    return min(n_invalid, key=n_invalid.__getitem__)
