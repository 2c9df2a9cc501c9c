"""Standardised L2 logistic regression for many folds at once."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from skbert.linear._arrays import Array, on_host
from skbert.linear._design import Design
from skbert.linear._log_loss import LogLoss
from skbert.linear._quasi_newton import minimize_together

# Folds times classes. Wider products are no faster, and the optimiser's history grows with them.
_OUTPUTS_AT_ONCE = 512
# Each sigmoid has a weight and a label for every row.
_WEIGHTS_AT_ONCE = 2**23
# With this many columns a row, a fold is quicker alone, in the span of its rows.
_WIDE = 4
# A fold shares the others' coordinates while its spread is within this factor of theirs.
_MAX_RESCALED = 4.0
_CERTAIN = 16.0  # the logit of 1 - 1e-7


def logistic_folds(
    X: Array, Y: np.ndarray, counts: np.ndarray, weights: np.ndarray, Cs: Sequence[float]
) -> np.ndarray:
    """Fit ``StandardScaler`` and ``LogisticRegression`` for each fold and each C.

    Standardising a fold's columns is the same as penalising each coefficient by its column's
    variance in that fold. So all folds can share one copy of X, and each step of the optimiser is
    two matrix products for all of them. The rows left out have weight zero: they take part in the
    preconditioner, which sets the route to the optimum, but not in where the optimum is. Each fold
    starts from its own solutions for the smaller Cs.

    Parameters
    ----------
    X : array or tensor of shape (n, d)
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
    if Y.shape[1] == 1:
        return logistic_label_folds(X, Y, counts, lambda label: weights, Cs)
    labels, n_outputs = Y.argmax(axis=1), Y.shape[1]
    solutions = np.zeros((len(Cs), len(counts), n_outputs, X.shape[1] + 1))
    for design, rows, variances in _designs(X, counts):
        n_groups = min(-(-len(variances) * n_outputs // _OUTPUTS_AT_ONCE), len(variances))
        for folds in np.array_split(list(variances), n_groups):
            of_folds = np.array([variances[fold] for fold in folds])
            loss = LogLoss(design, labels[rows], n_outputs, weights[folds][:, rows], of_folds)
            for position, points in _path(loss, Cs):
                solutions[position, folds] = design.in_original_units(points)
    return solutions


def logistic_label_folds(
    X: Array,
    Y: np.ndarray,
    counts: np.ndarray,
    weights_of: Callable[[int], np.ndarray],
    Cs: Sequence[float],
) -> np.ndarray:
    """Do what ``logistic_folds`` does, with a sigmoid of its own for each 0/1 column of ``Y``.

    ``weights_of`` gives the weights for a column's number. All columns share the copy of X, and
    several are solved together, as folds are.
    """
    solutions = np.zeros((len(Cs), len(counts), Y.shape[1], X.shape[1] + 1))

    def problems(folds: list[int], rows: np.ndarray) -> Iterator[tuple[int, int, Array, Array]]:
        for label in range(Y.shape[1]):
            flags, weights = Y[rows, label] > 0, weights_of(label)
            for fold in folds:
                own = weights[fold, rows]
                if own[flags].any() and own[~flags].any():
                    yield fold, label, flags, own
                else:  # a label that no training row has, or that all have, has no optimum
                    solutions[:, fold, label, -1] = _CERTAIN if own[flags].any() else -_CERTAIN

    for design, rows, variances in _designs(X, counts):
        size = int(np.clip(_WEIGHTS_AT_ONCE // len(rows), len(variances), _OUTPUTS_AT_ONCE))
        waiting = problems(list(variances), rows)
        while some := list(islice(waiting, size)):
            folds, labels, flags, weights = map(np.array, zip(*some, strict=True))
            loss = LogLoss(design, flags, 1, weights, np.array([variances[fold] for fold in folds]))
            for position, points in _path(loss, Cs):
                solutions[position, folds, labels] = design.in_original_units(points)[:, 0]
    return solutions


def _designs(
    X: Array, counts: np.ndarray
) -> Iterator[tuple[Design, np.ndarray, dict[int, np.ndarray]]]:
    """Yield a design, its rows, and the columns' variances in each fold that is solved on it."""
    alone = np.ones(len(counts), dtype=bool)
    if len(counts) > 1 and _WIDE * len(X) > X.shape[1]:
        design = Design(X, counts)
        alone = (np.abs(np.log(design.variances + 1e-30)) > np.log(_MAX_RESCALED)).any(axis=1)
        if together := np.flatnonzero(~alone).tolist():
            yield design, design.order, {fold: design.variances[fold] for fold in together}
    for fold in np.flatnonzero(alone).tolist():
        rows = np.flatnonzero(counts[fold])
        design = Design(X[rows], counts[fold, rows][None])
        yield design, rows[design.order], {fold: design.variances[0]}


def _path(loss: LogLoss, Cs: Sequence[float]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each C's position and solution. A solution moves about evenly with log C."""
    solved: list[tuple[float, Array]] = []
    for position in np.argsort(Cs).tolist():
        C = float(Cs[position])
        loss.penalty = 1 / C
        start = solved[-1][1] if solved else loss.start()
        if len(solved) == 2 and solved[0][0] < solved[1][0]:
            (before, earlier), (last, _) = solved
            start = start + min(math.log(C / last) / math.log(last / before), 1) * (start - earlier)
        solved = [*solved[-1:], (C, minimize_together(loss, start))]
        yield position, on_host(solved[-1][1]).reshape(loss.shape)
