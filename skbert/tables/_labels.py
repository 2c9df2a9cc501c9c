"""Read the labels as classes, as lists of names or as numbers."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from skbert.exceptions import InputError
from skbert.tables import _several_labels
from skbert.tables._numbers import are_measurements, read_numbers
from skbert.tables._problems import check_not_codes, drop_incomplete, find_lookalikes
from skbert.tables._table import Table


class LabelOptions(NamedTuple):
    task: str | None
    labels_separator: str | None
    decimal: str | None


def read_labels(
    frame: pd.DataFrame, table: Table, given: LabelOptions, *, are_columns: bool
) -> tuple[pd.DataFrame, LabelOptions]:
    """Return the complete rows, and the options with what was found filled in.

    With ``are_columns``, the labels came from 0/1 columns, and are spelled as JSON lists.
    """
    sizes, n_rows = frame.label.value_counts(sort=False), len(frame)
    distinct = pd.Series(sizes.index)
    has_one_each = _several_labels.are_lists_of_one(distinct)
    if has_one_each and given.task is None and given.labels_separator is None:
        table.notes.append("Each row has exactly one of the labels, so they are read as classes.")
        given = given._replace(task="classification")
    options = _find_task(distinct, table, given, are_columns=are_columns)
    frame, problems = drop_incomplete(frame, table.unit, is_numeric=options.task == "regression")
    table.problems += problems
    if options.task == "regression":
        numbers = read_numbers(frame, table.unit, options.decimal, table.separator)
        table.problems += check_not_codes(frame.label, numbers) if given.task is None else []
        return frame.assign(label=numbers), options
    if options.task == "multilabel" or are_columns or has_one_each:
        frame, counts = _split(frame, options.labels_separator)
        if options.task == "classification":
            frame = frame.assign(label=_only_label(frame, table.unit))
    else:
        sizes = sizes if len(frame) == n_rows else frame.label.value_counts(sort=False)
        counts = Counter(sizes.to_dict())
    table.problems += find_lookalikes(counts)
    return frame, options


def _split(frame: pd.DataFrame, separator: str | None) -> tuple[pd.DataFrame, Counter[str]]:
    """Give each row a list of its own, and count each label's rows."""
    codes, cells = pd.factorize(frame.label)
    lists = _several_labels.split_cells(cells.tolist(), separator)
    counts: Counter[str] = Counter()
    for names, n_rows in zip(lists, np.bincount(codes).tolist(), strict=True):
        counts.update(dict.fromkeys(names, n_rows))
    shared = np.fromiter(lists, object, len(lists))[codes]
    rows = np.fromiter(map(list.copy, shared), object, len(shared))
    return frame.assign(label=pd.Series(rows, frame.index, object, copy=False)), counts


def _find_task(
    distinct: pd.Series, table: Table, given: LabelOptions, *, are_columns: bool
) -> LabelOptions:
    task, separator, decimal = given
    if separator is not None and not (isinstance(separator, str) and separator):
        message = "{option} must be text, such as ';'; got {got!r}."
        raise InputError(message, option="labels_separator", got=separator)
    if task == "regression" and (separator or are_columns):
        message = "{option:'regression'} reads one number a row, and not several labels."
        raise InputError(message, option="task")
    if separator or (are_columns and task is None):
        return given._replace(task="multilabel")
    if task == "multilabel" and not are_columns:
        return given._replace(labels_separator=_several_labels.first_separator(distinct))
    if task is not None:
        return given
    found = _several_labels.find_several(distinct, may_be_ids=decimal is None)
    table.problems += found.doubts
    if found.are_several:
        joined = f"joined by {found.separator!r}" if found.separator else "in lists"
        table.notes.append(
            f"Its rows have several labels, {joined}, so the task is multilabel. If each cell is "
            "one class, set the task to classification."
        )
        return LabelOptions("multilabel", found.separator, decimal)
    if are_measurements(distinct):
        table.notes.append("The labels are numbers with fractions, so the task is regression.")
        return given._replace(task="regression")
    return given._replace(task="classification")


def _only_label(frame: pd.DataFrame, unit: str) -> list[str]:
    for place, labels in zip(frame.place, frame.label, strict=True):
        if len(labels) != 1:
            raise InputError(
                "The row on {place} has {n} labels, and a row has one class. Correct it, or pass "
                "{option:'multilabel'}.",
                place=f"{unit} {place}",
                n=len(labels),
                option="task",
            )
    return [label for (label,) in frame.label]
