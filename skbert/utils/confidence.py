"""How far a classifier's confidence can be trusted, from held-out predictions."""

from typing import Any, NamedTuple

import numpy as np

N_BINS = 15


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
    levels, coverage, reached = coverage_curve(confidence, is_right, weights)
    enough = np.flatnonzero(reached >= accuracy - 1e-12)
    if not len(enough):
        return Threshold(np.inf, 0.0)
    return Threshold(float(levels[enough[-1]]), float(coverage[enough[-1]]))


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
