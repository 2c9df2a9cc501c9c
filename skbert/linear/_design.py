"""The logistic solver's copy of the features: standardised, with their main directions."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_MIN_DIRECTIONS, _MAX_DIRECTIONS = 48, 160
_ROWS_FOR_THE_SPECTRUM = 3000
# The principal directions partly separate the classes, where the loss has little curvature.
_DAMPING = 0.75
_MIN_BLOCK, _MAX_BLOCK = 256, 1024
_VALUES_IN_CACHE = 2**16


class Spectrum(NamedTuple):
    """The covariance: ``variances`` along ``basis``, and about ``rest`` in all other directions.

    A ``basis`` of None stands for the columns themselves. A whole basis has no ``rest``.
    """

    variances: np.ndarray
    basis: np.ndarray | None
    rest: float | None = None


class Design:
    """Standardised rows and a column of ones, in float32.

    ``counts`` says how often each fold has each row. One fold alone is standardised by its own
    rows, which are rewritten in a basis of their span if they are fewer than the columns. Several
    are standardised by all rows, and ``variances`` has each fold's variances in those units.

    The table has X's rows in ``order``, cut into ``blocks`` that the same folds leave out.
    """

    def __init__(self, X: np.ndarray, counts: np.ndarray) -> None:
        is_one_fold = len(counts) == 1
        shares = np.vstack([counts[0] if is_one_fold else np.ones(len(X)), counts])
        shares /= shares.sum(axis=1, keepdims=True)
        origin = X[0].astype(np.float64)  # subtracting it makes a constant column exactly zero
        means, squares = np.zeros((2, len(shares), X.shape[1]))
        for rows in _slices(X):
            centred = X[rows] - origin
            means += shares[:, rows] @ centred
            squares += shares[:, rows] @ np.square(centred, out=centred)
        variances = np.maximum(squares - means**2, 0)
        is_constant = variances[0] == 0
        variances[:, is_constant] = 1
        self._mean, self._scale = origin + means[0], np.sqrt(variances[0])
        self._span = None
        self.order, self.blocks = _blocks(counts)
        if is_one_fold and len(X) <= X.shape[1]:
            self._write_in_span((X[self.order] - self._mean) / self._scale)
            return
        self.variances = variances[1:] / variances[0]
        self.table = np.empty((len(X), X.shape[1] + 1), np.float32)
        self.table[:, -1] = 1
        for rows in _slices(X):
            centred = X[self.order[rows]] - self._mean
            np.multiply(centred, 1 / self._scale, out=self.table[rows, :-1])

    def _write_in_span(self, standardised: np.ndarray) -> None:
        squares, vectors = np.linalg.eigh(standardised @ standardised.T)
        kept = squares > 1e-12 * squares[-1]
        lengths, vectors = np.sqrt(squares[kept]), vectors[:, kept]
        self._span = (vectors / lengths).T @ standardised
        self.variances = np.ones((1, len(lengths)))
        self.table = np.ones((len(vectors), len(lengths) + 1), np.float32)
        self.table[:, :-1] = vectors * lengths

    @cached_property
    def spectrum(self) -> Spectrum:
        """Estimate only the leading eigenvectors, because only they slow the solver down."""
        columns = self.table[:, :-1]
        if self._span is not None:
            return Spectrum(np.square(columns).mean(axis=0), None)
        n_rows, width = columns.shape
        n_directions = min(max(n_rows // 8, _MIN_DIRECTIONS), _MAX_DIRECTIONS)
        if width <= _MAX_DIRECTIONS:
            variances, basis = np.linalg.eigh(columns.T @ columns / np.float32(n_rows))
            return Spectrum(np.maximum(variances, 0), basis)
        rng = np.random.default_rng(0)
        if n_rows > _ROWS_FOR_THE_SPECTRUM:
            columns = columns[rng.permutation(n_rows)[:_ROWS_FOR_THE_SPECTRUM]]
        covariance = columns.T @ columns / np.float32(len(columns))
        sample = rng.standard_normal((width, n_directions), np.float32)
        basis = np.linalg.qr(covariance @ (covariance @ sample))[0]
        variances, rotation = np.linalg.eigh(basis.T @ covariance @ basis)
        # Take twice the mean of the other eigenvalues, because the largest of them matter most.
        rest = max(2 * float(np.trace(covariance) - variances.sum()) / (width - n_directions), 0.0)
        variances = np.maximum(variances, rest)
        return Spectrum(np.minimum(variances, variances**_DAMPING), basis @ rotation, rest)

    def in_original_units(self, solution: np.ndarray) -> np.ndarray:
        coef = solution[..., :-1] if self._span is None else solution[..., :-1] @ self._span
        coef = coef / self._scale
        return np.concatenate([coef, solution[..., -1:] - coef @ self._mean[:, None]], axis=-1)


def _blocks(counts: np.ndarray) -> tuple[np.ndarray, list[slice]]:
    """Blocks are small enough for their logits to stay in the processor's cache."""
    left_out_by = counts.argmin(axis=0)
    sizes = np.bincount(left_out_by)
    if sizes[sizes > 0].min() < _MIN_BLOCK:
        sizes = sizes.sum(keepdims=True)
    ends = [0]
    for size in sizes[sizes > 0].tolist():
        n_parts, start = -(-size // _MAX_BLOCK), ends[-1]
        ends += [start + size * (part + 1) // n_parts for part in range(n_parts)]
    return np.argsort(left_out_by, kind="stable"), [slice(*pair) for pair in pairwise(ends)]


def _slices(X: np.ndarray) -> Iterator[slice]:
    step = max(_VALUES_IN_CACHE // X.shape[1], 16)
    return (slice(start, start + step) for start in range(0, len(X), step))
