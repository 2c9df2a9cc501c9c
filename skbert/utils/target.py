"""The target of a supervised estimator, read once: its kind, classes, codes and weights."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import type_of_target

from skbert.exceptions import InputError
from skbert.utils.choices import check_choice
from skbert.utils.label_lists import (
    CELLS_OF_MANY,
    as_flags,
    as_lists,
    as_matrix,
    label_names_of,
    read_lists,
)
from skbert.utils.labels import spelled_as

CLASSES, MULTILABEL, REGRESSION = "classes", "multilabel", "regression"
TASKS = ("classification", MULTILABEL, REGRESSION)


def is_regression(task: Any) -> bool:
    """Check a ``task`` parameter. Once there is a ``y``, ask its ``Target`` instead."""
    check_choice("task", task, TASKS)
    return task == REGRESSION


class Task(StrEnum):
    """What a model predicts, for code that has no ``y``. An estimator stores only the string."""

    CLASSES = CLASSES
    MULTILABEL = MULTILABEL
    REGRESSION = REGRESSION

    def __init__(self, value: str) -> None:
        self.is_single_label = value == CLASSES
        self.is_multilabel = value == MULTILABEL
        self.is_regression = value == REGRESSION

    @classmethod
    def of_classifier(cls, is_multilabel: bool) -> "Task":
        return cls.MULTILABEL if is_multilabel else cls.CLASSES

    def proba(self, logits: Any) -> np.ndarray:
        """Apply a softmax over the classes, or a sigmoid to each label."""
        return special.expit(logits) if self.is_multilabel else special.softmax(logits, axis=-1)

    def logits(self, proba: Any) -> np.ndarray:
        """Undo ``proba``. For classes, the result is right up to a constant in each row."""
        return (special.logit if self.is_multilabel else np.log)(np.asarray(proba, np.float64))

    def losses(self, outputs: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Return the squared error or log loss of each cell. ``Y`` is as ``Target.columns``."""
        if self.is_regression:
            return (outputs - Y) ** 2
        if self.is_multilabel:
            return np.logaddexp(0, outputs) - Y * outputs
        return -Y * special.log_softmax(outputs, axis=1)


