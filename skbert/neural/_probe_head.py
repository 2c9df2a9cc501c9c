"""Start a head from the linear probe of the frozen states, so that step 0 is the frozen model."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skbert.linear import logistic_folds, logistic_label_folds, ridge_folds
from skbert.utils.target import Task, stratified_order

if TYPE_CHECKING:
    from skbert.training import Net, Rows

MAX_PROBED_ROWS = 10_000
_MAX_ROWS_TO_CHOOSE = 2000
_N_FOLDS = 4
_CS = (0.001, 0.003, 0.01, 0.03, 0.1)
# A column whose spread is below this share of the median is only rounding noise, and is ignored.
_MIN_SPREAD = 0.05


class ProbeHead(NamedTuple):
    center: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    bias: np.ndarray
    C: np.ndarray


def set_head_to_probe(net: "Net", rows: "Rows", task: Task, *, keep_C: bool = False) -> None:
    """After training, keep the earlier C: cross-validation on the training rows would leak."""
    import torch

    order = stratified_order(rows.strata)[:MAX_PROBED_ROWS]
    order = order[np.argsort([text.n_tokens for text in rows.X[order]], kind="stable")]
    net.module_.eval()
    vectors = np.concatenate(list(net.outputs(rows.X[order], embed=True)))
    heads = net.module_.head if vectors.ndim == 3 else [net.module_.head]
    by_head = np.moveaxis(vectors.reshape(len(order), len(heads), -1), 1, 0)
    for head, X in zip(heads, by_head, strict=True):
        C = head.strength.item() if keep_C else None
        found = fit_head(X, rows.y[order], rows.weights[order], task, head.out_features, C)
        parameters = head.center, head.scale, head.weight, head.bias, head.strength
        for parameter, values in zip(parameters, found, strict=True):
            parameter.data.copy_(torch.from_numpy(values))


def fit_head(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    task: Task,
    n_outputs: int,
    C: float | None = None,
) -> ProbeHead:
    """Fit a standardised linear model."""
    center, spread = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64)
    typical = max(float(np.median(spread)), 1e-4 * np.abs(X).max(), 1e-12)
    is_used = spread > _MIN_SPREAD * typical
    scale = np.where(is_used, spread, typical if is_used.any() else 1.0)
    X = ((X - center) / scale * is_used).astype(np.float32)
    Y = (y[:, None] == np.arange(n_outputs) if task.is_single_label else y).astype(np.float64)
    weights = weights.reshape(len(X), -1)
    if C is None:
        C = _choose_regularization(X, Y, weights, task)
    solution = _solve(X, Y, weights, np.ones((1, len(X)), dtype=bool), task, [C])[0, 0]
    return ProbeHead(center, scale, solution[:, :-1].copy(), solution[:, -1].copy(), np.array(C))


def _choose_regularization(X: np.ndarray, Y: np.ndarray, weights: np.ndarray, task: Task) -> float:
    """Return the C that has the least held-out loss."""
    strata = Y.argmax(axis=1) if task.is_single_label else np.zeros(len(X), dtype=int)
    some = stratified_order(strata)[:_MAX_ROWS_TO_CHOOSE]
    some = some[np.argsort(strata[some], kind="stable")]
    if len(some) < 2 * _N_FOLDS:
        return _CS[len(_CS) // 2]
    # A class's only row is always wrong when held out, which would favour the smallest C.
    has_other_rows = np.bincount(strata[some])[strata[some]] > 1
    if has_other_rows.mean() < 0.5:
        return _CS[-1]
    is_held = np.arange(len(some)) % _N_FOLDS == np.arange(_N_FOLDS)[:, None]
    paths = _solve(X[some], Y[some], weights[some], ~is_held, task, _CS)
    losses = np.zeros(len(_CS))
    for fold, held in enumerate(some[mask & has_other_rows] for mask in is_held):
        for position, solution in enumerate(paths[:, fold]):
            outputs = X[held] @ solution[:, :-1].T + solution[:, -1]
            losses[position] += (task.losses(outputs, Y[held]) * weights[held]).sum()
    return _CS[int(np.argmin(losses))]


def _solve(
    X: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    is_trained: np.ndarray,
    task: Task,
    Cs: tuple[float, ...] | list[float],
) -> np.ndarray:
    counts = is_trained.astype(np.float64)

    # A fold may hold all of a label's weight, and a solver needs some.
    def weights_of(column: int) -> np.ndarray:
        return counts * np.maximum(weights[:, column], 1e-12)

    if task.is_regression:
        return ridge_folds(X, Y, weights_of(0), [3 / C for C in Cs])
    if task.is_multilabel:
        return logistic_label_folds(X, Y, counts, weights_of, Cs)
    return logistic_folds(X, Y, counts, weights_of(0), Cs)
