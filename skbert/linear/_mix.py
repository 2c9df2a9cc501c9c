"""Learn the weights of a mix of layers together with a ridge head."""

import numpy as np
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from skbert.utils.warnings import warn

# The head's penalty is this times √n, near what cross-validation picks for a probe.
_PENALTY = 10.0
# In standard errors of the leave-one-out errors. Pure noise stays under 2.
_MIN_Z_SCORE = 2.5


def fit_mix(
    X: np.ndarray, Y: np.ndarray, weights: np.ndarray, *, signed: bool, beside_first: bool
) -> np.ndarray:
    """Return the coefficient of each layer of ``X``, of shape (n, n_layers, d), for targets ``Y``.

    Layers and their mix are scaled to unit variance, so the head's penalty favours no mix. For any
    weights the best head has a closed form, so the search runs over the weights alone, and by the
    envelope theorem the gradient may treat the head as fixed. The weights are optimised on the
    simplex itself: through a softmax they would only creep towards zero.

    An optimum exists for noise too, so the result is tested on leave-one-out errors. Small
    weights that do not clearly help become zero, and a mix that does not clearly beat both the
    uniform one and the mean of the targets is replaced by the uniform one.

    ``signed`` allows negative weights. ``beside_first`` shows the head the first layer too.
    """
    # Weights count as repeats of rows, but ones that sum to 1 do not mean a single row.
    weights = weights / min(1.0, weights[weights > 0].mean())
    layers, scales = _standardize(X, weights)
    usable = scales > 0
    targets = (Y - np.average(Y, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    if not usable.any() or not targets.any():
        return np.full(len(scales), 1 / len(scales))
    head = _RidgeHead(layers, targets / np.linalg.norm(targets), weights, beside_first)
    mix = uniform = usable / usable.sum()
    if usable.sum() > 1:
        parts, shares = np.eye(len(scales))[usable], uniform[usable]
        if signed:  # a signed weight is the difference of two shares
            parts, shares = np.vstack([parts, -parts]), np.pad(shares, (0, len(shares)))
        shares = _minimize_on_simplex(head, parts, shares)
        mix = _keep_significant(head, np.where(shares > 1e-6, shares, 0) @ parts, uniform)
    coefficients = head.with_unit_variance(mix) / np.where(usable, scales, 1)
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
    # Scale each column alike in all layers, so that the result is still a weighted sum of them.
    columns = np.sqrt((variances / divisors**2).sum(axis=0) / max(np.count_nonzero(scales), 1))
    layers *= (1 / (divisors * np.where(columns > 0, columns, 1))).astype(X.dtype)[:, None]
    return layers, scales


class _RidgeHead:
    """The best ridge head on a mix of standardised layers."""

    def __init__(
        self, layers: np.ndarray, targets: np.ndarray, weights: np.ndarray, beside_first: bool
    ) -> None:
        self._layers, self._weights, self._beside_first = layers, weights, beside_first
        self._flat = layers.reshape(len(layers), -1)
        self._targets = targets.astype(layers.dtype)
        self._penalty = _PENALTY * np.sqrt(weights.sum())
        products = sum(
            (part @ part.T).astype(float) for part in np.array_split(self._flat, 64, axis=1)
        )
        # The floor keeps a difference of two equal layers from being scaled up without end.
        self._covariance = products / (weights.sum() * layers.shape[2]) + 1e-4 * np.eye(len(layers))

    def with_unit_variance(self, mix: np.ndarray) -> np.ndarray:
        return mix / np.sqrt(mix @ self._covariance @ mix + 1e-30)

    def loss(self, mix: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalised squared error, and its gradient in the mix."""
        features = self._features(mix)
        if len(features) < features.shape[1]:
            coef = features.T @ np.linalg.solve(self._gram(features), self._targets)
        else:
            coef = np.linalg.solve(self._gram(features.T), features.T @ self._targets)
        errors = features @ coef - self._targets
        value = np.square(errors, dtype=float).sum()
        value += self._penalty * np.square(coef, dtype=float).sum()
        gradient = 2.0 * (self._flat @ (errors @ coef[-self._layers.shape[2] :].T).ravel())
        unit = self.with_unit_variance(mix)
        gradient = gradient - self._covariance @ unit * (unit @ gradient)
        return value, gradient / np.sqrt(mix @ self._covariance @ mix + 1e-30)

    def held_out_errors(self, mix: np.ndarray) -> np.ndarray:
        """Return each row's squared error, times its weight, under a head fitted without it."""
        features = self._features(mix)
        if len(features) < features.shape[1]:
            unexplained = self._penalty * np.linalg.inv(self._gram(features))
            errors, leverages = unexplained @ self._targets, 1 - unexplained.diagonal()
        else:
            solved = features @ np.linalg.inv(self._gram(features.T))
            errors = self._targets - solved @ (features.T @ self._targets)
            leverages = np.einsum("ij,ij->i", solved, features)
        # A row of weight w counts as w copies, and only one of them is left out.
        leverages = leverages / np.maximum(self._weights, 1)
        return np.square(errors, dtype=float).sum(axis=1) / (1 - leverages) ** 2

    def errors_of_the_mean(self) -> np.ndarray:
        return np.square(self._targets, dtype=float).sum(axis=1)

    def z_score(self, errors: np.ndarray, others: np.ndarray, n_fitted: int) -> float:
        """Return by how many standard errors ``errors`` are the lower.

        ``n_fitted`` extra weights were fitted on all rows, so the gain is reduced as in the AIC.
        """
        counted = self._weights > 0
        gains, weights = (others - errors)[counted], self._weights[counted]
        variance = (gains**2 / weights).sum() - gains.sum() ** 2 / weights.sum()
        allowance = 2 * n_fitted * errors.sum() / weights.sum()
        return (gains.sum() - allowance) / np.sqrt(max(variance, 1e-30))

    def _features(self, mix: np.ndarray) -> np.ndarray:
        unit = self.with_unit_variance(mix).astype(self._flat.dtype)
        features = (unit @ self._flat).reshape(self._layers.shape[1:])
        return np.hstack([self._layers[0], features]) if self._beside_first else features

    def _gram(self, rows: np.ndarray) -> np.ndarray:
        gram = rows @ rows.T
        gram[np.diag_indices(len(gram))] += self._penalty
        return gram


def _keep_significant(head: _RidgeHead, optimum: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    lowest = head.held_out_errors(optimum)
    n_weights = int(np.count_nonzero(optimum))
    baselines = (head.held_out_errors(uniform), head.errors_of_the_mean())
    if any(head.z_score(lowest, errors, n_weights) < _MIN_Z_SCORE for errors in baselines):
        return uniform
    for size in np.unique(np.abs(optimum[optimum != 0]))[:0:-1]:
        fewer = np.where(np.abs(optimum) >= size, optimum, 0)
        n_dropped = n_weights - int(np.count_nonzero(fewer))
        if head.z_score(lowest, head.held_out_errors(fewer), n_dropped) < _MIN_Z_SCORE:
            return fewer
    return optimum


def _minimize_on_simplex(head: _RidgeHead, parts: np.ndarray, start: np.ndarray) -> np.ndarray:
    # SLSQP first assumes unit curvature; this unit makes its first step a moderate one.
    unit = 2 * np.abs(head.loss(start @ parts)[1]).max() + 1e-12

    def scaled(shares: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = head.loss(shares @ parts)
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
        warn(ConvergenceWarning(message))
    return result.x