@dataclass(frozen=True)
class Target:
    """``y`` is labels (n,), a 0/1 matrix of several labels (n, k), or numbers (n,) or (n, k).

    ``classes`` names the classes or the labels, and ``codes`` is each row's position among the
    classes. ``sample_weight`` is None if the user gave none. Where the user gave lists of
    names, ``y`` is their matrix, ``classes`` numbers its columns and ``label_names`` names them.
    """

    kind: str
    y: np.ndarray
    classes: Any = None
    codes: Any = None
    sample_weight: np.ndarray | None = None
    label_names: np.ndarray | None = None

    @classmethod
    def read(
        cls,
        y: Any,
        n_rows: int,
        task: str,
        sample_weight: Any = None,
        *,
        may_be_constant: bool = False,
        label_names: np.ndarray | None = None,
    ) -> Self:
        """``label_names`` are a fitted model's. Any others in ``y`` get columns after theirs."""
        expects_lists = task == MULTILABEL or label_names is not None
        lists = None if is_regression(task) else read_lists(y, is_expected=expects_lists)
        if lists is not None:
            y, label_names = as_flags(lists, label_names)
        y = _read_values(y, n_rows)
        weights = None if sample_weight is None else read_sample_weight(sample_weight, n_rows)
        if is_regression(task):
            if y.dtype.kind not in "biuf":
                raise ValueError(
                    "task='regression' needs numbers in y. Labels need 'classification'."
                )
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
            return cls(REGRESSION, y, sample_weight=weights)
        _check_labels(y)
        if y.ndim == 2:
            return cls(MULTILABEL, y, np.arange(y.shape[1]), None, weights, label_names)
        if expects_lists:
            raise ValueError(
                "With several labels a row, y must hold a list of names for each, or a 0/1 matrix."
            )
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) == 1 and not may_be_constant:
            raise ValueError(f"y holds one class only ({y[0]}); at least two are needed.")
        return cls(CLASSES, y, classes, codes, weights)

    @property
    def task(self) -> Task:
        return Task(self.kind)

    @property
    def is_regression(self) -> bool:
        return self.task.is_regression

    @property
    def is_multilabel(self) -> bool:
        return self.task.is_multilabel

    @property
    def is_single_label(self) -> bool:
        return self.task.is_single_label

    @property
    def names(self) -> Any:
        """The classes or labels as the user knows them, for ``classes_``."""
        return self.classes if self.label_names is None else self.label_names

    def as_given(self, values: np.ndarray) -> np.ndarray:
        """Return ``y``, or predictions of it, in the form that the user gave."""
        return values if self.label_names is None else as_lists(values, self.label_names)

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> Self:
        """Return some rows. ``classes`` stays whole, also where they lack one."""
        parts = {name: getattr(self, name) for name in ("y", "codes", "sample_weight")}
        taken: Any = {name: part[rows] for name, part in parts.items() if part is not None}
        return replace(self, **taken)

    def with_relative_weights(self) -> Self:
        """Scale the weights above 0 to a mean of 1. Their scale would change a model's penalty."""
        if self.sample_weight is None:
            return self
        weights = self.sample_weight
        return replace(self, sample_weight=weights / weights[weights > 0].mean())

    def relative_class_weight(self, class_weight: Any) -> Any:
        """Check a dict of class weights, name every class, and give the median row the weight 1."""
        if not isinstance(class_weight, dict):
            return class_weight
        self.class_weighted(class_weight)
        weights = np.array([class_weight.get(label, 1.0) for label in self.classes.tolist()])
        by_row = weights[self.codes]
        weights = weights / np.median(by_row[by_row > 0])
        return dict(zip(self.classes.tolist(), weights.tolist(), strict=True))

    def weight_of_each_class(self, class_weight: Any) -> np.ndarray | None:
        """Return the factor that ``class_weight`` gives each class, unless all get the same."""
        if class_weight is None or not self.is_single_label:
            return None
        totals = np.bincount(self.codes, self.weights)
        weighted = np.bincount(self.codes, self.class_weighted(class_weight))
        factors = weighted / np.where(totals > 0, totals, 1)
        return None if np.allclose(factors, factors[0], atol=0) else factors

    def columns(self) -> np.ndarray:
        """Return floats of shape (n, k): a column for each class, label or number."""
        if self.is_single_label:
            return self.members().astype(np.float64)
        return self.y.reshape(len(self), -1).astype(np.float64)

    @property
    def n_outputs(self) -> int:
        return self.take(np.arange(1)).columns().shape[1]

    def members(self) -> np.ndarray:
        """Return which rows belong to each class. Each label counts as two: on and off."""
        if self.is_single_label:
            return self.codes[:, None] == np.arange(len(self.classes))
        return np.hstack([self.y == 1, self.y == 0])

    def class_weighted(self, class_weight: Any) -> np.ndarray:
        """Return a weight for each row; with several labels, for each row and label."""
        if not self.is_multilabel:
            return weigh_classes(class_weight, self.y, self.weights)
        if isinstance(class_weight, dict):
            raise ValueError("With several labels a row, class_weight can only be 'balanced'.")
        return np.column_stack([weigh_classes(class_weight, one, self.weights) for one in self.y.T])


def stratified_order(strata: np.ndarray) -> np.ndarray:
    """Shuffle so that every prefix has all the classes, in about their true proportions."""
    order = np.random.default_rng(0).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    shares = (np.arange(len(order)) - np.repeat(starts, sizes)) / np.repeat(sizes, sizes)
    return order[np.argsort(shares, kind="stable")]


def find_positive(positive: Any, classes: Any) -> Any:
    """Return the one of two classes that has the value of ``positive``."""
    if classes is None or len(classes) != 2:
        raise InputError(
            "{option} needs two classes, and one a row. Leave it out.", option="positive"
        )
    by_text = {str(label): label for label in classes.tolist()}
    (name,) = spelled_as([positive], by_text)
    if name not in by_text:
        message = "There is no class {got!r:.40}. Set {option} to {first!r:.40} or {second!r:.40}."
        first, second = by_text
        raise InputError(message, got=positive, first=first, second=second, option="positive")
    return by_text[name]


