"""Several labels a row: in a list, joined by a separator, or as 0/1 columns."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from skbert.exceptions import DataWarning, InputError
from skbert.formats import as_text, is_number
from skbert.utils.cells import NO_NUMBER

_SEPARATORS = ";|,"
# These also occur inside ordinary class names, so they only lead to a warning.
_AMBIGUOUS_SEPARATORS = "/+& "
_INDICATOR_VALUES = dict.fromkeys(["1", "1.0", "true", "yes", "y", "x"], 1.0)
_INDICATOR_VALUES |= dict.fromkeys(["0", "0.0", "false", "no", "n"], 0.0)
_MISSING = {"", *NO_NUMBER}
_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+(?![\d.])"""
# A list, a tuple or a set, as Python or NumPy prints it.
_PRINTED_LIST = re.compile(rf"\[(?:\s*(?:{_ITEM}),?)*\s*\]|[({{](?:\s*(?:{_ITEM}),?)+[)}}]")
_DECIMAL_ENDINGS = {"0", "5", "25", "50", "75"}
_BOTH_READINGS = (
    "The label {label!r:.60} could be {one} or several labels. Pass {task_option:{task!r}} or "
    "{option:{separator!r}}."
)


class Guess(NamedTuple):
    is_multilabel: bool = False
    separator: str | None = None
    warnings: Sequence[DataWarning] = ()


def guess(distinct: list[str], *, may_be_ids: bool) -> Guess:
    """Guess from a column's distinct cells whether they hold several labels."""
    if any(as_list(cell) is not None for cell in distinct if not re.fullmatch(r".\d+.", cell)):
        return Guess(True)
    cells = [cell for cell in map(str.strip, distinct) if cell]
    if 2 * sum(map(is_number, cells)) > len(cells) and not any(map(_is_list_of_ids, cells)):
        return _guess_ids(cells) if may_be_ids else Guess()
    warnings = []
    for separator in _SEPARATORS + _AMBIGUOUS_SEPARATORS:
        lists = [_split(cell, separator) for cell in cells]
        joined = [cell for cell, parts in zip(cells, lists, strict=True) if len(parts) > 1]
        if not joined:
            continue
        counts = Counter(part for parts in lists if len(parts) > 1 for part in parts)
        share_alone = len(counts.keys() & set(cells)) / len(counts)
        share_recurring = sum(count > 1 for count in counts.values()) / len(counts)
        has_many_sets = len(joined) >= 2 * len(counts)
        # In a hierarchy such as "Sports|Tennis", a name always has the same place.
        is_unordered = bool({p[0] for p in lists if len(p) > 1} & {n for p in lists for n in p[1:]})
        if separator in _AMBIGUOUS_SEPARATORS:
            is_possible = share_alone == 1 or has_many_sets
        elif share_alone >= 0.8 or (share_alone >= 0.5 and is_unordered):
            return Guess(True, separator)
        else:
            is_possible = share_alone > 0 or share_recurring >= 0.5
        if is_possible:
            message = "It is read as one class. " + _BOTH_READINGS
            warnings.append(
                DataWarning(message, **_warning_fields(joined[0], separator, "classification"))
            )
    return Guess(warnings=warnings[:1])


def _is_list_of_ids(cell: str) -> bool:
    return not is_number(cell) and bool(re.fullmatch(r"\d+( ?[;|, ] ?\d+)+", cell))


def _guess_ids(cells: list[str]) -> Guess:
    """4,15 may be a number or two ids. If it is two ids, they should also occur in other rows."""
    pairs = [cell.split(",") for cell in cells if re.fullmatch(r"\d+(,\d+)+", cell)]
    endings = {parts[-1] for parts in pairs}
    must_be_numbers = any(
        parts[0] == parts[1] or any(re.match(r"0\d", part) for part in parts) for parts in pairs
    )
    if not pairs or must_be_numbers or any(re.search(r"[-.]", cell) for cell in cells):
        return Guess()
    if endings <= _DECIMAL_ENDINGS:  # halves and quarters, as in ratings
        return Guess()
    fields = _warning_fields(",".join(pairs[0]), ",", "regression")
    if len(endings & set(cells)) >= 0.8 * len(endings):
        raise InputError(_BOTH_READINGS, **fields)
    if 2 * len(endings & {cell.partition(",")[0] for cell in cells}) >= len(endings):
        return Guess(warnings=[DataWarning("It is read as one label. " + _BOTH_READINGS, **fields)])
    return Guess()


