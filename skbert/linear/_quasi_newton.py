"""Preconditioned L-BFGS for a stack of independent convex problems that are evaluated together."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skbert.exceptions import SkbertWarning
from skbert.linear._log_loss import LogLoss
from skbert.utils.warnings import warn

_MEMORY = 16
_MAX_STEPS = 2000
_MAX_HALVINGS = 20
_ROUNDING = 1e-7


class _NotConverged(SkbertWarning, ConvergenceWarning):
    pass


def minimize_together(objective: LogLoss, points: np.ndarray) -> np.ndarray:
    """Each problem has its own history and step length. ``points`` has a row for each."""
    values, gradients = objective.evaluate(points, np.arange(len(points)))
    points, history = points.copy(), _History(points)
    active = np.ones(len(points), dtype=bool)
    for _ in range(_MAX_STEPS):
        steps = -history.apply_inverse_hessian(objective, gradients)
        slopes = _dot(gradients, steps)
        solved = active & (-slopes <= objective.tolerance * values + 1e-12)
        points[solved] += steps[solved]  # this last step is too short to need a line search
        active &= ~solved
        if not active.any():
            return points
        steps[~active] = 0
        new_values, new_gradients = values.copy(), gradients.copy()
        trying = np.flatnonzero(active)
        for _ in range(_MAX_HALVINGS):
            found = objective.evaluate(points[trying] + steps[trying], trying)
            new_values[trying], new_gradients[trying] = found
            is_lower = new_values <= values * (1 + _ROUNDING) + 1e-4 * slopes
            trying = trying[~is_lower[trying]]
            if not len(trying):
                break
            steps[trying] /= 2
            slopes[trying] /= 2
        else:
            break
        active &= history.add(steps, new_gradients - gradients)
        points, values, gradients = points + steps, new_values, new_gradients
    message = "The logistic probe did not converge. {advice}."
    warn(_NotConverged(message, advice="Try smaller Cs", option="Cs"))
    return points


class _History:
    """The last steps s and the changes y of the gradient, in a ring buffer.

    L-BFGS's two loops are triangular solves in the products s_i · y_j with i no newer than j
    (Byrd, Nocedal and Schnabel 1994). So the long vectors are read by five matrix products a step.
    """

    def __init__(self, points: np.ndarray) -> None:
        shape = len(points), _MEMORY, points.shape[1]
        self._steps, self._changes = np.empty(shape, points.dtype), np.empty(shape, points.dtype)
        self._products = np.zeros((len(points), _MEMORY, _MEMORY))
        self._n_added = 0

    def add(self, steps: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Return where the curvature condition sᵀy > 0 holds. The others have converged."""
        slot = self._n_added % _MEMORY
        self._n_added += 1
        self._steps[:, slot], self._changes[:, slot] = steps, changes
        kept = slice(self._n_added)
        self._products[:, slot] = 0
        self._products[:, kept, slot] = _dots(self._steps[:, kept], changes)[..., 0]
        is_curved = self._products[:, slot, slot] > 0
        self._products[~is_curved, slot, slot] = 1
        return is_curved

    def apply_inverse_hessian(self, objective: LogLoss, gradients: np.ndarray) -> np.ndarray:
        if not self._n_added:
            return objective.precondition(gradients)
        kept, newest = slice(self._n_added), (self._n_added - 1) % _MEMORY
        steps, changes = self._steps[:, kept], self._changes[:, kept]
        products = self._products[:, kept, kept]
        curvatures = np.diagonal(products, axis1=1, axis2=2)
        coefficients = np.linalg.solve(products, _dots(steps, gradients))
        result = objective.precondition(gradients - _combine(coefficients, changes))
        # Rescale the estimate to the curvature along the last step.
        excess = objective.preconditioned_square(changes[:, newest]) / curvatures[:, newest]
        result /= np.where(excess > 0, excess, 1).astype(result.dtype)[:, None]
        rest = curvatures[..., None] * coefficients - _dots(changes, result)
        result += _combine(np.linalg.solve(products.transpose(0, 2, 1), rest), steps)
        return result


def _dots(stacks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return stacks @ vectors[..., None]


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _dots(left[:, None], right).ravel().astype(np.float64)


def _combine(coefficients: np.ndarray, stacks: np.ndarray) -> np.ndarray:
    return (coefficients.astype(stacks.dtype).transpose(0, 2, 1) @ stacks)[:, 0]
