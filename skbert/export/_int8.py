"""Round weights to 8 bits."""

import math

import numpy as np
from scipy.linalg import hadamard

_MAX_WEIGHT = 127
_MAX_ROTATED = 64


def rotation_for(width: int) -> np.ndarray:
    """Return a matrix that is its own inverse, and spreads a large entry over its neighbours.

    A few of an encoder's activations are huge, and would leave the rest few of the 256 steps.
    Rotating both the input and the weights by this, in blocks, does not change their product.
    """
    size = math.gcd(width, _MAX_ROTATED)
    return (hadamard(size) / math.sqrt(size)).astype(np.float32)


def round_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whole numbers, and a scale for each row."""
    return _round(table, np.abs(table).max(axis=1, keepdims=True))


def round_columns(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whole numbers, and a scale for each column.

    Without VNNI, x86 adds the products of rows 2k and 2k + 1 in 16 bits. That cannot overflow as
    long as the two weights sum to at most 128.
    """
    pair_sums = weight[:-1:2] + weight[1::2]
    return _round(weight, np.abs(np.vstack([weight, pair_sums])).max(axis=0))


def _round(values: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.maximum(peaks.astype(np.float32) / _MAX_WEIGHT, np.finfo(np.float32).tiny)
    return np.rint(values / scales).astype(np.int8), scales
