"""Record and check the column names of text input, which may or may not be a table."""

from typing import Any

import numpy as np


def record_columns(estimator: Any, X: Any) -> None:
    for name in ("n_features_in_", "feature_names_in_"):
        vars(estimator).pop(name, None)
    if len(getattr(X, "shape", ())) == 2:
        estimator.n_features_in_ = X.shape[1]
    if (names := _column_names(X)) is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)


def check_columns(estimator: Any, X: Any) -> None:
    """Refuse another column, or a swapped pair. Input without column names is always accepted."""
    _check_names(estimator, _column_names(X), "X has the columns")


def check_input_features(estimator: Any, input_features: Any) -> None:
    if input_features is not None:
        _check_names(estimator, list(input_features), "input_features is")


def _column_names(X: Any) -> list[str] | None:
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def _check_names(estimator: Any, names: list[str] | None, subject: str) -> None:
    fitted = getattr(estimator, "feature_names_in_", None)
    if names is not None and fitted is not None and names != list(fitted):
        raise ValueError(
            f"{subject} {names}, but the feature names seen in fit were {list(fitted)}. "
            "Pass the same columns in the same order."
        )
