"""Read numbers that were typed with a decimal point or a decimal comma."""

import math
import re

from skbert.exceptions import InputError

_SPACES = " \u00a0\u202f'\u2019"
_PATTERNS = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_AS_PYTHON = {
    mark: str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(other + _SPACES, ""))
    for mark, other in (".,", ",.")
}
# Among numbers, these mean that there is none.
NO_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text.strip()) for pattern in _PATTERNS.values())


def are_measurements(labels: list[str]) -> bool:
    """Tell numbers with fractions, which are hardly classes, from whole numbers and words."""
    distinct = {label.strip() for label in labels if label.strip().casefold() not in NO_NUMBER}
    numbers = [label for label in distinct if is_number(label)]
    has_fractions = any(re.search(r"[.,]\d*[1-9]", number) for number in numbers)
    return has_fractions and len(numbers) > max(2, 0.8 * len(distinct))


def read_numbers(
    labels: list[str], places: list[str], decimal: str | None, separator: str | None
) -> list[float]:
    readings = {mark: [_parse(label, mark) for label in labels] for mark in decimal or ".,"}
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


def _parse(label: str, mark: str) -> float:
    if not _PATTERNS[mark].fullmatch(label.strip()):
        return math.nan
    value = float(label.strip().translate(_AS_PYTHON[mark]))
    return value if math.isfinite(value) else math.nan
