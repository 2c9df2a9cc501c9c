"""Turn what annotation tools and data sets write for a label into its name, or a list of names."""

import json
import re
from typing import Any

import pandas as pd

from skbert.exceptions import InputError
from skbert.formats import as_text, folded
from skbert.tables._nested import parse_object
from skbert.tables._several_labels import as_list
from skbert.tables._table import Table
from skbert.utils.labels import label_value

_VERDICTS = {"accept", "reject", "ignore"}


def find_verdicts(table: Table) -> int | None:
    """Return the position of Prodigy's column "answer", if the table has one."""
    for k, name in enumerate(table.names):
        if folded(name) == "answer":
            are_verdicts = [folded(cell) in _VERDICTS for cell in table.sample()[k] if cell]
            if sum(are_verdicts) > len(are_verdicts) / 2:
                return k
    return None


def apply_verdicts(labels: pd.Series, verdicts: pd.Series, table: Table) -> pd.Series:
    """A rejected label says what a row is not. That is a class only if there is no other label."""
    if labels.equals(verdicts):  # the answers themselves are the labels
        return labels.mask(labels == "ignore", "")
    verdicts = verdicts.map({cell: folded(cell) for cell in verdicts.unique()})
    is_left_out = ~verdicts.isin(["accept", ""])
    if len(asked := set(labels) - {""}) == 1 and as_list(name := asked.pop()) is None:
        labels = labels.mask((verdicts == "reject") & (labels != ""), f"not {name}")
        table.notes.append(f"The rows whose answer is 'reject' have the label {f'not {name}'!r}.")
        is_left_out &= verdicts != "reject"
    if n_rows := is_left_out.sum():
        table.notes.append(f"{n_rows} rows have no label, since their answer is not 'accept'.")
    # The ids of Prodigy's options may be numbers, and "[1]" would be taken for a name.
    return labels.mask(is_left_out, "").str.replace(r"^\[(\d+)\]$", r'["\1"]', regex=True)


def with_class_names(labels: pd.Series, names: list[str], *, keeps_numbers: bool) -> pd.Series:
    """In Hugging Face's ``ClassLabel``, a number is a class's position, and -1 is no label."""
    by_number: dict[Any, str] = {-1: ""} | ({} if keeps_numbers else dict(enumerate(names)))

    def named(cell: str) -> str:
        if (items := as_list(cell)) is not None:
            return json.dumps(list(map(named, items)))
        return by_number.get(label_value(cell), cell)

    return labels.map({cell: named(cell) for cell in labels.unique()})


def read_objects(frame: pd.DataFrame, column: str, unit: str) -> pd.Series:
    """Return the labels, with Label Studio's choices and spaCy's scores as JSON lists of names."""
    cells = frame.label.unique()
    objects = {cell: value for cell in cells if (value := parse_object(cell)) is not None}
    scores = {cell: value for cell, value in objects.items() if value and _are_scores(value)}
    names = {str(name) for value in scores.values() for name in value}
    # A row whose only marks are 0 and null may belong to a class that was not judged.
    unjudged = {cell for cell, v in scores.items() if None in v.values() and not any(v.values())}
    totals = (sum(filter(None, v.values())) for cell, v in scores.items() if cell not in unjudged)
    are_exclusive = all(abs(total - 1) < 0.02 for total in totals)

    def plain(cell: str, value: Any) -> str:
        if not value or cell in unjudged:
            return ""
        if cell in scores:
            least = max(filter(None, value.values())) if are_exclusive else 0.5
            chosen = [str(name) for name, score in value.items() if (score or 0) >= least]
            if len(names) == 1:
                return f"{'' if chosen else 'not '}{min(names)}"
            return json.dumps(chosen)
        if isinstance(value, dict) and list(value) == ["choices"]:
            return json.dumps(list(map(as_text, value["choices"] or ())))
        place = f"{unit} {frame.place[frame.label == cell].iloc[0]}"
        message = "The label on {place} is an object, {cell:.60}. "
        path = _path_to_label(value, column)
        advice = "Name the part that is the label, as in {option:{path!r}}."
        advice = advice if path else "Give each row a name, a number or a list of names."
        raise InputError(message + advice, place=place, cell=cell, path=path, option="label")

    plains = {cell: plain(cell, value) for cell, value in objects.items()}
    return frame.label.map(lambda cell: plains.get(cell, cell)) if plains else frame.label


def _are_scores(value: Any) -> bool:
    return isinstance(value, dict) and all(
        isinstance(score, int | float | None) and 0 <= (score or 0) <= 1 for score in value.values()
    )


def _path_to_label(value: Any, path: str) -> str | None:
    """Return the path to an object's likeliest label. One that marks a span has none."""
    if isinstance(value, list) and len(value) == 1:
        return _path_to_label(value[0], f"{path}.0")
    if not isinstance(value, dict):
        return None if isinstance(value, list) and any(type(v) is dict for v in value) else path
    keys = sorted(value, key=lambda key: not re.search("label|name|class|intent", str(key)))
    return (
        _path_to_label(value[keys[0]], f"{path}.{keys[0]}")
        if keys and "start" not in keys
        else None
    )
