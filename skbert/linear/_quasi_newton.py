"""Preconditioned L-BFGS for a stack of independent convex problems that are evaluated together."""

import warnings
from collections import deque
from typing import Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skbert.exceptions import SkbertWarning

_MEMORY = 8
_MAX_STEPS = 2000
_MAX_HALVINGS = 20
# A problem is solved when the next step promises less than this share of its value.
_TOLERANCE = 1e-7
_ROUNDING = 1e-7


class _NotConverged(SkbertWarning, ConvergenceWarning):
    pass


class Objective(Protocol):
    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each problem's value, which is positive, and its gradient."""

    def precondition(self, gradients: np.ndarray) -> np.ndarray:
        """Apply an estimate of the inverse Hessians at the points last evaluated."""


def minimize_together(objective: Objective, points: np.ndarray) -> np.ndarray:
    """Each problem has its own history, step length and end. ``points`` has three axes."""
    values, gradients = objective.evaluate(points)
    history: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    active = np.ones(len(points), dtype=bool)
    for _ in range(_MAX_STEPS):
        directions = -_apply_inverse_hessian(objective, history, gradients)
        slopes = _dot(gradients, directions).ravel()
        active &= -slopes > _TOLERANCE * values + 1e-12
        if not active.any():
            return points
        lengths = active.astype(float)
        for _ in range(_MAX_HALVINGS):
            steps = lengths[:, None, None] * directions
            new_values, new_gradients = objective.evaluate(points + steps)
            too_far = ~(new_values <= values * (1 + _ROUNDING) + 1e-4 * lengths * slopes)
            if not too_far.any():
                break
            lengths[too_far] /= 2
        else:
            break
        changes = new_gradients - gradients
        bends = _dot(steps, changes)
        # No bend along a step means that only rounding is left in the gradient.
        active &= bends.ravel() > 0
        history.append((steps, changes, (bends > 0) / np.where(bends > 0, bends, 1)))
        points, values, gradients = points + steps, new_values, new_gradients
    message = "The logistic probe did not converge. {advice}."
    warnings.warn(_NotConverged(message, advice="Try smaller Cs", option="Cs"), stacklevel=2)
    return points


def _apply_inverse_hessian(
    objective: Objective,
    history: deque[tuple[np.ndarray, np.ndarray, np.ndarray]],
    gradients: np.ndarray,
) -> np.ndarray:
    result, shares = gradients.copy(), []
    for step, change, inverse_bend in reversed(history):
        shares.append(inverse_bend * _dot(step, result))
        result -= shares[-1] * change
    result = objective.precondition(result)
    if history:  # rescale the estimate to the curvature that the last step met
        _, change, inverse_bend = history[-1]
        excess = inverse_bend * _dot(change, objective.precondition(change))
        result /= np.where(excess > 0, excess, 1)
    for step, change, inverse_bend in history:
        result += (shares.pop() - inverse_bend * _dot(change, result)) * step
    return result


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("fkd,fkd->f", left, right)[:, None, None]
