"""Learn the weights of a mix of layers together with a ridge head."""

import warnings

import numpy as np
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

# The head's penalty is this times √n. Chance alone gives a useless layer a gradient that grows
# like √n too, so such a layer keeps a weight of exactly zero.
_PENALTY = 10.0


def fit_mix(
    X: np.ndarray, Y: np.ndarray, weights: np.ndarray, *, signed: bool, beside_first: bool
) -> np.ndarray:
    """Return the coefficient of each layer of ``X``, of shape (n, n_layers, d), for targets ``Y``.

    Layers are first scaled to unit variance, and the sizes of their weights sum to 1. For any
    weights the best head has a closed form, so the search runs over the weights alone, and by the
    envelope theorem the gradient may treat the head as fixed. The weights are optimised on the
    simplex itself: through a softmax they would only creep towards zero.

    ``signed`` allows negative weights. ``beside_first`` shows the head the first layer too.
    """
    layers, scales = _standardize(X, weights)
    usable = np.flatnonzero(scales)
    coefficients = np.zeros(len(scales))
    targets = (Y - np.average(Y, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    if len(usable) == 0 or not targets.any():
        return coefficients + 1 / len(scales)
    targets /= np.linalg.norm(targets)
    loss = _Loss(layers, targets, _PENALTY * np.sqrt(weights.sum()), beside_first)

    # A signed weight is the difference of two shares.
    parts = np.eye(len(scales))[usable]
    shares = np.full(len(usable), 1 / len(usable))
    if signed:
        parts, shares = np.vstack([parts, -parts]), np.pad(shares, (0, len(shares)))
    if len(usable) > 1:
        shares = _minimize_on_simplex(loss, parts, shares)
    mix = np.where(shares > 1e-6, shares, 0) @ parts
    coefficients[usable] = mix[usable] / scales[usable]
    return coefficients if mix.sum() >= 0 else -coefficients


def _standardize(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the layers as (n_layers, n, d), with rows times √weight, and each layer's scale."""
    layers = np.empty((X.shape[1], len(X), X.shape[2]), X.dtype)
    variances = np.empty((X.shape[1], X.shape[2]))
    shares, roots = (weights / weights.sum()).astype(X.dtype), np.sqrt(weights).astype(X.dtype)
    for index, layer in enumerate(layers):
        origin = X[weights.argmax(), index]
        np.subtract(X[:, index], origin, out=layer)
        layer -= shares @ layer
        layer *= roots[:, None]
        variances[index] = np.einsum("ij,ij->j", layer, layer) / weights.sum()
        if variances[index].sum() <= (100 * np.finfo(X.dtype).eps) ** 2 * (origin**2).sum():
            variances[index] = 0  # constant but for rounding
    scales = np.sqrt(variances.mean(axis=1))
    divisors = np.where(scales > 0, scales, np.inf)[:, None]
    # A few columns dwarf the rest. One scale a column, the same in all layers, keeps a mix a mix.
    columns = np.sqrt((variances / divisors**2).sum(axis=0) / max(np.count_nonzero(scales), 1))
    layers *= (1 / (divisors * np.where(columns > 0, columns, 1))).astype(X.dtype)[:, None]
    return layers, scales


class _Loss:
    """The penalised squared error of the best head on a mix, and its gradient in the mix."""

    def __init__(
        self, layers: np.ndarray, targets: np.ndarray, penalty: float, beside_first: bool
    ) -> None:
        self._layers, self._penalty, self._beside_first = layers, penalty, beside_first
        self._targets = targets.astype(layers.dtype)

    def __call__(self, mix: np.ndarray) -> tuple[float, np.ndarray]:
        n_layers, n_rows, width = self._layers.shape
        flat = self._layers.reshape(n_layers, -1)
        features = (mix.astype(flat.dtype) @ flat).reshape(n_rows, width)
        if self._beside_first:
            features = np.hstack([self._layers[0], features])
        if n_rows < features.shape[1]:
            head = features.T @ self._solve(features @ features.T, self._targets)
        else:
            head = self._solve(features.T @ features, features.T @ self._targets)
        errors = features @ head - self._targets
        value = np.square(errors, dtype=float).sum()
        value += self._penalty * np.square(head, dtype=float).sum()
        return value, 2.0 * (flat @ (errors @ head[-width:].T).ravel()).astype(float)

    def _solve(self, gram: np.ndarray, right: np.ndarray) -> np.ndarray:
        gram[np.diag_indices(len(gram))] += self._penalty
        return np.linalg.solve(gram, right)


def _minimize_on_simplex(loss: _Loss, parts: np.ndarray, start: np.ndarray) -> np.ndarray:
    # SLSQP first assumes unit curvature; this unit makes its first step a moderate one.
    unit = 2 * np.abs(loss(start @ parts)[1]).max() + 1e-12

    def scaled(shares: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(shares @ parts)
        return value / unit, parts @ gradient / unit

    result = optimize.minimize(
        scaled,
        start,
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(0, np.inf),
        constraints=optimize.LinearConstraint(np.ones(len(start)), 1, 1),
        options={"ftol": 1e-6, "maxiter": 500},
    )
    if not result.success:
        message = f"The layer weights did not converge ({result.message})."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result.x
