"""Standardised L2 logistic regression for many folds at once."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from skbert.linear._design import Design
from skbert.linear._log_loss import LogLoss
from skbert.linear._quasi_newton import minimize_together

# Folds times classes. Wider products are no faster, and the optimiser's history grows with them.
_OUTPUTS_AT_ONCE = 512
# With this many columns a row, a fold is quicker alone, in the span of its rows.
_WIDE = 4
# A fold shares the others' coordinates while its spread is within this factor of theirs.
_MAX_RESCALED = 4.0
_CERTAIN = 16.0  # the logit of 1 - 1e-7


def logistic_folds(
    X: np.ndarray, Y: np.ndarray, counts: np.ndarray, weights: np.ndarray, Cs: Sequence[float]
) -> np.ndarray:
    """Fit ``StandardScaler`` and ``LogisticRegression`` for each fold and each C.

    Standardising a fold's columns is the same as penalising each coefficient by its column's
    variance in that fold. So all folds can share one copy of X, and each step of the optimiser is
    two matrix products for all of them. The rows left out have weight zero: they take part in the
    preconditioner, which sets the route to the optimum, but not in where the optimum is. Each fold
    starts from its own solutions for the smaller Cs.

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
    n_outputs = Y.shape[1]
    labels = Y.argmax(axis=1) if n_outputs > 1 else (Y[:, 0] > 0).astype(np.int8)
    solutions = np.zeros((len(Cs), len(counts), n_outputs, X.shape[1] + 1))
    varies = np.ones(len(counts), dtype=bool)
    if n_outputs == 1:
        # A label that no training row has, or that all have, has no optimum to converge to.
        positive, negative = weights @ labels, weights @ (1 - labels)
        varies = (positive > 0) & (negative > 0)
        solutions[:, ~varies, 0, -1] = np.where(positive > 0, _CERTAIN, -_CERTAIN)[~varies]
    for design, rows, folds, variances in _groups(X, counts, varies, n_outputs):
        loss = LogLoss(design, labels[rows], n_outputs, weights[folds][:, rows], variances)
        for position, points in _path(loss, Cs):
            solutions[position, folds] = design.in_original_units(points.reshape(loss.shape))
    return solutions


def _groups(
    X: np.ndarray, counts: np.ndarray, wanted: np.ndarray, n_outputs: int
) -> Iterator[tuple[Design, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield a design, its rows, the folds to solve on it, and their columns' variances."""
    alone = np.ones(len(counts), dtype=bool)
    if len(counts) > 1 and _WIDE * len(X) > X.shape[1]:
        design = Design(X, counts)
        alone = (np.abs(np.log(design.variances + 1e-30)) > np.log(_MAX_RESCALED)).any(axis=1)
        together = np.flatnonzero(wanted & ~alone)
        n_groups = min(-(-len(together) * n_outputs // _OUTPUTS_AT_ONCE), len(together))
        for folds in np.array_split(together, n_groups) if n_groups else ():
            yield design, design.order, folds, design.variances[folds]
    for fold in np.flatnonzero(wanted & alone):
        rows = np.flatnonzero(counts[fold])
        design = Design(X[rows], counts[fold, rows][None])
        yield design, rows[design.order], np.array([fold]), design.variances


def _path(loss: LogLoss, Cs: Sequence[float]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each C's position and solution. A solution moves about evenly with log C."""
    solved: list[tuple[float, np.ndarray]] = []
    for position in np.argsort(Cs).tolist():
        C = float(Cs[position])
        loss.penalty = 1 / C
        start = solved[-1][1] if solved else loss.start()
        if len(solved) == 2 and solved[0][0] < solved[1][0]:
            (before, earlier), (last, _) = solved
            start = start + min(math.log(C / last) / math.log(last / before), 1) * (start - earlier)
        solved = [*solved[-1:], (C, minimize_together(loss, start))]
        yield position, solved[-1][1]
