"""How far a vector is from the training rows of the nearest class.

This is a Mahalanobis distance between unit vectors, with a shared covariance of low rank. Only
averages over several texts are kept, so that no text's own vector can be read back.
"""

from typing import Any

import numpy as np

from skbert.utils.target import Target, stratified_order

MAX_ROWS_MEASURED, _MIN_ROWS_PER_CLASS = 2000, 8
_MIN_TEXTS_IN_A_MEAN = 3
_MAX_RANK, _ROWS_PER_DIRECTION = 64, 4
# Dividing by the whole variance, a power of 1, separated fewer off-topic texts.
_POWER = 0.5

# Plain arrays, so that a stored model names no private class.
Geometry = dict[str, np.ndarray]


def rows_to_measure(target: Target) -> np.ndarray:
    """Return a sample of the rows that has every class, and is large enough for the distances."""
    rows = stratified_order(groups_of(target))
    n_classes = len(target.classes) if target.is_single_label else 1
    return np.sort(
        rows[target.weights[rows] > 0][: max(MAX_ROWS_MEASURED, _MIN_ROWS_PER_CLASS * n_classes)]
    )


def groups_of(target: Target) -> np.ndarray:
    return target.codes if target.is_single_label else np.zeros(len(target), dtype=int)


def fit_geometry(vectors: Any, groups: np.ndarray) -> Geometry:
    """Classes with too few distinct texts share one mean. If they are too few for that, all do."""
    units = unit_rows(vectors).astype(np.float64)
    distinct = list({row.tobytes(): place for place, row in enumerate(units)}.values())
    units, groups = units[distinct], groups[distinct]
    groups = np.where(np.bincount(groups)[groups] < _MIN_TEXTS_IN_A_MEAN, -1, groups)
    is_used = (groups >= 0) | ((groups < 0).sum() >= _MIN_TEXTS_IN_A_MEAN)
    if not is_used.any():  # no mean could hide these texts, so the distance says nothing
        units, groups, is_used = 0 * units, 0 * groups, ~is_used
    units, codes = units[is_used], np.unique(groups[is_used], return_inverse=True)[1]
    means = np.zeros((codes.max() + 1, units.shape[1]))
    np.add.at(means, codes, units / np.bincount(codes)[codes, None])
    # With equal lengths, no single outlier can become a direction of its own.
    _, lengths, directions = np.linalg.svd(unit_rows(units - means[codes]), full_matrices=False)
    rank = min(_MAX_RANK, len(units) // _ROWS_PER_DIRECTION, units.shape[1] // 2)
    variances = lengths**2 + 1e-9
    # The floor is for texts so alike that the leading directions hold all their differences.
    rest = max(variances[rank:].sum(), 0.01 * variances.sum()) / (units.shape[1] - rank)
    basis = directions[:rank].T * np.sqrt(np.maximum(1 - (rest / variances[:rank]) ** _POWER, 0))
    pulls = means - means @ basis @ basis.T
    found = {"basis": basis, "pulls": 2 * pulls.T, "offsets": 1 + (means * pulls).sum(axis=1)}
    return {name: np.ascontiguousarray(values, np.float32) for name, values in found.items()}


def distances_of(vectors: Any, geometry: Geometry) -> np.ndarray:
    """Return the least of ``|u - m|² - |(u - m) @ basis|²`` over the classes' means ``m``."""
    units = unit_rows(vectors)
    along = units @ geometry["basis"]
    nearest = (geometry["offsets"] - units @ geometry["pulls"]).min(axis=1)
    return nearest - np.einsum("ij,ij->i", along, along)


def unit_rows(vectors: Any) -> np.ndarray:
    rows = np.asarray(vectors).reshape(len(vectors), -1)
    return rows / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-30)[:, None]
