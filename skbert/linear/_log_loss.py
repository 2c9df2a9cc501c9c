"""The penalised log loss of several folds, with an estimate of its Hessian and of its optimum."""

from typing import Any

import numpy as np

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

    ``labels`` are classes' numbers; with ``n_outputs=1``, 0 and 1 for a sigmoid. Adding the same
    to every class changes no probability, and at the optimum the classes sum to zero. All points
    are kept so, and the last class then needs no products of its own.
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
        self._labels, self._is_sigmoid = labels, n_outputs == 1
        self._weights = weights.astype(np.float32)
        self._variances = np.pad(variances, ((0, 0), (0, 1))).astype(np.float32)[:, None]
        self.shape = len(weights), n_outputs, self._table.shape[1]
        self.penalty = 1.0
        # A fold has converged when the next step would lower its loss by less than this share.
        # Both values end nearer the optimum than scikit-learn's default tolerance does.
        self.tolerance = 1e-7 if self._spectrum.rest is None else 1e-6
        self._curvatures = np.ones((*self.shape[:2], 1), np.float32)
        self._centres = np.zeros(self.shape, np.float32)

    def start(self) -> np.ndarray:
        """Return the priors plus the best multiple of a linear discriminant analysis."""
        sums = self._class_sums()
        sizes, total = sums[..., -1:], sums.sum(axis=1, keepdims=True)
        mean, shares = total / total[..., -1:], sizes / total[..., -1:]
        offsets = np.where(sizes > 0, sums / np.where(sizes > 0, sizes, 1) - mean, 0)
        priors, gradients = np.log(np.maximum(shares, 1e-7)), sizes * offsets
        curvatures = _CURVATURE_LEFT * sizes * (1 - shares)
        if self._is_sigmoid:
            priors = np.diff(priors, axis=1)
            gradients, curvatures = gradients[:, 1:], curvatures[:, 1:]
            offsets = offsets.sum(axis=1, keepdims=True)
        self._centres[..., :-1] = (mean + _TOWARDS_THE_CLASS * offsets)[..., :-1]
        direction = self._solve_covariance(gradients, curvatures)
        direction[..., -1] = -_dot(direction[..., :-1], (mean + offsets / 2)[..., :-1])
        direction, priors = self._center_classes(direction), self._center_classes(priors)
        points = self._best_scales(priors, direction)[:, None, None] * direction
        points[..., -1:] += priors
        return points.reshape(len(points), -1)

    def evaluate(self, points: np.ndarray, problems: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the losses and the gradients of the folds whose numbers are in ``problems``."""
        points = points.reshape(-1, *self.shape[1:])
        n_free = max(self.shape[1] - 1, 1)
        values, curvatures = np.zeros(len(points)), np.zeros(points.shape[:2], np.float32)
        gradients = np.zeros_like(points)
        for rows in self._blocks:
            table, labels = self._table[rows], self._labels[rows]
            trained: Any = np.flatnonzero(self._weights[problems, rows].any(axis=1))
            if not len(trained):
                continue
            if len(trained) == len(points):
                trained = slice(None)  # a view, where an index would copy
            weights = self._weights[problems[trained], rows]
            losses, proba = _losses_and_proba(self._logits(points[trained], table), labels)
            errors = proba * weights
            values[trained] += (losses * weights).sum(axis=1, dtype=np.float64)
            curvatures[trained] += _dot(errors, np.subtract(1, proba, out=proba)).T
            if self._is_sigmoid:
                errors -= labels * weights
            else:
                errors[labels, :, np.arange(len(labels))] -= weights.T
            gradients[trained, :n_free] += _product(errors[:n_free], table).swapaxes(0, 1)
        if not self._is_sigmoid:
            gradients[:, -1] = -gradients.sum(axis=1)
        floor = 1e-6 * curvatures.sum(axis=1, keepdims=True) + 1e-12
        self._curvatures[problems, :, 0] = np.maximum(curvatures, floor)
        penalty_gradients = self._variances[problems] * self.penalty * points
        gradients += penalty_gradients
        values += _dot(penalty_gradients, points).sum(axis=1, dtype=np.float64) / 2
        return values, gradients.reshape(len(points), -1)

    def precondition(self, gradients: np.ndarray) -> np.ndarray:
        """Invert, for each class alone, its curvature times the columns' covariance plus I / C.

        A class's curvature lies in the rows near it. About their centre, its intercept is
        independent of its coefficients, which removes the one direction that is far too stiff.
        """
        steps = self._about_centres(gradients)
        intercepts = steps[..., -1] / self._curvatures[..., 0]
        steps = self._solve_covariance(steps, self._curvatures)
        steps[..., -1] = intercepts - _dot(self._centres, steps)
        return self._center_classes(steps).reshape(gradients.shape)

    def preconditioned_square(self, gradients: np.ndarray) -> np.ndarray:
        """Return each gradient's product with ``precondition`` of it, at half the cost."""
        steps = self._about_centres(gradients)
        coef, (gains, rest_gain) = steps[..., :-1], self._gains(self._curvatures)
        along = coef if self._spectrum.basis is None else _product(coef, self._spectrum.basis)
        squares = _dot(along * gains, along) + rest_gain[..., 0] * _dot(coef, coef)
        return (squares + steps[..., -1] ** 2 / self._curvatures[..., 0]).sum(axis=1)

    def _about_centres(self, gradients: np.ndarray) -> np.ndarray:
        gradients = gradients.reshape(self.shape)
        moves = self._centres * gradients[..., -1:]
        return np.subtract(gradients, moves, out=moves)

    def _center_classes(self, points: np.ndarray) -> np.ndarray:
        if not self._is_sigmoid:
            points -= points.sum(axis=1, keepdims=True) / self.shape[1]
        return points

    def _gains(self, curvatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what the inverse does along the basis, beyond what it does in all directions."""
        variances, _, rest = self._spectrum
        gain = 0 * curvatures if rest is None else 1 / (curvatures * rest + self.penalty)
        return 1 / (curvatures * variances + self.penalty) - gain, gain

    def _solve_covariance(self, right: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
        """Divide the coefficients in ``right``, in place, by curvature * covariance + I / C."""
        coef, basis = right[..., :-1], self._spectrum.basis
        gains, rest_gain = self._gains(curvatures)
        along = coef * gains if basis is None else _product(_product(coef, basis) * gains, basis.T)
        right *= rest_gain
        coef += along
        return right

    def _logits(self, points: np.ndarray, table: np.ndarray) -> np.ndarray:
        if self._is_sigmoid:
            return (points[:, 0] @ table.T)[None]
        logits = np.empty((self.shape[1], len(points), len(table)), np.float32)
        free = points[:, :-1].swapaxes(0, 1).reshape(-1, self.shape[2])
        np.matmul(free, table.T, out=logits[:-1].reshape(-1, len(table)))
        logits[-1] = -logits[:-1].sum(axis=0)
        return logits

    def _class_sums(self) -> np.ndarray:
        """Return (folds, classes, d + 1): each class's weighted sum of rows, and its weight."""
        n_folds, n_outputs, width = self.shape
        sums = np.zeros((n_folds, max(n_outputs, 2), width), np.float32)
        for label in range(sums.shape[1]):
            members = np.flatnonzero(self._labels == label)
            for rows in np.array_split(members, len(members) // _ROWS_COPIED + 1):
                sums[:, label] += self._weights[:, rows] @ self._table[rows]
        return sums

    def _best_scales(self, priors: np.ndarray, direction: np.ndarray) -> np.ndarray:
        rows = np.random.default_rng(0).permutation(len(self._table))[:_ROWS_FOR_THE_START]
        weights = self._weights[:, rows] * (len(self._table) / len(rows))
        logits, values = self._logits(direction, self._table[rows]), []
        penalties = self.penalty * _dot(self._variances * direction, direction).sum(axis=1) / 2
        for scale in _SCALES_FOR_THE_START:
            scaled = priors.swapaxes(0, 1) + scale * logits
            losses = _losses_and_proba(scaled, self._labels[rows])[0]
            values.append((losses * weights).sum(axis=1) + scale**2 * penalties)
        return _SCALES_FOR_THE_START[np.argmin(values, axis=0)]


def _losses_and_proba(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the losses as (folds, rows), and the probabilities. This may overwrite ``logits``."""
    if len(logits) == 1:
        margins = np.where(labels, -logits[0], logits[0])
        losses = np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        return losses, 0.5 + 0.5 * np.tanh(0.5 * logits)
    logits -= logits.max(axis=0)
    own = logits[labels, :, np.arange(len(labels))].T
    # The floor keeps denormal numbers, which are slow, out of the products.
    proba = np.exp(np.maximum(logits, -30, out=logits), out=logits)
    totals = proba.sum(axis=0)
    proba *= 1 / totals
    return np.log(totals) - own, proba


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ijk,ijk->ij", left, right)


def _product(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``stack @ matrix`` as one product; NumPy would make one for each fold."""
    rows = stack.reshape(stack.shape[0] * stack.shape[1], stack.shape[2])
    return (rows @ matrix).reshape(*stack.shape[:-1], matrix.shape[1])
