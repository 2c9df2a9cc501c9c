"""Ridge regression for every fold and alpha, from one Gram matrix."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import linalg
from scipy.linalg import blas

# Subtracting a fold's sums loses precision. Beyond this ratio, they are computed directly.
_MAX_CANCELLED = 1e4
_MAX_SUMS_KEPT = 2**25


def ridge_folds(
    X: np.ndarray, Y: np.ndarray, weights: np.ndarray, alphas: Sequence[float]
) -> np.ndarray:
    """Minimise ``Σ w |y - Bx - b|² + alpha |B|²`` for each fold's weights and each alpha.

    The normal equations need only the weighted sums of products of the columns of ``[X, Y, 1]``.
    Those are sums over rows, so a fold's are those of all rows less those of the rows left out.

    Parameters
    ----------
    X : ndarray of shape (n, d)
    Y : ndarray of shape (n, k)
    weights : ndarray of shape (n_folds, n)
        Zero outside each fold's training rows.
    alphas : sequence of float

    Returns
    -------
    ndarray of shape (n_alphas, n_folds, k, d + 1), with the intercept last.
    """
    width = X.shape[1]
    solutions = np.empty((len(alphas), len(weights), Y.shape[1], width + 1))
    if np.count_nonzero(weights, axis=1).max() <= width:
        for fold, fold_weights in enumerate(weights):
            solutions[:, fold] = list(_solve_dual(X, Y, fold_weights, alphas))
        return solutions
    for fold, (means, scatter) in enumerate(_fold_moments(X, Y, weights)):
        for index, alpha in enumerate(alphas):
            coef = solve_shifted(scatter[:width, :width], alpha, scatter[:width, width:]).T
            solutions[index, fold] = _with_intercept(coef, means[:width], means[width:])
    return solutions


def solve_shifted(upper: np.ndarray, shift: float, right: np.ndarray) -> np.ndarray:
    """Solve ``(A + shift I) x = right``, given the upper triangle of a Gram matrix A."""
    matrix = np.array(upper, dtype=np.float64, order="F")
    matrix[np.diag_indices(len(matrix))] += shift
    try:
        factor = linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:  # the shift is lost in the rounding of a singular matrix
        return linalg.pinvh(upper + shift * np.eye(len(matrix)), lower=False) @ right
    return linalg.cho_solve(factor, right, check_finite=False)


def _fold_moments(
    X: np.ndarray, Y: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each fold's means of ``[X, Y]`` and the upper triangle of its centred scatter."""
    full = weights.max(axis=0)
    shared_origin = _origin(X, Y, np.flatnonzero(full))
    total, parts = None, []
    is_partition = np.allclose((full - weights).sum(axis=0), full, rtol=1e-12, atol=0)
    if is_partition and len(weights) * len(shared_origin) ** 2 <= _MAX_SUMS_KEPT:
        # Each row is left out once, so the parts add up to the whole, and no row is read twice.
        parts = [_products(X, Y, left_out, shared_origin) for left_out in full - weights]
        total = sum(parts[1:], parts[0])
    for fold, fold_weights in enumerate(weights):
        sums, origin = None, shared_origin
        if len(weights) > 1 and np.count_nonzero(full - fold_weights) < len(X) / 2:
            total = _products(X, Y, full, origin) if total is None else total
            sums = total - (parts[fold] if parts else _products(X, Y, full - fold_weights, origin))
            spread = sums.diagonal() - sums[:, -1] ** 2 / sums[-1, -1]
            if (total.diagonal() > _MAX_CANCELLED * spread)[:-1].any():
                sums = None
        if sums is None:
            origin = _origin(X, Y, np.flatnonzero(fold_weights))
            sums = _products(X, Y, fold_weights, origin)
        offsets = sums[:-1, -1] / sums[-1, -1]
        centred = blas.dsyr(-1 / sums[-1, -1], sums[:, -1].copy(), a=sums, overwrite_a=True)
        yield origin + offsets, centred[:-1, :-1]


def _origin(X: np.ndarray, Y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A point among the rows, about which their products lose few digits."""
    sample = rows[:: max(1, len(rows) // 32)]
    return np.median(np.hstack([X[sample], Y[sample]]).astype(np.float64), axis=0)


def _products(X: np.ndarray, Y: np.ndarray, weights: np.ndarray, origin: np.ndarray) -> np.ndarray:
    # Use SciPy's BLAS, as the solver does. NumPy's has its own threads, which would compete.
    rows, width = np.flatnonzero(weights), X.shape[1]
    sums = np.zeros((len(origin) + 1,) * 2, order="F")
    for start in range(0, len(rows), 1024):
        some = rows[start : start + 1024]
        table = np.empty((len(some), len(sums)))
        np.subtract(X[some], origin[:width], out=table[:, :width])
        table[:, width:-1] = Y[some] - origin[width:]
        table[:, -1] = 1
        if (weights[some] != 1).any():
            table *= np.sqrt(weights[some, None])
        sums = blas.dsyrk(1.0, table.T, beta=1.0, c=sums, overwrite_c=True)
    return sums


def _solve_dual(
    X: np.ndarray, Y: np.ndarray, weights: np.ndarray, alphas: Sequence[float]
) -> Iterator[np.ndarray]:
    """With fewer rows than features, the rows' Gram matrix is the smaller."""
    rows = np.flatnonzero(weights)
    roots = np.sqrt(weights[rows, None])
    x_mean, y_mean = (np.average(A[rows], axis=0, weights=weights[rows]) for A in (X, Y))
    centred = (X[rows] - x_mean) * roots
    kernel = blas.dsyrk(1.0, centred.T, trans=True)
    for alpha in alphas:
        dual = solve_shifted(kernel, alpha, (Y[rows] - y_mean) * roots)
        yield _with_intercept(blas.dgemm(1.0, centred.T, dual).T, x_mean, y_mean)


def _with_intercept(coef: np.ndarray, x_mean: np.ndarray, y_mean: np.ndarray) -> np.ndarray:
    return np.column_stack([coef, y_mean - (coef * x_mean).sum(axis=1)])
