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
from skbert.tables._numbers import NO_NUMBER

_SEPARATORS = ";|,"
# These stand inside ordinary names too, so they are pointed out and never guessed.
_DOUBTFUL_SEPARATORS = "/+& "
_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y", "x"], 1.0)
_FLAGS |= dict.fromkeys(["0", "0.0", "false", "no", "n"], 0.0)
_NO_FLAG = {"", *NO_NUMBER}
_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+(?![\d.])"""
# As Python and NumPy print a list, a tuple or a set.
_PRINTED_LIST = re.compile(rf"\[(?:\s*(?:{_ITEM}),?)*\s*\]|[({{](?:\s*(?:{_ITEM}),?)+[)}}]")
_DECIMAL_ENDINGS = {"0", "5", "25", "50", "75"}
_BOTH_READINGS = (
    "The label {label!r:.60} could be {one} or several labels. Pass {task_option:{task!r}} or "
    "{option:{separator!r}}."
)


class Finding(NamedTuple):
    are_several: bool = False
    separator: str | None = None
    doubts: Sequence[DataWarning] = ()


def find_several(distinct: pd.Series, *, may_be_ids: bool) -> Finding:
    """Tell from a column's distinct cells whether they hold several labels."""
    bracketed = distinct[distinct.str.match(r"\s*[\[({]")]
    if any(_as_list(cell) is not None for cell in bracketed if not re.fullmatch(r".\d+.", cell)):
        return Finding(True)
    if not distinct.str.contains(f"[{_SEPARATORS}{_DOUBTFUL_SEPARATORS}]").any():
        return Finding()
    cells = [cell for cell in map(str.strip, distinct.tolist()) if cell]
    if 2 * sum(map(is_number, cells)) > len(cells) and not any(map(_is_joined, cells)):
        return _find_ids(cells) if may_be_ids else Finding()
    doubts = []
    for separator in _SEPARATORS + _DOUBTFUL_SEPARATORS:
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
        if separator in _DOUBTFUL_SEPARATORS:
            is_possible = share_alone == 1 or has_many_sets
        elif share_alone >= 0.8 or (share_alone >= 0.5 and is_unordered):
            return Finding(True, separator)
        else:
            is_possible = share_alone > 0 or share_recurring >= 0.5
        if is_possible:
            message = "It is read as one class. " + _BOTH_READINGS
            doubts.append(DataWarning(message, **_readings(joined[0], separator, "classification")))
    return Finding(doubts=doubts[:1])


def _is_joined(cell: str) -> bool:
    return not is_number(cell) and bool(re.fullmatch(r"\d+( ?[;|, ] ?\d+)+", cell))


def _find_ids(cells: list[str]) -> Finding:
    """4,15 is a number with a decimal comma, or two ids. Ids turn up in other rows too."""
    pairs = [cell.split(",") for cell in cells if re.fullmatch(r"\d+(,\d+)+", cell)]
    endings = {parts[-1] for parts in pairs}
    only_numbers_do = any(
        parts[0] == parts[1] or any(re.match(r"0\d", part) for part in parts) for parts in pairs
    )
    if not pairs or only_numbers_do or any(re.search(r"[-.]", cell) for cell in cells):
        return Finding()
    if endings <= _DECIMAL_ENDINGS:  # halves and quarters, as in ratings
        return Finding()
    fields = _readings(",".join(pairs[0]), ",", "regression")
    if len(endings & set(cells)) >= 0.8 * len(endings):
        raise InputError(_BOTH_READINGS, **fields)
    if 2 * len(endings & {cell.partition(",")[0] for cell in cells}) >= len(endings):
        return Finding(doubts=[DataWarning("It is read as one label. " + _BOTH_READINGS, **fields)])
    return Finding()


def _readings(label: str, separator: str, task: str) -> dict[str, str]:
    one = f"the number {label.replace(',', '.')[:40]}" if task == "regression" else "one class"
    options = {"option": "labels_separator", "task_option": "task"}
    return options | {"label": label, "separator": separator, "task": task, "one": one}


def are_lists_of_one(distinct: pd.Series) -> bool:
    """Tell cells such as ["billing"]. One such as [1] may be a class as it was typed."""
    cells = distinct[distinct != ""]
    if cells.empty or not cells.str.match(r"\[\s*['\"]|\[\d+[, ]").all():
        return False
    is_list = all(_as_list(cell) is not None for cell in cells)
    return is_list and all(len(names) == 1 for names in split_cells(cells.tolist(), None))


def first_separator(distinct: pd.Series) -> str | None:
    plain = [cell for cell in distinct if _as_list(cell) is None]
    return next((s for s in _SEPARATORS if any(s in cell for cell in plain)), None)


def split_cells(cells: list[str], separator: str | None) -> list[list[str]]:
    lists = [_as_list(cell) for cell in cells]
    # Lists of one length that hold only 0 and 1 mark the labels by their positions.
    lengths = {len(items or ()) for items in lists}
    are_marks = len(lengths) == 1 and all(set(items or "?") <= {"0", "1"} for items in lists)
    if are_marks and any(len(set(items or ())) < min(lengths) for items in lists):
        return [[str(k) for k, item in enumerate(items or ()) if item == "1"] for items in lists]
    return [
        list(dict.fromkeys(_split(cell, separator) if items is None else items))
        for cell, items in zip(cells, lists, strict=True)
    ]


def _split(cell: str, separator: str | None) -> list[str]:
    parts = cell.split(separator) if separator else [cell]
    return [part.strip() for part in parts if part.strip()]


def _as_list(cell: str) -> list[str] | None:
    """Return the names in a cell that spells a list of strings or whole numbers."""
    cell, items = cell.strip(), None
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


def are_flags(values: list[str]) -> bool:
    found = {value.strip().lower() for value in values}
    return (
        found <= {*_NO_FLAG, *_FLAGS}
        and not found <= _NO_FLAG
        and {_FLAGS.get(value) for value in found} != {1}
    )


def flags_as_lists(columns: pd.DataFrame, places: pd.Series, unit: str) -> list[str]:
    """Spell each row's labels as a JSON list, or as "" where one of its flags is missing."""
    flags = np.empty(columns.shape)
    for k, (name, column) in enumerate(columns.items()):
        cells = column.str.strip().str.lower()
        if len(wrong := column[~cells.isin([*_NO_FLAG, *_FLAGS])]):
            raise InputError(
                "Column {column!r} has {value!r:.40} on {place}. With several columns in "
                "{option}, each must hold 0 or 1.",
                column=name,
                value=wrong.iloc[0],
                place=f"{unit} {places[wrong.index[0]]}",
                option="label",
            )
        flags[:, k] = cells.map(_FLAGS)
    # People who only tick the labels that apply leave the others empty.
    if not (flags == 0).any():
        flags[(flags == 1).any(axis=1)] = np.nan_to_num(flags[(flags == 1).any(axis=1)])
    names = np.array(columns.columns, dtype=object)
    distinct, codes = np.unique(
        np.nan_to_num(flags, nan=2).astype(np.int8), axis=0, return_inverse=True
    )
    spelled = ["" if 2 in row else json.dumps(names[row == 1].tolist()) for row in distinct]
    return [spelled[code] for code in codes.ravel().tolist()]
