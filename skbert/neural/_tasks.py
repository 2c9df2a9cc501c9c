"""Read the long table of a multitask estimator. Every error names the task and the row."""

from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skbert.text import Text, name_row, read_texts, read_texts_or_pairs

KINDS = ("classification", "regression", "paraphrase", "similarity")
KINDS_OF_LABELS = ("classification", "paraphrase")
KINDS_OF_PAIRS = ("paraphrase", "similarity")


class Table(NamedTuple):
    """``codes`` is each row's position in ``names``; ``cells`` holds its two texts, unchecked."""

    names: list[Any]
    codes: np.ndarray
    cells: np.ndarray
    X: Any

    def rows_of(self, code: int) -> np.ndarray:
        return np.flatnonzero(self.codes == code)

    def error(self, row: int, problem: str) -> ValueError:
        return ValueError(
            f"Task {self.names[self.codes[row]]!r}, {name_row(self.X, row)}: {problem}"
        )

    def has_second_texts(self, code: int) -> bool:
        return any(map(_is_filled, self.cells[self.rows_of(code), 1]))

    def text(self, row: int, *, is_pair: bool) -> Text:
        if not is_pair and _is_filled(self.cells[row, 1]):
            raise self.error(row, "text_b is filled, but the task was fitted on single texts.")
        cells = self.cells[row, : 1 + is_pair]
        for column, cell in zip(("text_a", "text_b"), cells, strict=False):
            if pd.isna(cell) is True:
                need = "two texts" if is_pair else "a text"
                raise self.error(row, f"{column} is missing. This task needs {need} in every row.")
            if not isinstance(cell, str):
                raise self.error(
                    row, f"{column} is not text but {cell!r:.60}. Convert it with str."
                )
        return read_texts([tuple(cells)], pairs=is_pair)[0]

    def labels(self, y: Any, code: int, kind: str, classes: Any = None) -> np.ndarray:
        """Return a task's part of ``y`` as floats, or as labels in their own type."""
        rows = self.rows_of(code)
        values = [item.item() if isinstance(item, np.generic) else item for item in y[rows]]
        has_labels = kind in KINDS_OF_LABELS
        are_strings = 2 * sum(isinstance(value, str) for value in values) > len(values)
        are_strings = are_strings if classes is None else classes.dtype.kind == "U"
        wanted = "strings" if are_strings else "whole numbers"
        for row, value in zip(rows, values, strict=True):
            if pd.isna(value) is True:
                raise self.error(row, "the label is missing. Drop such rows.")
            is_number = isinstance(value, Real) and np.isfinite(float(value))
            if not has_labels and not is_number:
                raise self.error(row, f"{kind!r} needs a finite number, but got {value!r:.60}.")
            is_label = isinstance(value, str) if are_strings else is_number and value == int(value)
            if has_labels and not is_label:
                raise self.error(
                    row,
                    f"{kind!r} needs labels that are all {wanted}, but got "
                    f"{value!r:.60}. For amounts, use 'regression' or 'similarity'.",
                )
        return np.array(values, dtype=None if has_labels else np.float64)

    def check_learnable(self, labels: np.ndarray, used: np.ndarray, code: int, kind: str) -> None:
        counts = Counter(labels.tolist())
        if len(set(labels[used].tolist())) == 1:
            problem = f"every label is {labels[used][0].item()!r}, so there is nothing to learn."
            raise self.error(self.rows_of(code)[0], problem)
        if kind == "paraphrase" and len(counts) > 2:
            odd = min(counts, key=lambda label: (label in (0, 1), counts[label]))
            raise self.error(
                self.rows_of(code)[np.argmax(labels == odd)],
                f"'paraphrase' takes two labels, but {odd!r} is one of {len(counts)}. For more, "
                "use 'classification' or 'similarity'.",
            )


def check_tasks(tasks: Any, task_weights: Any) -> None:
    if not isinstance(tasks, Mapping) or not tasks:
        raise ValueError(f"tasks must be a dict of names and kinds, from {KINDS}; got {tasks!r}.")
    for name, kind in tasks.items():
        if not isinstance(kind, str) or kind not in KINDS:
            raise ValueError(f"The task {name!r} has the kind {kind!r:.60}; use one of {KINDS}.")
    check_by_task("task_weights", task_weights, list(tasks))
    weights = [(task_weights or {}).get(name, 1) for name in tasks]
    if not all(isinstance(w, Real) and 0 <= float(w) < np.inf for w in weights) or not any(weights):
        raise ValueError(
            f"task_weights must be finite numbers, 0 or more and not all 0; got {task_weights!r}."
        )


def check_by_task(parameter: str, value: Any, names: list[Any]) -> None:
    if value is not None and not (isinstance(value, Mapping) and set(value) <= set(names)):
        raise ValueError(f"{parameter} must be a dict with keys among {names}; got {value!r}.")


def read_table(X: Any, names: list[Any], task: Any = None) -> Table:
    """Read a long table; or, given the ``task``, that task's texts or pairs alone."""
    if task is not None and task not in names:
        raise ValueError(f"There is no task {task!r}; the tasks are {names}.")
    columns = list(getattr(X, "columns", ()))
    if "task" in columns and "text_a" in columns:
        row_tasks, cells = X["task"].to_list(), np.empty((len(X), 2), dtype=object)
        for column, name in enumerate(("text_a", "text_b")):
            if name in columns:
                cells[:, column] = np.asarray(X[name], dtype=object)
    elif task is not None or len(names) == 1:
        cells = _read_plain_texts(X)
        row_tasks = [names[0] if task is None else task] * len(cells)
    else:
        raise ValueError(
            "X must be a table with the columns 'task', 'text_a' and 'text_b', as "
            "skbert.datasets.stack_tasks makes it. To predict for plain texts, pass task=."
        )
    if not row_tasks:
        raise ValueError("X holds no rows; at least one is needed.")
    code_of = {name: code for code, name in enumerate(names)}
    for row, name in enumerate(row_tasks):
        if name not in code_of:
            raise ValueError(f"Unknown task {name!r} in {name_row(X, row)}; the tasks are {names}.")
    return Table(names, np.array([code_of[name] for name in row_tasks]), cells, X)


def read_column(y: Any, n_rows: int) -> np.ndarray:
    column = np.asarray(y, dtype=object)
    if column.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"X has {n_rows} rows but y has the shape {column.shape}; they must match."
        )
    return column.ravel()


def _read_plain_texts(X: Any) -> np.ndarray:
    texts = read_texts_or_pairs(X)
    return np.array([(*text, None)[:2] for text in texts], dtype=object)


def _is_filled(cell: Any) -> bool:
    # A CSV file read back gives "" for a missing text_b.
    return cell != "" if isinstance(cell, str) else pd.isna(cell) is not True