def _warning_fields(label: str, separator: str, task: str) -> dict[str, str]:
    one = f"the number {label.replace(',', '.')[:40]}" if task == "regression" else "one class"
    options = {"option": "labels_separator", "task_option": "task"}
    return options | {"label": label, "separator": separator, "task": task, "one": one}


def are_lists_of_one(distinct: list[str]) -> bool:
    """Return whether all cells are like ["billing"]. "[1]" does not count: it may be a name."""
    cells = [cell for cell in distinct if cell]
    if not cells or not all(re.match(r"\[\s*['\"]|\[\d+[, ]", cell) for cell in cells):
        return False
    is_list = all(as_list(cell) is not None for cell in cells)
    return is_list and all(len(names) == 1 for names in split_cells(cells, None))


def first_separator(distinct: list[str]) -> str | None:
    plain = [cell for cell in distinct if as_list(cell) is None]
    return next((s for s in _SEPARATORS if any(s in cell for cell in plain)), None)


def split_cells(cells: list[str], separator: str | None) -> list[list[str]]:
    lists = [as_list(cell) for cell in cells]
    # Lists of equal length that hold only 0 and 1 are indicator vectors: positions are the labels.
    lengths = {len(items or ()) for items in lists}
    are_vectors = len(lengths) == 1 and all(set(items or "?") <= {"0", "1"} for items in lists)
    if are_vectors and any(len(set(items or ())) < min(lengths) for items in lists):
        return [[str(k) for k, item in enumerate(items or ()) if item == "1"] for items in lists]
    return [
        list(dict.fromkeys(_split(cell, separator) if items is None else items))
        for cell, items in zip(cells, lists, strict=True)
    ]


def _split(cell: str, separator: str | None) -> list[str]:
    parts = cell.split(separator) if separator else [cell]
    return [part.strip() for part in parts if part.strip()]


def as_list(cell: str) -> list[str] | None:
    """Return the names in a cell that holds a list of strings or whole numbers."""
    cell, items = cell.strip(), None
    if not cell.startswith(("[", "(", "{")):
        return None
    with suppress(ValueError, RecursionError):
        items = json.loads(cell) if cell.startswith("[") else None
    if items is None and _PRINTED_LIST.fullmatch(cell):
        with suppress(ValueError, SyntaxError):
            items = [ast.literal_eval(item) for item in re.findall(_ITEM, cell)]
    if items is None or not all(
        isinstance(i, str | None) or re.fullmatch(r"-?\d+", as_text(i)) for i in items
    ):
        return None
    return [name for name in map(as_text, items) if name.strip()]


def are_indicators(values: list[str]) -> bool:
    found = {value.strip().lower() for value in values}
    return (
        found <= {*_MISSING, *_INDICATOR_VALUES}
        and not found <= _MISSING
        and {_INDICATOR_VALUES.get(value) for value in found} != {1}
    )


def indicators_as_lists(columns: pd.DataFrame, places: pd.Series, unit: str) -> list[str]:
    """Write each row's labels as a JSON list, or as "" if one of its 0/1 cells is missing."""
    indicators = np.empty(columns.shape)
    for k, (name, column) in enumerate(columns.items()):
        cells = column.str.strip().str.lower()
        if len(wrong := column[~cells.isin([*_MISSING, *_INDICATOR_VALUES])]):
            raise InputError(
                "Column {column!r} has {value!r:.40} on {place}. With several columns in "
                "{option}, each must hold 0 or 1.",
                column=name,
                value=wrong.iloc[0],
                place=f"{unit} {places[wrong.index[0]]}",
                option="label",
            )
        indicators[:, k] = cells.map(_INDICATOR_VALUES)
    # People who only tick the labels that apply leave the others empty.
    if not (indicators == 0).any():
        has_tick = (indicators == 1).any(axis=1)
        indicators[has_tick] = np.nan_to_num(indicators[has_tick])
    names = np.array(columns.columns, dtype=object)
    return [
        "" if np.isnan(row).any() else json.dumps(names[row == 1].tolist()) for row in indicators
    ]
