"""Preconditioned L-BFGS for a stack of independent convex problems that are evaluated together."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skbert.exceptions import SkbertWarning
from skbert.linear._arrays import Array, beside, namespace, on_host, selector
from skbert.linear._log_loss import LogLoss
from skbert.utils.warnings import warn

_MEMORY = 16
_MAX_STEPS = 2000
_MAX_HALVINGS = 20
_ROUNDING = 1e-7


class _NotConverged(SkbertWarning, ConvergenceWarning):
    pass


def minimize_together(objective: LogLoss, points: Array) -> Array:
    """Each problem has its own history and step length. ``points`` has a row for each."""

    def scaled(rows: Array, factors: np.ndarray) -> Array:
        return rows if (factors == 1).all() else rows * beside(rows, factors[:, None], np.float32)

    xp, history = namespace(points), _History(points)
    values, gradients = objective.evaluate(points, np.arange(len(points)))
    active = np.ones(len(points), dtype=bool)
    for _ in range(_MAX_STEPS):
        steps = -history.apply_inverse_hessian(objective, gradients)
        slopes = _dot(gradients, steps)
        solved = active & (-slopes <= objective.tolerance * values + 1e-12)
        if solved.any():  # this last step is too short to need a line search
            points = points + _only(steps, solved)
        active &= ~solved
        if not active.any():
            return points
        steps = steps if active.all() else _only(steps, active)
        new_values, new_gradients = values.copy(), xp.asarray(gradients, copy=True)
        trying, lengths = np.flatnonzero(active), np.ones(len(points))
        for _ in range(_MAX_HALVINGS):
            moves, rows = scaled(steps, lengths), selector(points, trying, len(points))
            new_values[trying], new_gradients[rows] = objective.evaluate(
                (points + moves)[rows], trying
            )
            is_lower = new_values <= values * (1 + _ROUNDING) + 1e-4 * lengths * slopes
            trying = trying[~is_lower[trying]]
            if not len(trying):
                break
            lengths[trying] /= 2
        else:
            break
        active &= history.add(moves, new_gradients - gradients)
        points, values, gradients = points + moves, new_values, new_gradients
    message = "The logistic probe did not converge. {advice}."
    warn(_NotConverged(message, advice="Try smaller Cs", option="Cs"))
    return points


class _History:
    """The last steps s and the changes y of the gradient, in a ring buffer.

    L-BFGS's two loops are triangular solves in the products s_i · y_j with i no newer than j
    (Byrd, Nocedal and Schnabel 1994). So the long vectors are read by five matrix products a step.
    """

    def __init__(self, points: Array) -> None:
        shape = 2, len(points), _MEMORY, points.shape[1]
        both = namespace(points).empty(shape, dtype=points.dtype, device=points.device)
        self._steps, self._changes = both[0], both[1]
        self._products = np.zeros((len(points), _MEMORY, _MEMORY))
        self._n_added = 0

    def add(self, steps: Array, changes: Array) -> np.ndarray:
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

    def apply_inverse_hessian(self, objective: LogLoss, gradients: Array) -> Array:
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
        result /= beside(result, np.where(excess > 0, excess, 1)[:, None], np.float32)
        rest = curvatures[..., None] * coefficients - _dots(changes, result)
        result += _combine(np.linalg.solve(products.transpose(0, 2, 1), rest), steps)
        return result


def _only(rows: Array, flags: np.ndarray) -> Array:
    return namespace(rows).where(beside(rows, flags[:, None]), rows, 0.0)


def _dots(stacks: Array, vectors: Array) -> np.ndarray:
    return on_host(stacks @ vectors[..., None])


def _dot(left: Array, right: Array) -> np.ndarray:
    return _dots(left[:, None], right).ravel().astype(np.float64)


def _combine(coefficients: np.ndarray, stacks: Array) -> Array:
    return (beside(stacks, coefficients.transpose(0, 2, 1), np.float32) @ stacks)[:, 0]
