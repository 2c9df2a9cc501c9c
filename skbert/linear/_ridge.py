"""Ridge regression for every fold and alpha, from one Gram matrix."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skbert.linear._arrays import Array, beside, namespace, on_host, rows_at_once

# Subtracting a fold's sums loses precision. Beyond this ratio, they are computed directly.
_MAX_CANCELLED = 1e4
_MAX_SUMS_KEPT = 2**25
# An alpha below this share of the Gram matrix's trace is lost in its rounding.
_ROUNDING = 1e-14


def ridge_folds(
    X: Array, Y: np.ndarray, weights: np.ndarray, alphas: Sequence[float]
) -> np.ndarray:
    """Minimise ``Σ w |y - Bx - b|² + alpha |B|²`` for each fold's weights and each alpha.

    The normal equations need only weighted sums of the products of ``[X, 1]`` with ``[X, 1, Y]``.
    Those are sums over rows, so a fold's are those of all rows less those of the rows left out.

    Parameters
    ----------
    X : array or tensor of shape (n, d)
    Y : ndarray of shape (n, k)
    weights : ndarray of shape (n_folds, n)
        Zero outside each fold's training rows.
    alphas : sequence of float

    Returns
    -------
    ndarray of shape (n_alphas, n_folds, k, d + 1), with the intercept last.
    """
    solutions = np.empty((len(alphas), len(weights), Y.shape[1], X.shape[1] + 1))
    is_wide = np.count_nonzero(weights, axis=1).max() <= X.shape[1]
    systems = (_dual(X, Y, one) for one in weights) if is_wide else _primal(X, Y, weights)
    for fold, system in enumerate(systems):
        for index, alpha in enumerate(alphas):
            coef = _solve_shifted(system.gram, alpha, system.right)
            coef = on_host(coef if system.rows is None else system.rows.T @ coef)
            solutions[index, fold, :, :-1] = coef.T
            solutions[index, fold, :, -1] = system.y_mean - system.x_mean @ coef
    return solutions


class _System(NamedTuple):
    """One fold's centred equations. With ``rows``, their solution weighs those rows."""

    gram: Array
    right: Array
    x_mean: np.ndarray
    y_mean: np.ndarray
    rows: Array | None = None


def _solve_shifted(gram: Array, shift: float, right: Array) -> Array:
    xp = namespace(gram)
    matrix = gram + shift * xp.eye(len(gram), dtype=gram.dtype, device=gram.device)
    if shift < _ROUNDING * float(xp.linalg.trace(gram)):
        return xp.linalg.pinv(matrix, rtol=_ROUNDING) @ right
    return xp.linalg.solve(matrix, right)


def _primal(X: Array, Y: np.ndarray, weights: np.ndarray) -> Iterator[_System]:
    width, full = X.shape[1], weights.max(axis=0)
    shared_origin = _origin(X, Y, np.flatnonzero(full))
    total, parts = None, []
    # Taken over all targets: a class that a fold lacks has no spread there, but cancels nothing.
    y_sizes = np.abs(Y - shared_origin[width:]).max(axis=1, initial=0)
    is_partition = np.allclose((full - weights).sum(axis=0), full, rtol=1e-12, atol=0)
    if is_partition and len(weights) * width * len(shared_origin) <= _MAX_SUMS_KEPT:
        # Each row is left out once, so the parts add up to the whole, and no row is read twice.
        parts = [_products(X, Y, left_out, shared_origin) for left_out in full - weights]
        total = sum(parts[1:], parts[0])
    for fold, fold_weights in enumerate(weights):
        sums, origin = None, shared_origin
        if len(weights) > 1 and np.count_nonzero(full - fold_weights) < len(X) / 2:
            total = _products(X, Y, full, origin) if total is None else total
            sums = total - (parts[fold] if parts else _products(X, Y, full - fold_weights, origin))
            hides_y = full @ y_sizes > _MAX_CANCELLED * (fold_weights @ y_sizes)
            if hides_y or _hides_x(total, sums):
                sums = None
        if sums is None:
            origin = _origin(X, Y, np.flatnonzero(fold_weights))
            sums = _products(X, Y, fold_weights, origin)
        offsets = sums[-1] / sums[-1, width]
        sums = sums[:-1]
        sums -= sums[:, width, None] * offsets
        means = origin + np.delete(on_host(offsets), width)
        yield _System(sums[:, :width], sums[:, width + 1 :], means[:width], means[width:])


def _hides_x(total: Array, sums: Array) -> bool:
    """Tell whether the rows left out are so large that a fold's sums are lost beside theirs."""
    xp = namespace(total)
    spreads = xp.linalg.diagonal(sums) - sums[-1, : len(sums)] ** 2 / sums[-1, len(sums) - 1]
    return bool(xp.any((xp.linalg.diagonal(total) > _MAX_CANCELLED * spreads)[:-1]))


def _origin(X: Array, Y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A point among the rows, about which their products lose few digits."""
    sample = rows[:: max(1, len(rows) // 32)]
    return np.median(np.hstack([on_host(X[sample]), Y[sample]]).astype(np.float64), axis=0)


def _products(X: Array, Y: np.ndarray, weights: np.ndarray, origin: np.ndarray) -> Array:
    xp, rows, width = namespace(X), np.flatnonzero(weights), X.shape[1]
    sums = xp.zeros((width + 1, len(origin) + 1), dtype=xp.float64, device=X.device)
    step = rows_at_once(X, 1024)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        table = xp.ones((len(some), width + 1), dtype=xp.float64, device=X.device)
        table[:, :-1] = X[some]
        table[:, :-1] -= beside(X, origin[:width])
        targets = Y[some] - origin[width:]
        if (weights[some] != 1).any():
            roots = np.sqrt(weights[some, None])
            table *= beside(X, roots)
            targets *= roots
        sums[:, : width + 1] += table.T @ table
        sums[:, width + 1 :] += table.T @ beside(X, targets)
    return sums


def _dual(X: Array, Y: np.ndarray, weights: np.ndarray) -> _System:
    """With fewer rows than features, the rows' Gram matrix is the smaller."""
    xp, rows = namespace(X), np.flatnonzero(weights)
    roots, shares = np.sqrt(weights[rows, None]), weights[rows] / weights.sum()
    table = xp.astype(X[rows], xp.float64)
    x_mean, y_mean = beside(X, shares) @ table, shares @ Y[rows]
    table = (table - x_mean) * beside(X, roots)
    right = beside(X, (Y[rows] - y_mean) * roots)
    return _System(table @ table.T, right, on_host(x_mean), y_mean, table)
