"""The logistic solver's copy of the features: standardised, with their main directions."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skbert.linear._arrays import Array, beside, namespace, on_host, rows_at_once

_MIN_DIRECTIONS, _MAX_DIRECTIONS = 48, 160
_ROWS_FOR_THE_SPECTRUM = 3000
# The principal directions partly separate the classes, where the loss has little curvature.
_DAMPING = 0.75
_MAX_BLOCK = 1024
_VALUES_IN_CACHE = 2**16


class Spectrum(NamedTuple):
    """The covariance: ``variances`` along ``basis``, and about ``rest`` in all other directions.

    A ``basis`` of None stands for the columns themselves. A whole basis has no ``rest``.
    """

    variances: Array
    basis: Array | None
    rest: float | None = None


class Design:
    """Standardised rows and a column of ones, in float32.

    ``counts`` says how often each fold has each row. One fold alone is standardised by its own
    rows, which are rewritten in a basis of their span if they are fewer than the columns. Several
    are standardised by all rows, and ``variances`` has each fold's variances in those units.

    The table has X's rows in ``order``, cut into ``blocks`` that the same folds leave out.
    """

    def __init__(self, X: Array, counts: np.ndarray) -> None:
        xp, is_one_fold = namespace(X), len(counts) == 1
        shares = np.vstack([counts[0] if is_one_fold else np.ones(len(X)), counts])
        shares = beside(X, shares / shares.sum(axis=1, keepdims=True))
        origin = xp.astype(X[0], xp.float64)  # subtracting it makes a constant column exactly zero
        moments = xp.zeros((2, len(shares), X.shape[1]), dtype=xp.float64, device=X.device)
        for rows in _slices(X):
            centred = X[rows] - origin
            moments[0] += shares[:, rows] @ centred
            centred *= centred
            moments[1] += shares[:, rows] @ centred
        means, squares = on_host(moments)
        variances = np.maximum(squares - means**2, 0)
        is_constant = variances[0] == 0
        variances[:, is_constant] = 1
        self._mean, self._scale = on_host(origin) + means[0], np.sqrt(variances[0])
        self._span = None
        self.order, self.blocks = _blocks(counts, rows_at_once(X, _MAX_BLOCK))
        mean, factors = beside(X, self._mean), beside(X, 1 / self._scale)
        if is_one_fold and len(X) <= X.shape[1]:
            self.table = beside(X, self._in_span(on_host((X[self.order] - mean) * factors)))
            self.variances = np.ones((1, self.table.shape[1] - 1))
            return
        self.variances = variances[1:] / variances[0]
        self.table = xp.empty((len(X), X.shape[1] + 1), dtype=xp.float32, device=X.device)
        self.table[:, -1] = 1
        for rows in _slices(X):
            centred = X[self.order[rows]] - mean
            centred *= factors
            self.table[rows, :-1] = centred

    def _in_span(self, standardised: np.ndarray) -> np.ndarray:
        squares, vectors = np.linalg.eigh(standardised @ standardised.T)
        kept = squares > 1e-12 * squares[-1]
        lengths, vectors = np.sqrt(squares[kept]), vectors[:, kept]
        self._span = (vectors / lengths).T @ standardised
        return np.column_stack([vectors * lengths, np.ones(len(vectors))]).astype(np.float32)

    @cached_property
    def spectrum(self) -> Spectrum:
        """Estimate only the leading eigenvectors, because only they slow the solver down."""
        columns = self.table[:, :-1]
        if self._span is not None:
            return Spectrum(namespace(columns).mean(columns * columns, axis=0), None)
        n_rows, width = columns.shape
        n_directions = min(max(n_rows // 8, _MIN_DIRECTIONS), _MAX_DIRECTIONS)
        rng = np.random.default_rng(0)
        if width > _MAX_DIRECTIONS and n_rows > _ROWS_FOR_THE_SPECTRUM:
            columns = columns[rng.permutation(n_rows)[:_ROWS_FOR_THE_SPECTRUM]]
        covariance = on_host(columns.T @ columns / len(columns))
        if width <= _MAX_DIRECTIONS:
            variances, basis = np.linalg.eigh(covariance)
            return Spectrum(beside(columns, np.maximum(variances, 0)), beside(columns, basis))
        sample = rng.standard_normal((width, n_directions), np.float32)
        basis = np.linalg.qr(covariance @ (covariance @ sample))[0]
        variances, rotation = np.linalg.eigh(basis.T @ covariance @ basis)
        # Take twice the mean of the other eigenvalues, because the largest of them matter most.
        rest = max(2 * float(np.trace(covariance) - variances.sum()) / (width - n_directions), 0.0)
        variances = np.maximum(variances, rest)
        variances = np.minimum(variances, variances**_DAMPING)
        return Spectrum(beside(columns, variances), beside(columns, basis @ rotation), rest)

    def in_original_units(self, solution: np.ndarray) -> np.ndarray:
        coef = solution[..., :-1] if self._span is None else solution[..., :-1] @ self._span
        coef = coef / self._scale
        return np.concatenate([coef, solution[..., -1:] - coef @ self._mean[:, None]], axis=-1)


def _blocks(counts: np.ndarray, max_rows: int) -> tuple[np.ndarray, list[slice]]:
    """Keep the rows that a fold leaves out in blocks of their own, unless those would be small."""
    left_out_by = counts.argmin(axis=0)
    sizes = np.bincount(left_out_by)
    if sizes[sizes > 0].min() < max_rows // 4:
        sizes = sizes.sum(keepdims=True)
    ends = [0]
    for size in sizes[sizes > 0].tolist():
        n_parts, start = -(-size // max_rows), ends[-1]
        ends += [start + size * (part + 1) // n_parts for part in range(n_parts)]
    return np.argsort(left_out_by, kind="stable"), [slice(*pair) for pair in pairwise(ends)]


def _slices(X: Array) -> Iterator[slice]:
    step = rows_at_once(X, max(_VALUES_IN_CACHE // X.shape[1], 16))
    return (slice(start, start + step) for start in range(0, len(X), step))