def accuracy_of(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """With several labels, a row is right if all of them are."""
    from sklearn.metrics import accuracy_score

    predicted = model.predict(X)
    options: Any = {"may_be_constant": True, "label_names": label_names_of(model)}
    target = Target.read(y, len(predicted), "classification", **options)
    predicted = as_matrix(predicted, target.label_names)
    return accuracy_score(target.y, predicted, sample_weight=sample_weight)


def weigh_classes(class_weight: Any, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the rows' weights times their classes'. "balanced" evens out the classes' totals."""
    if class_weight is None:
        return weights
    classes, codes = np.unique(y, return_inverse=True)
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights)
        return weights * (totals[totals > 0].mean() / np.where(totals > 0, totals, 1))[codes]
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    if not all(0 <= weight < np.inf for weight in class_weight.values()):
        raise ValueError(f"class_weight must hold finite numbers, 0 or more; got {class_weight!r}.")
    weights = weights * compute_class_weight(class_weight, classes=classes, y=y)[codes]
    if not weights.any():
        raise ValueError("class_weight leaves every row with weight zero; raise one above zero.")
    return weights


def _read_values(y: Any, n_rows: int) -> np.ndarray:
    import pandas as pd

    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = y.toarray() if hasattr(y, "toarray") else y
    # NumPy would turn a NaN in a list of strings into the label "nan".
    items = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if items.dtype == object and any(isinstance(item, CELLS_OF_MANY) for item in items.flat):
        y = items = _stack_cells(items.ravel())
    missing, y = pd.isna(items), np.asarray(y)
    if y.ndim == 0 or len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has the shape {y.shape}; they must match.")
    if missing.any():
        rows = np.unique(np.nonzero(missing)[0]).tolist()
        raise InputError("The target in row {rows[0]} is missing (NaN). Drop such rows.", rows=rows)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.dtype == object and not any(isinstance(item, str) for item in y.flat):
        y = np.array(y.tolist())
    return y


def _stack_cells(cells: np.ndarray) -> np.ndarray:
    """Read a column whose every cell is a list of numbers, as pandas holds several labels."""
    rows = [cell if isinstance(cell, CELLS_OF_MANY) else None for cell in cells]
    if missing := [row for row, cell in enumerate(rows) if cell is None]:
        message = (
            "The target in row {rows[0]} is missing, or is no list like the others. Drop such rows."
        )
        raise InputError(message, rows=missing)
    is_matrix = len({len(cell) for cell in cells}) == 1 and not any(type(c) is set for c in cells)
    matrix = np.array(cells.tolist()) if is_matrix else np.array([""])
    if matrix.dtype.kind not in "biuf" or not matrix.size:
        raise ValueError(
            "y holds lists that are neither names nor rows of 0 and 1. Make each label a string, "
            "or make a 0/1 matrix with MultiLabelBinarizer."
        )
    return matrix


def _check_labels(y: np.ndarray) -> None:
    if y.dtype == object and not all(isinstance(item, str) for item in y.flat):
        raise ValueError("y mixes strings with other labels. Make them alike, as with astype(str).")
    assert_all_finite(y, input_name="y")
    kind = type_of_target(y, input_name="y")
    if kind not in ("binary", "multiclass", "multilabel-indicator"):
        raise ValueError(
            f"Unknown label type: {kind}. Pass a label a row or a 0/1 matrix of labels; for a "
            "continuous target, use a regressor, or task='regression' where there is that choice."
        )
    if y.ndim == 2 and not np.isin(y, (0, 1)).all():
        raise ValueError(f"A matrix of labels must hold 0 and 1; this one holds {np.unique(y)}.")


def read_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have the shape ({n_rows},); got {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must hold finite numbers, none of them negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one must be above zero.")
    return weights
