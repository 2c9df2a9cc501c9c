"""Several labels a row as lists of names, and as the 0/1 matrix that models learn."""

from typing import Any

import numpy as np

from skbert.exceptions import InputError

CELLS_OF_MANY = (list, tuple, set, frozenset, np.ndarray)


def read_lists(y: Any, *, is_expected: bool) -> list[Any] | None:
    """Return each row's names, or None if ``y`` is not made of such lists."""
    if hasattr(y, "iloc") and y.shape[1:] == (1,):
        y = y.iloc[:, 0]
    is_plain = isinstance(y, list | tuple)
    if not (is_plain or (getattr(y, "ndim", None) == 1 and y.dtype.kind == "O")):
        return None
    rows = list(y)
    lists = [row for row in rows if isinstance(row, CELLS_OF_MANY)]
    if not lists or not all(isinstance(name, str) for row in lists for name in row):
        return None
    if len(lists) < len(rows):
        message = "The target in row {rows[0]} is missing, or is no list like the others. "
        others = [k for k, row in enumerate(rows) if not isinstance(row, CELLS_OF_MANY)]
        raise InputError(message + "Drop such rows, or give them [].", rows=others)
    # To scikit-learn, [["a"], ["b"]] is a column of classes.
    is_column = is_plain and all(len(row) == 1 and not isinstance(row, set) for row in rows)
    return None if is_column and not is_expected else rows


def as_flags(lists: Any, known: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix and its columns' names: those that are known, and then others in order."""
    names = [] if known is None else known.tolist()
    names += sorted({str(name) for row in lists for name in row} - set(names))
    if len(names) < 2:
        raise ValueError(f"y holds {len(names)} label(s) in all; at least two are needed.")
    columns = {name: k for k, name in enumerate(names)}
    flags = np.zeros((len(lists), len(names)), dtype=int)
    for row, labels in enumerate(lists):
        flags[row, [columns[name] for name in labels]] = 1
    return flags, np.array(names)


def as_lists(flags: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Return an array of shape (n,) whose items are lists. A masked row stays masked."""
    lists = (names[row > 0].tolist() for row in np.asarray(flags))
    found = np.fromiter(lists, object, len(flags))
    return (
        np.ma.array(found, mask=np.ma.getmaskarray(flags)[:, 0])
        if np.ma.is_masked(flags)
        else found
    )


def label_names_of(model: Any) -> np.ndarray | None:
    """Return the ``classes_`` of a model that predicts lists of names, and else None."""
    while hasattr(model, "steps") or hasattr(model, "best_estimator_"):
        model = model.steps[-1][1] if hasattr(model, "steps") else model.best_estimator_
    is_multilabel = getattr(model, "_is_multilabel", False)
    return model.classes_ if is_multilabel and model.classes_.dtype.kind == "U" else None


def as_answers(model: Any, flags: np.ndarray) -> np.ndarray:
    """Return a model's 0/1 predictions in the form of the ``y`` that it was fitted on."""
    names = label_names_of(model)
    return flags if names is None else as_lists(flags, names)


def as_matrix(predicted: np.ndarray, names: np.ndarray | None) -> np.ndarray:
    """Undo ``as_answers``."""
    return predicted if names is None else as_flags(predicted, names)[0]
