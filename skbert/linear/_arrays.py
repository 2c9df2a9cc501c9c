"""Let one solver take NumPy arrays and torch tensors, through the array API.

The features, and whatever is as large as they are, stay on their device. The small arrays that
steer a solver, such as its losses and step lengths, are NumPy's on the host.
"""

from typing import Any

import numpy as np

Array = Any


def namespace(array: Array) -> Any:
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def beside(array: Array, values: Any, dtype: Any = None) -> Array:
    """Return the host's ``values`` as an array of the same library and device as ``array``."""
    return namespace(array).asarray(np.asarray(values, dtype, order="C"), device=array.device)


def on_host(array: Array) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    from array_api_compat import to_device

    return np.asarray(to_device(array, "cpu"))


def selector(array: Array, rows: np.ndarray, n_rows: int) -> Any:
    """Return an index for ``rows``. For all ``n_rows`` it is a slice, which makes no copy."""
    return slice(None) if len(rows) == n_rows else beside(array, rows)


def rows_at_once(array: Array, in_cache: int) -> int:
    """NumPy is quickest on rows that stay in the processor's cache, and a GPU on many at once."""
    return in_cache if isinstance(array, np.ndarray) else 2**15
