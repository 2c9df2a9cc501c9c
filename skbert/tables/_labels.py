"""Read the labels as classes, as lists of names or as numbers."""

from collections import Counter
from typing import Any, NamedTuple

import pandas as pd

from skbert.exceptions import InputError
from skbert.tables import _several_labels
from skbert.tables._checks import (
    check_minus_one,
    check_not_class_codes,
    drop_incomplete,
    warn_of_similar_labels,
)
from skbert.tables._numbers import are_continuous, read_numbers
from skbert.tables._table import Table
from skbert.utils.labels import label_value, one_spelling, type_of_labels


class LabelOptions(NamedTuple):
    task: str | None
    labels_separator: str | None
    decimal: str | None
    missing_label: str | None


def labels_of(table: pd.DataFrame, classes: Any = None) -> pd.Series:
    """Return the ``y`` in a result of :func:`read_table`, with booleans and whole numbers as such.

    Parameters
    ----------
    table : DataFrame
    classes : array-like, optional
        A fitted model's ``classes_``. If those are numbers, and the file gives names to its
        numbered classes, the labels are the numbers.
    """
    labels, names = table.label, table.attrs.get("class_names")
    if (
        names
        and classes is not None
        and type_of_labels(classes) is int
        and type_of_labels(names) is str
    ):
        numbers = {name: str(k) for k, name in enumerate(names)}
        labels = labels.map(
            lambda y: [numbers.get(k, k) for k in y] if isinstance(y, list) else numbers.get(y, y)
        )
    if not pd.api.types.is_string_dtype(labels) or (kind := type_of_labels(labels.unique())) is str:
        return labels
    return labels.map({label: label_value(label) for label in labels.unique()}).astype(kind)


def read_labels(
    frame: pd.DataFrame, table: Table, given: LabelOptions, *, from_indicators: bool
) -> tuple[pd.DataFrame, LabelOptions]:
    """Return the complete rows with their labels converted, and the options that were used.

    ``from_indicators`` says that the labels came from 0/1 columns, and are written as JSON lists.
    """
    if given.missing_label is not None:
        missing = [
            k for k in frame.label.unique() if label_value(k) == label_value(given.missing_label)
        ]
        frame = frame.assign(label=frame.label.mask(frame.label.isin(missing), ""))
    distinct = frame.label.unique().tolist()
    options = _fill_in_options(distinct, table, given, from_indicators=from_indicators)
    if options.task == "regression":
        frame = drop_incomplete(frame, table, is_numeric=True)
        numbers = read_numbers(frame, table.unit, options.decimal, table.separator)
        if given.task is None:
            check_not_class_codes(frame.label, numbers, table)
        return frame.assign(label=numbers), options
    frame = drop_incomplete(frame, table)
    if options.task == "multilabel":
        frame = _split(frame, options.labels_separator)
        warn_of_similar_labels(Counter(name for row in frame.label for name in row), table)
        return frame, options
    if from_indicators or _several_labels.are_lists_of_one(distinct):
        frame = frame.assign(label=_only_label(_split(frame, None), table.unit))
    frame = frame.assign(label=frame.label.map(one_spelling(frame.label.unique().tolist())))
    if given.task is None:
        check_minus_one(frame.label)
    warn_of_similar_labels(Counter(frame.label.tolist()), table)
    return frame, options


def _fill_in_options(
    distinct: list[str], table: Table, given: LabelOptions, *, from_indicators: bool
) -> LabelOptions:
    """Decide the task and the labels' separator, from the user's options or else from the cells."""
    task, separator, decimal, _ = given
    if separator is not None and not (isinstance(separator, str) and separator):
        message = "{option} must be text, such as ';'; got {got!r}."
        raise InputError(message, option="labels_separator", got=separator)
    if task == "regression" and (separator or from_indicators):
        message = "{option:'regression'} reads one number a row, and not several labels."
        raise InputError(message, option="task")
    if separator:
        return given._replace(task="multilabel")
    if task == "multilabel":
        return given._replace(labels_separator=_several_labels.first_separator(distinct))
    if task is not None:
        return given
    if _several_labels.are_lists_of_one(distinct):
        table.notes.append("Each row has exactly one of the labels, so they are read as classes.")
        return given._replace(task="classification")
    if from_indicators:
        return given._replace(task="multilabel")
    guess = _several_labels.guess(distinct, may_be_ids=decimal is None)
    table.warnings += guess.warnings
    if guess.is_multilabel:
        joined = f"joined by {guess.separator!r}" if guess.separator else "in lists"
        table.notes.append(
            f"Its rows have several labels, {joined}, so the task is multilabel. If each cell is "
            "one class, set the task to classification."
        )
        return given._replace(task="multilabel", labels_separator=guess.separator)
    if are_continuous(distinct):
        table.notes.append("The labels are numbers with fractions, so the task is regression.")
        return given._replace(task="regression")
    return given._replace(task="classification")


def _split(frame: pd.DataFrame, separator: str | None) -> pd.DataFrame:
    """Parse each distinct cell once, and give each row its own copy of the list."""
    codes, cells = pd.factorize(frame.label)
    lists = _several_labels.split_cells(cells.tolist(), separator)
    spelling = one_spelling(list(dict.fromkeys(name for names in lists for name in names)))
    lists = [list(dict.fromkeys(spelling[name] for name in names)) for names in lists]
    return frame.assign(label=[lists[code].copy() for code in codes])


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
