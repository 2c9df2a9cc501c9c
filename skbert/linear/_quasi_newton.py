"""Preconditioned L-BFGS for a stack of independent convex problems that are evaluated together."""

from typing import Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skbert.exceptions import SkbertWarning
from skbert.utils.warnings import warn

_MEMORY = 16
_MAX_STEPS = 2000
_MAX_HALVINGS = 20
_ROUNDING = 1e-7


class _NotConverged(SkbertWarning, ConvergenceWarning):
    pass


class Objective(Protocol):
    # A problem is solved when the next step promises less than this share of its value.
    tolerance: float

    def evaluate(self, points: np.ndarray, problems: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return these problems' values, which are positive, and their gradients."""

    def precondition(self, gradients: np.ndarray) -> np.ndarray:
        """Apply an estimate of each problem's inverse Hessian."""

    def preconditioned_square(self, gradients: np.ndarray) -> np.ndarray:
        """Return each gradient's product with ``precondition`` of it."""


def minimize_together(objective: Objective, points: np.ndarray) -> np.ndarray:
    """Each problem has its own history, step length and end. ``points`` has a row for each."""
    values, gradients = objective.evaluate(points, np.arange(len(points)))
    points, history = points.copy(), _History(points)
    active = np.ones(len(points), dtype=bool)
    for _ in range(_MAX_STEPS):
        steps = -history.apply_inverse_hessian(objective, gradients)
        slopes = _dot(gradients, steps)
        solved = active & (-slopes <= objective.tolerance * values + 1e-12)
        points[solved] += steps[solved]  # too short to need a check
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
    warn(_NotConverged(message, advice="Try smaller Cs", option="Cs"), stacklevel=2)
    return points


class _History:
    """The last steps s and the changes y of the gradient, in a ring.

    L-BFGS's two loops are triangular solves in the products s_i · y_j with i no newer than j
    (Byrd, Nocedal and Schnabel 1994). So the long vectors are read by five matrix products a step.
    """

    def __init__(self, points: np.ndarray) -> None:
        shape = len(points), _MEMORY, points.shape[1]
        self._steps, self._changes = np.empty(shape, points.dtype), np.empty(shape, points.dtype)
        self._products = np.zeros((len(points), _MEMORY, _MEMORY))
        self._n_added = 0

    def add(self, steps: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Return which problems bent along their step. In the others only rounding is left."""
        slot = self._n_added % _MEMORY
        self._n_added += 1
        self._steps[:, slot], self._changes[:, slot] = steps, changes
        kept = slice(self._n_added)
        self._products[:, slot] = 0
        self._products[:, kept, slot] = _dots(self._steps[:, kept], changes)[..., 0]
        bent = self._products[:, slot, slot] > 0
        self._products[~bent, slot, slot] = 1
        return bent

    def apply_inverse_hessian(self, objective: Objective, gradients: np.ndarray) -> np.ndarray:
        if not self._n_added:
            return objective.precondition(gradients)
        kept, newest = slice(self._n_added), (self._n_added - 1) % _MEMORY
        steps, changes = self._steps[:, kept], self._changes[:, kept]
        products = self._products[:, kept, kept]
        bends = np.diagonal(products, axis1=1, axis2=2)
        shares = np.linalg.solve(products, _dots(steps, gradients))
        result = objective.precondition(gradients - _combine(shares, changes))
        # Rescale the estimate to the curvature that the last step met.
        excess = objective.preconditioned_square(changes[:, newest]) / bends[:, newest]
        result /= np.where(excess > 0, excess, 1).astype(result.dtype)[:, None]
        rest = bends[..., None] * shares - _dots(changes, result)
        result += _combine(np.linalg.solve(products.transpose(0, 2, 1), rest), steps)
        return result


def _dots(stacks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return stacks @ vectors[..., None]


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _dots(left[:, None], right).ravel().astype(np.float64)


def _combine(shares: np.ndarray, stacks: np.ndarray) -> np.ndarray:
    return (shares.astype(stacks.dtype).transpose(0, 2, 1) @ stacks)[:, 0]
