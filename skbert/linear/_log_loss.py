"""The penalised log loss of several folds, with an estimate of its Hessian and of its optimum."""

import numpy as np

from skbert.linear._arrays import Array, beside, namespace, on_host, selector
from skbert.linear._design import Design

_ROWS_COPIED = 512
_ROWS_FOR_THE_START = 512
_SCALES_FOR_THE_START = np.array([0, *2.0 ** -np.arange(7)], np.float32)
# A class's uncertain rows lie about this far from the mean of all rows to the mean of its own.
_TOWARDS_THE_CLASS = 0.7
# The part of its curvature that a class keeps once it is fitted.
_CURVATURE_LEFT = 0.2


class LogLoss:
    """A point is a fold's (k, d + 1) coefficients, flattened. Logits are (k, folds, rows).

    ``labels`` are the rows' classes. With ``n_outputs=1`` the model is a sigmoid, and they are each
    fold's flags, as (folds, rows). Adding the same to every class changes no probability, and at
    the optimum the classes sum to zero. All points are kept so, and the last class then needs no
    products of its own.
    """

    def __init__(
        self,
        design: Design,
        labels: np.ndarray,
        n_outputs: int,
        weights: np.ndarray,
        variances: np.ndarray,
    ) -> None:
        self._table, self._spectrum, self._blocks = design.table, design.spectrum, design.blocks
        table, self._xp, self._is_sigmoid = design.table, namespace(design.table), n_outputs == 1
        self._labels = beside(table, labels, np.float32 if self._is_sigmoid else np.int64)
        self._weights = beside(table, weights, np.float32)
        self._trains_on = np.array([weights[:, rows].any(axis=1) for rows in self._blocks])
        self._variances = beside(table, np.pad(variances, ((0, 0), (0, 1)))[:, None], np.float32)
        self._positions = self._xp.arange(len(table), device=table.device)
        self._floor = beside(table, -30, np.float32)
        self.shape = len(weights), n_outputs, table.shape[1]
        self.penalty = 1.0
        # A fold has converged when the next step would lower its loss by less than this share.
        # Both values end nearer the optimum than scikit-learn's default tolerance does.
        self.tolerance = 1e-7 if self._spectrum.rest is None else 1e-6
        self._curvatures = self._zeros(*self.shape[:2], 1) + 1
        self._centres = self._zeros(*self.shape)

    def start(self) -> Array:
        """Return the priors plus the best multiple of a linear discriminant analysis."""
        xp, sums = self._xp, self._class_sums()
        sizes, total = sums[..., -1:], xp.sum(sums, axis=1, keepdims=True)
        mean, shares = total / total[..., -1:], sizes / total[..., -1:]
        offsets = xp.where(sizes > 0, sums / xp.where(sizes > 0, sizes, 1.0) - mean, 0.0)
        priors, gradients = xp.log(xp.clip(shares, 1e-7, None)), sizes * offsets
        curvatures = _CURVATURE_LEFT * sizes * (1 - shares)
        if self._is_sigmoid:
            priors = priors[:, 1:] - priors[:, :1]
            gradients, curvatures = gradients[:, 1:], curvatures[:, 1:]
            offsets = xp.sum(offsets, axis=1, keepdims=True)
        self._centres[..., :-1] = (mean + _TOWARDS_THE_CLASS * offsets)[..., :-1]
        direction = self._solve_covariance(gradients, curvatures)
        direction[..., -1] = -_dot(direction[..., :-1], (mean + offsets / 2)[..., :-1])
        direction, priors = self._center_classes(direction), self._center_classes(priors)
        points = beside(sums, self._best_scales(priors, direction))[:, None, None] * direction
        points[..., -1:] += priors
        return points.reshape(len(points), -1)

    def evaluate(self, points: Array, problems: np.ndarray) -> tuple[np.ndarray, Array]:
        """Return the losses and the gradients of the folds whose numbers are in ``problems``."""
        xp, points = self._xp, points.reshape(-1, *self.shape[1:])
        n_free, chosen = max(self.shape[1] - 1, 1), selector(points, problems, self.shape[0])
        values = xp.zeros(len(points), dtype=xp.float64, device=points.device)
        curvatures, gradients = self._zeros(*points.shape[:2]), xp.zeros_like(points)
        for rows, trains_on in zip(self._blocks, self._trains_on, strict=True):
            some = np.flatnonzero(trains_on[problems])
            if not len(some):
                continue
            trained, table = selector(points, some, len(points)), self._table[rows]
            folds = chosen if len(some) == len(points) else beside(points, problems[some])
            weights = self._weights[folds, rows]
            labels = self._labels[folds, rows] if self._is_sigmoid else self._labels[rows]
            losses, proba = self._losses_and_proba(self._logits(points[trained], table), labels)
            errors = proba * weights
            values[trained] += xp.sum(losses * weights, axis=1, dtype=xp.float64)
            proba -= 1
            curvatures[trained] -= _dot(errors, proba).T
            if self._is_sigmoid:
                errors -= labels * weights
            else:
                errors[labels, :, self._positions[: len(labels)]] -= weights.T
            gradients[trained, :n_free] += _product(errors[:n_free], table).swapaxes(0, 1)
        if not self._is_sigmoid:
            gradients[:, -1] = -xp.sum(gradients, axis=1)
        floor = 1e-6 * xp.sum(curvatures, axis=1, keepdims=True) + 1e-12
        self._curvatures[chosen, :, 0] = xp.maximum(curvatures, floor)
        penalty_gradients = self._variances[chosen] * self.penalty * points
        gradients += penalty_gradients
        values += xp.sum(_dot(penalty_gradients, points), axis=1, dtype=xp.float64) / 2
        return on_host(values), gradients.reshape(len(points), -1)

    def precondition(self, gradients: Array) -> Array:
        """Invert, for each class alone, its curvature times the columns' covariance plus I / C.

        A class's curvature lies in the rows near it. About their centre, its intercept is
        independent of its coefficients, which removes the one direction that is far too stiff.
        """
        steps = self._about_centres(gradients)
        intercepts = steps[..., -1] / self._curvatures[..., 0]
        steps = self._solve_covariance(steps, self._curvatures)
        steps[..., -1] = intercepts - _dot(self._centres, steps)
        return self._center_classes(steps).reshape(gradients.shape)

    def preconditioned_square(self, gradients: Array) -> np.ndarray:
        """Return each gradient's product with ``precondition`` of it, at half the cost."""
        steps = self._about_centres(gradients)
        coef, (gains, rest_gain) = steps[..., :-1], self._gains(self._curvatures)
        along = coef if self._spectrum.basis is None else _product(coef, self._spectrum.basis)
        squares = _dot(along * gains, along) + rest_gain[..., 0] * _dot(coef, coef)
        return on_host(squares + steps[..., -1] ** 2 / self._curvatures[..., 0]).sum(axis=1)

    def _about_centres(self, gradients: Array) -> Array:
        gradients = gradients.reshape(self.shape)
        moved = self._centres * -gradients[..., -1:]
        moved += gradients
        return moved

    def _center_classes(self, points: Array) -> Array:
        if not self._is_sigmoid:
            points -= self._xp.mean(points, axis=1, keepdims=True)
        return points

    def _gains(self, curvatures: Array) -> tuple[Array, Array]:
        """Return what the inverse does along the basis, beyond what it does in all directions."""
        variances, _, rest = self._spectrum
        gain = 0 * curvatures if rest is None else 1 / (curvatures * rest + self.penalty)
        return 1 / (curvatures * variances + self.penalty) - gain, gain

    def _solve_covariance(self, right: Array, curvatures: Array) -> Array:
        """Divide the coefficients in ``right``, in place, by curvature * covariance + I / C."""
        coef, basis = right[..., :-1], self._spectrum.basis
        gains, rest_gain = self._gains(curvatures)
        along = coef * gains if basis is None else _product(_product(coef, basis) * gains, basis.T)
        right *= rest_gain
        coef += along
        return right

    def _logits(self, points: Array, table: Array) -> Array:
        if self._is_sigmoid:
            return (points[:, 0] @ table.T)[None]
        xp = self._xp
        logits = xp.empty(
            (self.shape[1], len(points), len(table)), dtype=xp.float32, device=table.device
        )
        free = points[:, :-1].swapaxes(0, 1).reshape(-1, self.shape[2])
        logits[:-1] = (free @ table.T).reshape(-1, len(points), len(table))
        logits[-1] = -xp.sum(logits[:-1], axis=0)
        return logits

    def _class_sums(self) -> Array:
        """Return (folds, classes, d + 1): each class's weighted sum of rows, and its weight."""
        if self._is_sigmoid:
            parts = (self._weights * (1 - self._labels), self._weights * self._labels)
            return self._xp.stack([weights @ self._table for weights in parts], axis=1)
        sums, labels = self._zeros(*self.shape), on_host(self._labels)
        for label in range(self.shape[1]):
            members = np.flatnonzero(labels == label)
            for rows in np.array_split(members, len(members) // _ROWS_COPIED + 1):
                sums[:, label] += self._weights[:, rows] @ self._table[rows]
        return sums

    def _best_scales(self, priors: Array, direction: Array) -> np.ndarray:
        rows = np.random.default_rng(0).permutation(len(self._table))[:_ROWS_FOR_THE_START]
        weights = self._weights[:, rows] * (len(self._table) / len(rows))
        logits, values = self._logits(direction, self._table[rows]), []
        squares = on_host(_dot(self._variances * direction, direction)).sum(axis=1)
        for scale in _SCALES_FOR_THE_START.tolist():
            scaled = priors.swapaxes(0, 1) + scale * logits
            losses = self._losses_and_proba(scaled, self._labels[..., rows])[0]
            values.append(
                on_host(losses * weights).sum(axis=1) + scale**2 * self.penalty * squares / 2
            )
        return _SCALES_FOR_THE_START[np.argmin(values, axis=0)]

    def _losses_and_proba(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        """Return the losses as (folds, rows), and the probabilities. ``logits`` may be changed."""
        xp = self._xp
        if self._is_sigmoid:
            margins = logits[0] * (1 - 2 * labels)
            sizes = xp.abs(margins)
            losses = (margins + sizes) / 2 + xp.log1p(xp.exp(-sizes))
            return losses, 0.5 + 0.5 * xp.tanh(0.5 * logits)
        logits -= xp.max(logits, axis=0)
        own = logits[labels, :, self._positions[: len(labels)]].T
        # The floor keeps denormal numbers, which are slow, out of the products.
        proba = xp.exp(xp.maximum(logits, self._floor))
        totals = xp.sum(proba, axis=0)
        proba *= 1 / totals
        return xp.log(totals) - own, proba

    def _zeros(self, *shape: int) -> Array:
        return self._xp.zeros(shape, dtype=self._xp.float32, device=self._table.device)


def _dot(left: Array, right: Array) -> Array:
    return namespace(left).linalg.vecdot(left, right)


def _product(stack: Array, matrix: Array) -> Array:
    """``stack @ matrix`` as one product; NumPy would make one for each fold."""
    rows = stack.reshape(stack.shape[0] * stack.shape[1], stack.shape[2])
    return (rows @ matrix).reshape(*stack.shape[:-1], matrix.shape[1])
