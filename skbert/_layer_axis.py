"""Read an array that holds several layers, stacked or side by side."""

from typing import Any

import numpy as np


def split_layers(X: np.ndarray, layers: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return ``X`` as (n, n_layers, d), and the numbers of those layers."""
    if layers is None:
        if X.ndim != 3:
            raise ValueError(
                f"X must be (n, n_layers, d); got the shape {X.shape}. Set layer='all' on the "
                "featurizer, or if the layers stand side by side, as in a DataFrame, "
                "pass layers=[...]."
            )
        return X, np.arange(X.shape[1])
    numbers = np.asarray(layers)
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu" or len(set(numbers)) < len(numbers):
        raise ValueError(f"layers must be None or a list of distinct ints; got {layers!r}.")
    if X.ndim == 2 and X.shape[1] % len(numbers) == 0:
        X = X.reshape(len(X), len(numbers), -1)
    if X.ndim != 3 or X.shape[1] != len(numbers):
        found = f"{X.shape[1]} {'layers' if X.ndim == 3 else 'feature(s)'}"
        raise ValueError(f"layers names {len(numbers)} layers, which does not fit X's {found}.")
    return X, numbers
