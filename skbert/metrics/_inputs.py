"""Check features and targets, without copying or changing the caller's arrays."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skbert.utils.target import CLASSES, REGRESSION, Target, is_regression

_MAX_DENSE_BYTES = 2**30


def read_features(X: Any, *, layered: bool = False) -> np.ndarray:
    """Return a finite numeric array: (n, d), or with ``layered`` also (n, n_layers, d)."""
    if sparse.issparse(X):
        size = np.prod(X.shape, dtype=float) * X.dtype.itemsize
        if size > _MAX_DENSE_BYTES:
            raise ValueError(
                f"X is sparse, and would take {size / 1e9:.1f} GB as a dense array. Reduce it "
                "first, with TruncatedSVD for example."
            )
        X = X.toarray()
    if _holds_text(X):
        raise ValueError(
            "X holds strings, but vectors are needed. Encode the texts first, as with "
            "BertLayerFeaturizer(layer='all').fit_transform(texts)."
        )
    X = check_array(X, allow_nd=True, ensure_all_finite=False, input_name="X")
    if X.ndim > 2 + layered or 0 in X.shape:
        hint = " For several layers, use DiscriminabilityScorer().fit." if X.ndim == 3 else ""
        shapes = "(n, d) or (n, n_layers, d)" if layered else "(n, d)"
        raise ValueError(f"X must be {shapes}; got the shape {X.shape}.{hint}")
    if X.dtype.kind == "f":
        for start in range(0, len(X), 1024):
            finite = np.isfinite(X[start : start + 1024])
            if not finite.all():
                row = start + np.argwhere(~finite)[0, 0]
                raise ValueError(f"X holds NaN or infinity, first in row {row}. Drop or fill it.")
    return X


def read_target(y: Any, n_rows: int, task: str) -> Target:
    """Unlike ``Target.read``, accept any hashable value as a class, since no model is fitted."""
    if y is None:
        raise ValueError("This score requires y to be passed, but the target y is None.")
    return _read_numbers(y, n_rows) if is_regression(task) else _read_labels(y, n_rows)


def _read_labels(y: Any, n_rows: int) -> Target:
    if isinstance(y, list | tuple) and not any(isinstance(item, list | np.ndarray) for item in y):
        # NumPy would turn [1, "1"] into two equal strings, and tuples into rows.
        uniform = len(set(map(type, y))) == 1 and np.isscalar(y[0])
        y = np.array(y) if uniform else np.fromiter(y, dtype=object, count=len(y))
    y = np.asarray(y)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y must hold one label a row; got the shape {y.shape}.")
    if y.dtype == object and any(isinstance(label, list | set | np.ndarray) for label in y):
        raise ValueError("y must hold one label a row; got lists. Score each label on its own.")
    _check_length(y, n_rows)
    missing = [_is_missing(label) for label in y] if y.dtype == object else y != y
    if np.any(missing):
        raise ValueError(f"The label in row {np.argmax(missing)} is missing (NaN). Drop such rows.")
    classes, codes = _encode_objects(y) if y.dtype == object else np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y holds one class only ({classes[0]}), so there is nothing to separate. In "
            "cross-validation, pass cv=StratifiedKFold(...) so that each fold has every class."
        )
    return Target(CLASSES, y, classes, codes)


def _read_numbers(y: Any, n_rows: int) -> Target:
    if _holds_text(y):
        raise ValueError("y holds strings, but task='regression' needs numbers.")
    y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    _check_length(y, n_rows)
    y = y.reshape(n_rows, -1)
    if (np.ptp(y, axis=0) == 0).any():
        raise ValueError(f"y is constant over its {n_rows} sample(s): there is nothing to explain.")
    return Target(REGRESSION, y)


def _holds_text(values: Any) -> bool:
    if isinstance(values, np.ndarray) or hasattr(values, "iloc"):
        values = np.asarray(values[:1]).ravel().tolist()
    return isinstance(values, list | tuple) and any(isinstance(item, str) for item in values[:1])


def _check_length(y: np.ndarray, n_rows: int) -> None:
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)}; their lengths must match.")


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA is neither true nor false
        return True


def _encode_objects(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes = list(dict.fromkeys(y))
    with suppress(TypeError):
        classes = sorted(classes)
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.array([code_of[label] for label in y], dtype=np.intp)
    return np.fromiter(classes, dtype=object, count=len(classes)), codes
