"""Check the targets and sample weights of a supervised estimator."""

from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.multiclass import type_of_target

TASKS = ("classification", "regression")


def read_target(y: Any, n_rows: int, task: str, *, may_be_constant: bool = False) -> np.ndarray:
    """Return labels (n,), a 0/1 matrix of several labels (n, k), or numbers (n,) or (n, k)."""
    import pandas as pd

    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = y.toarray() if hasattr(y, "toarray") else y
    # NumPy would turn a NaN in a list of strings into the label "nan".
    items = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if items.dtype == object and any(isinstance(item, list | tuple | set) for item in items.flat):
        raise ValueError(
            "y holds lists of labels. Make them a 0/1 matrix with MultiLabelBinarizer."
        )
    missing, y = pd.isna(items), np.asarray(y)
    if y.ndim == 0 or len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has the shape {y.shape}; they must match.")
    if missing.any():
        row = np.argwhere(missing)[0, 0]
        raise ValueError(f"The target in row {row} is missing (NaN). Drop such rows.")
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.dtype == object and not any(isinstance(item, str) for item in y.flat):
        y = np.array(y.tolist())
    if task == "regression":
        if y.dtype.kind not in "biuf":
            raise ValueError("task='regression' needs numbers in y. Labels need 'classification'.")
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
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
    if y.ndim == 1 and (y == y[0]).all() and not may_be_constant:
        raise ValueError(f"y holds one class only ({y[0]}); at least two are needed.")
    return y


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
