"""Standardised L2 logistic regression for many folds at once."""

from collections.abc import Sequence

import numpy as np

from skbert.linear._quasi_newton import minimize_together

_LOGITS_AT_ONCE = 2**23
# A fold shares the others' coordinates while its spread is within this factor of theirs.
_MAX_RESCALED = 4.0
_SURE = 16.0  # the logit of 1 - 1e-7


def logistic_folds(
    X: np.ndarray, Y: np.ndarray, counts: np.ndarray, weights: np.ndarray, Cs: Sequence[float]
) -> np.ndarray:
    """Fit ``StandardScaler`` and ``LogisticRegression`` for each fold and each C.

    Standardising a fold's columns is the same as penalising each coefficient by its column's
    variance in that fold. So all folds can share one copy of X, and each step of the optimiser is
    two matrix products for all of them. The rows left out have weight zero: they take part in the
    preconditioner, which sets the route to the optimum, but not in where the optimum is. Each fold
    starts from its own solution for the next smaller C.

    Parameters
    ----------
    X : ndarray of shape (n, d)
    Y : ndarray of shape (n, k)
        One-hot classes for a softmax, or a single 0/1 column for a sigmoid.
    counts : ndarray of shape (n_folds, n)
        How often each row is among a fold's training rows.
    weights : ndarray of shape (n_folds, n)
        Each row's weight in a fold's loss.
    Cs : sequence of float

    Returns
    -------
    ndarray of shape (n_Cs, n_folds, k, d + 1), for X as given, with the intercept last.
    """
    n_rows, width = X.shape
    solutions = np.zeros((len(Cs), len(counts), Y.shape[1], width + 1))
    alone = np.ones(len(counts), dtype=bool)
    # A label that no training row has, or that all have, has no optimum to converge to.
    positive, negative = weights @ Y[:, 0], weights @ (1 - Y[:, 0])
    varies = (Y.shape[1] > 1) | ((positive > 0) & (negative > 0))
    solutions[:, ~varies, 0, -1] = np.where(positive > 0, _SURE, -_SURE)[~varies]
    # With few rows, the ones left out span directions of their own, and spoil the preconditioner.
    if len(counts) > 1 and np.count_nonzero(counts, axis=1).min() > width:
        design = _Design(X, np.ones(n_rows))
        variances = design.fold_variances(counts)
        alone = (np.abs(np.log(variances + 1e-30)) > np.log(_MAX_RESCALED)).any(axis=1)
        together = np.flatnonzero(~alone & varies)
        step = max(1, _LOGITS_AT_ONCE // (n_rows * Y.shape[1]))
        for start in range(0, len(together), step):
            folds = together[start : start + step]
            solutions[:, folds] = _solve_path(design, Y, weights[folds], variances[folds], Cs)
    for fold in np.flatnonzero(alone & varies):
        rows = np.flatnonzero(counts[fold])
        design = _Design(X[rows], counts[fold, rows])
        ones = np.ones((1, len(design.eigenvalues)))
        solutions[:, [fold]] = _solve_path(design, Y[rows], weights[fold, rows][None], ones, Cs)
    return solutions


class _Design:
    """Standardised rows and a column of ones, in float32, and the spectrum of their covariance.

    With fewer rows than columns, the rows are rewritten in a basis of their own span.
    """

    def __init__(self, X: np.ndarray, counts: np.ndarray) -> None:
        shares = counts / counts.sum()
        origin = X[0].astype(np.float64)
        centred = X - origin  # a constant column becomes exact zeros
        offset = shares @ centred
        centred -= offset
        scale = np.sqrt(np.einsum("i,ij,ij->j", shares, centred, centred))
        self._mean, self._is_constant = origin + offset, scale == 0
        self._scale = np.where(self._is_constant, 1, scale)
        centred /= self._scale
        self._span = self.basis = None
        if len(X) <= X.shape[1]:
            squares, vectors = np.linalg.eigh(centred @ centred.T)
            kept = squares > 1e-12 * squares[-1]
            squares, vectors = squares[kept], vectors[:, kept]
            self._span = (vectors / np.sqrt(squares)).T @ centred
            centred = vectors * np.sqrt(squares)
        self.table = np.ones((len(X), centred.shape[1] + 1), np.float32)
        self.table[:, :-1] = centred
        if self._span is None:
            columns = self.table[:, :-1]
            squares, self.basis = np.linalg.eigh(columns.T @ columns)
        self.eigenvalues = np.maximum(squares, 0) / len(X)

    def fold_variances(self, counts: np.ndarray) -> np.ndarray:
        shares = counts / counts.sum(axis=1, keepdims=True)
        means = squares = np.zeros((len(counts), len(self._scale)))
        for start in range(0, len(self.table), 1024):
            rows = slice(start, start + 1024)
            columns = self.table[rows, :-1].astype(np.float64)
            means = means + shares[:, rows] @ columns
            squares = squares + shares[:, rows] @ columns**2
        return np.where(self._is_constant, 1, np.maximum(squares - means**2, 0))

    def in_original_units(self, solution: np.ndarray) -> np.ndarray:
        coef = solution[..., :-1] if self._span is None else solution[..., :-1] @ self._span
        coef = coef / self._scale
        return np.concatenate([coef, solution[..., -1:] - coef @ self._mean[:, None]], axis=-1)


def _solve_path(
    design: _Design, Y: np.ndarray, weights: np.ndarray, variances: np.ndarray, Cs: Sequence[float]
) -> np.ndarray:
    priors = np.clip(weights @ Y / weights.sum(axis=1, keepdims=True), 1e-7, 1 - 1e-7)
    solution = np.zeros((len(weights), Y.shape[1], design.table.shape[1]))
    solution[..., -1] = np.log(priors if Y.shape[1] > 1 else priors / (1 - priors))
    path = {}
    for C in sorted(Cs):
        solution = minimize_together(_Objective(design, Y, weights, variances, C), solution)
        path[C] = design.in_original_units(solution)
    return np.array([path[C] for C in Cs])


class _Objective:
    """Each fold's penalised log loss. Points are (folds, k, d + 1), and logits (folds, k, n)."""

    def __init__(
        self, design: _Design, Y: np.ndarray, weights: np.ndarray, variances: np.ndarray, C: float
    ) -> None:
        self._design, self._C = design, C
        self._targets = np.ascontiguousarray(Y.T, dtype=np.float32)
        self._weights = weights.astype(np.float32)[:, None]
        self._penalty = np.pad(variances / C, ((0, 0), (0, 1)))[:, None]

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        table = self._design.table
        logits = _product(points.astype(np.float32), table.T)
        if len(self._targets) == 1:
            margins = logits * (1 - 2 * self._targets)
            losses = np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
            chances = 0.5 + 0.5 * np.tanh(0.5 * logits)
        else:
            logits -= logits.max(axis=1, keepdims=True)
            losses = -np.einsum("fkn,kn->fn", logits, self._targets)[:, None]
            # The floor keeps denormal numbers, which are slow, out of the products.
            chances = np.exp(np.maximum(logits, -30, out=logits), out=logits)
            totals = chances.sum(axis=1, keepdims=True)
            chances /= totals
            losses += np.log(totals)
        errors = chances * self._weights
        self._curvature = -errors @ chances.transpose(0, 2, 1)
        classes = np.arange(len(self._targets))
        self._curvature[:, classes, classes] += errors.sum(axis=2)
        np.subtract(chances, self._targets, out=errors)
        errors *= self._weights
        pull = self._penalty * points
        values = (losses * self._weights).sum(axis=(1, 2), dtype=np.float64)
        return values + 0.5 * np.einsum("fkd,fkd->f", pull, points), _product(errors, table) + pull

    def precondition(self, gradients: np.ndarray) -> np.ndarray:
        """Apply the inverse of (the classes' curvature) ⊗ (the columns' covariance) + I / C.

        That would be the Hessian if all rows were equally uncertain.
        """
        curvature = self._curvature.astype(np.float64)
        n_classes = curvature.shape[1]
        trace = np.abs(np.trace(curvature, axis1=1, axis2=2))[:, None, None]
        if n_classes > 1:  # adding the same to every class changes nothing, so has no curvature
            curvature += trace / n_classes**2
        strengths, axes = np.linalg.eigh(curvature)
        strengths = np.maximum(strengths[..., None], 1e-6 * trace + 1e-12)
        steps = axes.transpose(0, 2, 1) @ gradients
        steps[..., -1:] /= strengths
        stiffness = strengths * self._design.eigenvalues + 1 / self._C
        basis = self._design.basis
        if basis is None:
            steps[..., :-1] /= stiffness
        else:
            rotated = _product(steps[..., :-1].astype(np.float32), basis) / stiffness
            steps[..., :-1] = _product(rotated.astype(np.float32), basis.T)
        return axes @ steps


def _product(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``stack @ matrix`` as one product; NumPy would make one for each fold."""
    return (stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)
