"""Fit a temperature, a blend's weights and the labels' thresholds to out-of-fold scores."""

import numpy as np
from scipy import optimize, special

# Above zero, so that uninformative scores still keep their order.
_MIN_WEIGHT = 1e-4
# The least spread of the calibrated logits. Below it, float32 rounding would change answers.
_MIN_SPREAD = 1e-2


def fit_logit_weights(
    scores: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    *,
    is_multilabel: bool,
    class_rates: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise the log loss of ``Σ w[m] scores[m] + offsets``, and return ``w`` and ``offsets``.

    ``scores`` is (n_models, n, k) and ``Y`` is 0/1 of shape (n, k). Several labels always get
    offsets. Classes get them only with ``class_rates``, and each class's mean probability is then
    its rate. The targets are smoothed by one row, as in Platt's scaling, so that rows which are
    all right give a finite weight.
    """
    n_models, n_rows, n_columns = scores.shape
    has_offsets = is_multilabel or class_rates is not None
    if not is_multilabel:  # a softmax ignores what a row's scores have in common
        scores = scores - scores.mean(axis=2, keepdims=True)
    means = scores.mean(axis=1, keepdims=True) * has_offsets
    spreads = np.maximum((scores - means).std(axis=(1, 2)), 1e-9)
    standard = ((scores - means) / spreads[:, None, None]).astype(np.float32)
    smoothing = 1 / (n_rows + 1)
    Y = (Y * (1 - smoothing) + smoothing / (2 if is_multilabel else n_columns)).astype(np.float32)
    shares = (weights / weights.sum()).astype(np.float32)
    observed = shares @ Y.astype(np.float64)
    rates = observed if class_rates is None else class_rates * observed.sum()
    # Offsets are solved for in units that give each the same curvature, however rare its label.
    units = 1 / np.sqrt(rates * (1 - rates))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        offsets = point[n_models:] * units
        logits = np.einsum("m,mnk->nk", point[:n_models].astype(np.float32), standard)
        logits += offsets.astype(np.float32)
        if is_multilabel:
            proba = special.expit(logits)
            losses = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - Y * logits
        else:
            logs = special.log_softmax(logits, axis=1)
            proba, losses = np.exp(logs), -Y * logs
        errors = (proba - Y) * shares[:, None]
        slopes = np.einsum("nk,mnk->m", errors, standard, dtype=np.float64)
        # The last terms make the offsets aim at the rates, and not at these rows' own.
        value = (losses.sum(axis=1, dtype=np.float64) * shares).sum() + offsets @ (observed - rates)
        offset_slopes = errors.sum(axis=0, dtype=np.float64) + observed - rates
        return float(value), np.r_[slopes, offset_slopes * units]

    guess = (special.logit if is_multilabel else np.log)(rates) / units
    start = np.r_[np.ones(n_models), guess * has_offsets]
    bounds: list[tuple[float | None, float | None]] = [(_MIN_WEIGHT, None)] * n_models
    bounds += [(None, None) if has_offsets else (0, 0)] * n_columns
    point = optimize.minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-7}).x
    found = point[:n_models] * max(1, _MIN_SPREAD / point[:n_models].sum()) / spreads
    return found, point[n_models:] * units - found @ means[:, 0]


def fit_thresholds(proba: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each label, the probability above which predicting it raises its F1.

    For calibrated probabilities that is half the best F1 (Lipton, Elkan and Narayanaswamy 2014).
    The best F1 varies less from sample to sample than the place where it is reached.
    """
    order = np.argsort(-proba, axis=0, kind="stable")
    predicted = np.cumsum(weights[order], axis=0)
    hits = np.cumsum(np.take_along_axis(Y * weights[:, None], order, axis=0), axis=0)
    best = (2 * hits / np.maximum(predicted + hits[-1], 1e-300)).max(axis=0)
    return np.where(hits[-1] > 0, best / 2, 0.5)


def fit_average(outputs: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weights, of sum 1, that give ``outputs`` of (n_models, n, k) the least error.

    All but the last model's are from 0 to 1.
    """
    roots = np.sqrt(weights)[:, None]
    gaps = ((outputs[:-1] - outputs[-1]) * roots).reshape(len(outputs) - 1, -1).T
    if not (scale := np.abs(gaps).max()):
        return np.ones(len(outputs)) / len(outputs)
    wanted = ((Y - outputs[-1]) * roots).ravel()
    shares = optimize.lsq_linear(gaps / scale, wanted / scale, (0, 1), "bvls").x
    return np.r_[shares, 1 - shares.sum()]
