"""Start a head from the linear probe of the frozen states, so that step 0 is the frozen model."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from skbert.linear import logistic_folds, ridge_folds
from skbert.utils.target import CLASSES, MULTILABEL, REGRESSION

if TYPE_CHECKING:
    from skbert.training import Net, Rows

MAX_PROBED_ROWS = 10_000
_MAX_ROWS_TO_CHOOSE = 2000
_N_FOLDS = 4
_CS = (0.001, 0.003, 0.01, 0.03, 0.1)
# A column that varies less than this share of the median holds rounding, which tuning would swamp.
_MIN_SPREAD = 0.05


class Head(NamedTuple):
    center: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    bias: np.ndarray
    strength: np.ndarray


def set_head_to_probe(net: "Net", rows: "Rows", kind: str, *, again: bool = False) -> None:
    """``again`` keeps the strength: rows that trained the encoder can no longer choose one."""
    import torch

    order = _stratified_order(rows.strata)[:MAX_PROBED_ROWS]
    order = order[np.argsort([text.n_tokens for text in rows.X[order]], kind="stable")]
    net.module_.eval()
    vectors = np.concatenate(list(net.outputs(rows.X[order], embed=True)))
    heads = net.module_.head if vectors.ndim == 3 else [net.module_.head]
    by_head = np.moveaxis(vectors.reshape(len(order), len(heads), -1), 1, 0)
    for head, X in zip(heads, by_head, strict=True):
        strength = head.strength.item() if again else None
        found = fit_head(X, rows.y[order], rows.weights[order], kind, head.out_features, strength)
        for name, values in found._asdict().items():
            getattr(head, name).data.copy_(torch.from_numpy(values))


def fit_head(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    kind: str,
    n_outputs: int,
    strength: float | None = None,
) -> Head:
    """Fit a standardised linear model."""
    center, spread = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64)
    typical = max(float(np.median(spread)), 1e-4 * np.abs(X).max(), 1e-12)
    is_used = spread > _MIN_SPREAD * typical
    scale = np.where(is_used, spread, typical if is_used.any() else 1.0)
    X = ((X - center) / scale * is_used).astype(np.float32)
    Y = (y[:, None] == np.arange(n_outputs) if kind == CLASSES else y).astype(np.float64)
    weights = weights.reshape(len(X), -1)
    if strength is None:
        strength = _choose_strength(X, Y, weights, kind)
    solution = _solve(X, Y, weights, np.ones((1, len(X)), dtype=bool), kind, [strength])[0, 0]
    return Head(center, scale, solution[:, :-1].copy(), solution[:, -1].copy(), np.array(strength))


def _choose_strength(X: np.ndarray, Y: np.ndarray, weights: np.ndarray, kind: str) -> float:
    """Return the C that has the least held-out loss."""
    strata = Y.argmax(axis=1) if kind == CLASSES else np.zeros(len(X), dtype=int)
    some = _stratified_order(strata)[:_MAX_ROWS_TO_CHOOSE]
    some = some[np.argsort(strata[some], kind="stable")]
    if len(some) < 2 * _N_FOLDS:
        return _CS[len(_CS) // 2]
    # A class's only row cannot be right when held out, and would vote for saying nothing.
    can_be_right = np.bincount(strata[some])[strata[some]] > 1
    if can_be_right.mean() < 0.5:
        return _CS[-1]
    is_held = np.arange(len(some)) % _N_FOLDS == np.arange(_N_FOLDS)[:, None]
    paths = _solve(X[some], Y[some], weights[some], ~is_held, kind, _CS)
    losses = np.zeros(len(_CS))
    for fold, held in enumerate(some[mask & can_be_right] for mask in is_held):
        for position, solution in enumerate(paths[:, fold]):
            outputs = X[held] @ solution[:, :-1].T + solution[:, -1]
            losses[position] += (_loss(outputs, Y[held], kind) * weights[held]).sum()
    return _CS[int(np.argmin(losses))]


def _stratified_order(strata: np.ndarray) -> np.ndarray:
    """Shuffle so that any first part has the classes in proportion, and lacks none."""
    order = np.random.default_rng(0).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    shares = (np.arange(len(order)) - np.repeat(starts, sizes)) / np.repeat(sizes, sizes)
    return order[np.argsort(shares, kind="stable")]


def _solve(
    X: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    is_trained: np.ndarray,
    kind: str,
    Cs: tuple[float, ...] | list[float],
) -> np.ndarray:
    counts = is_trained.astype(np.float64)
    # A fold may hold all of a label's weight, and a solver needs some.
    by_column = [counts * np.maximum(column, 1e-12) for column in weights.T]
    if kind == REGRESSION:
        return ridge_folds(X, Y, by_column[0], [3 / C for C in Cs])
    if kind == MULTILABEL:
        labels = zip(np.hsplit(Y, Y.shape[1]), by_column, strict=True)
        return np.concatenate([logistic_folds(X, one, counts, w, Cs) for one, w in labels], axis=2)
    return logistic_folds(X, Y, counts, by_column[0], Cs)


def _loss(outputs: np.ndarray, Y: np.ndarray, kind: str) -> np.ndarray:
    if kind == REGRESSION:
        return (outputs - Y) ** 2
    if kind == MULTILABEL:
        return np.logaddexp(0, outputs) - Y * outputs
    return -Y * special.log_softmax(outputs, axis=1)
