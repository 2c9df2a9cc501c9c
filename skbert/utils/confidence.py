"""How far a classifier's confidence can be trusted, from held-out predictions."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

N_BINS = 15
# A report suggests a threshold for this accuracy, if it leaves at least this share of the rows.
SUGGESTED_ACCURACY, MIN_COVERAGE = 0.95, 0.05
# One test would need 1.28 to hold nine times in ten. The lowest of many thresholds needs more.
_STANDARD_ERRORS = 1.5


class Threshold(NamedTuple):
    """The least confidence to accept, and the share of rows that reach it."""

    confidence: float
    coverage: float


def confidence_of(proba: np.ndarray, answers: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each row's probability of an answer; with several labels, of exactly that set."""
    if answers.ndim == 2:
        return np.where(answers == 1, proba, 1 - proba).prod(axis=1)
    places = {label: place for place, label in enumerate(classes.tolist())}
    columns = np.array([places.get(label, -1) for label in answers.tolist()])
    return np.where(columns < 0, 0.0, proba[np.arange(len(proba)), columns])


def coverage_curve(
    confidence: np.ndarray, is_right: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each confidence, falling, the share of rows that reach it, and their accuracy."""
    order = np.argsort(-confidence, kind="stable")
    order = order[weights[order] > 0]
    ends = np.flatnonzero(np.diff(confidence[order], append=-np.inf))
    kept, right = (np.cumsum(values[order])[ends] for values in (weights, weights * is_right))
    return confidence[order][ends], kept / kept[-1], right / kept


def threshold_for(
    accuracy: float, confidence: np.ndarray, is_right: np.ndarray, weights: np.ndarray
) -> Threshold:
    """Return the least confidence whose accuracy, less a margin for its few rows, is enough.

    The margin is that of Wilson's interval. Unequal weights count as fewer rows.
    """
    levels, coverage, reached = coverage_curve(confidence, is_right, weights)
    squares = coverage_curve(confidence, is_right, weights**2)[1] * (weights**2).sum()
    n_rows = (coverage * weights.sum()) ** 2 / squares
    margins = _STANDARD_ERRORS * np.sqrt(accuracy * (1 - accuracy) / n_rows)
    # No number of rows can show that a model is never wrong.
    enough = np.flatnonzero((reached - margins >= accuracy) & (accuracy < 1))
    if not len(enough):
        return Threshold(np.inf, 0.0)
    return Threshold(float(levels[enough[-1]]), float(coverage[enough[-1]]))


def answered_rows(held: dict[str, Any], min_confidence: float | None) -> np.ndarray | None:
    """Return which held-out rows reach a model's least confidence, or else the one to suggest."""
    if min_confidence is None:
        columns = (np.asarray(held[name]) for name in ("confidence", "is_right", "weights"))
        min_confidence, coverage = threshold_for(SUGGESTED_ACCURACY, *columns)
        if not MIN_COVERAGE <= coverage < 1:
            return None
    return np.asarray(held["confidence"]) >= min_confidence


def surprise_of(confidence: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(confidence, 1e-7))


def label_support(proba: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the probability of each row's label, divided by its mean among the rows that have it.

    A label that the model hardly ever expects says little about any one row, so its ratios are
    drawn towards 1. ``y`` is the classes' codes, or a 0/1 matrix, in which the worst label counts.
    """
    if y.ndim == 1:
        own = proba[np.arange(len(y)), y] + 1e-12
        means = np.bincount(y, own)[y] / np.bincount(y)[y]
        return (own / means) ** np.minimum(2 * means / own.mean(), 1)
    flags = y.astype(int).T
    supports = (
        label_support(np.column_stack([1 - p, p]), f) for p, f in zip(proba.T, flags, strict=True)
    )
    return reduce(np.minimum, supports)


def reliability(
    confidence: np.ndarray, is_right: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean confidence, the accuracy and the share of rows of each bin that has any."""
    bins = np.clip(np.ceil(confidence * N_BINS).astype(int) - 1, 0, N_BINS - 1)
    sizes, stated, right = (np.bincount(bins, weights * v) for v in (1, confidence, is_right))
    filled = sizes > 0
    return (
        stated[filled] / sizes[filled],
        right[filled] / sizes[filled],
        sizes[filled] / sizes.sum(),
    )


def judge_confidence(proba: Any, predicted: Any, y: Any, classes: Any) -> dict[str, np.ndarray]:
    """Return each row's probability of the prediction and of the label, and whether they agree."""
    return {
        "confidence": confidence_of(proba, predicted, classes),
        "of_label": confidence_of(proba, y, classes),
        "is_right": (predicted == y).reshape(len(y), -1).all(axis=1),
    }


def calibration_error(confidence: np.ndarray, is_right: np.ndarray, weights: np.ndarray) -> float:
    stated, right, shares = reliability(confidence, is_right, weights)
    return float(shares @ np.abs(stated - right))
