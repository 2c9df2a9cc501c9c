"""What makes a neural estimator a classifier or a regressor: its targets and its predictions."""

from typing import Any

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.class_weight import compute_class_weight

from skbert._targets import read_sample_weight, read_target
from skbert.neural._base import NeuralEstimator, Targets


class NeuralClassifier(ClassifierMixin, NeuralEstimator):
    class_weight: Any

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the logits: (n, n_classes), or (n,) for the second of two classes."""
        logits = self._outputs(X)
        is_binary = self._kind == "class" and len(self.classes_) == 2
        return logits[:, 1] - logits[:, 0] if is_binary else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of ``classes_``; with several labels, of each label."""
        logits = self._outputs(X).astype(np.float64)
        return special.softmax(logits, axis=1) if self._kind == "class" else special.expit(logits)

    def predict(self, X: Any) -> np.ndarray:
        """Return a label for each row, or a 0/1 matrix if ``y`` was one."""
        logits = self._outputs(X)
        if self._kind == "class":
            return self.classes_[logits.argmax(axis=1)]
        return (logits > 0).astype(self._flag_type)

    def _read_targets(self, y: Any, sample_weight: Any, n_rows: int) -> Targets:
        given, y = y, read_target(y, n_rows, "classification")
        weights = read_sample_weight(sample_weight, n_rows)
        if np.asarray(given).shape[1:] == (1,):
            column_or_1d(given, warn=True)
        if y.ndim == 1:
            self.classes_, codes = np.unique(y, return_inverse=True)
            weights = weigh_classes(self.class_weight, y, weights)
            return Targets("class", len(self.classes_), codes, weights, strata=codes)
        if isinstance(self.class_weight, dict):
            raise ValueError("With several labels a row, class_weight can only be 'balanced'.")
        self.classes_, self._flag_type = np.arange(y.shape[1]), y.dtype.name
        weights = np.column_stack([weigh_classes(self.class_weight, one, weights) for one in y.T])
        return Targets("labels", y.shape[1], y.astype(np.float32), weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class NeuralRegressor(RegressorMixin, NeuralEstimator):
    def predict(self, X: Any) -> np.ndarray:
        """Return a number for each row, or a row of numbers if ``y`` had several columns."""
        numbers = self._outputs(X) * self._target_scale + self._target_mean
        return numbers[:, 0] if numbers.shape[1] == 1 else numbers

    def _read_targets(self, y: Any, sample_weight: Any, n_rows: int) -> Targets:
        y = read_target(y, n_rows, "regression").reshape(n_rows, -1)
        weights = read_sample_weight(sample_weight, n_rows)
        self._target_mean, self._target_scale = mean_and_scale(y, weights)
        return Targets("numbers", y.shape[1], (y - self._target_mean) / self._target_scale, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def mean_and_scale(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers are learned in standard units: a small learning rate could never reach prices."""
    mean = np.average(y, axis=0, weights=weights)
    scale = np.sqrt(np.average((y - mean) ** 2, axis=0, weights=weights))
    return mean, np.where(scale > 0, scale, 1)


def weigh_classes(class_weight: Any, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the rows' weights times their classes'. "balanced" evens out the classes' totals."""
    if class_weight is None:
        return weights
    classes, codes = np.unique(y, return_inverse=True)
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights)
        return weights * (totals[totals > 0].mean() / np.where(totals > 0, totals, 1))[codes]
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    if not all(0 <= weight < np.inf for weight in class_weight.values()):
        raise ValueError(f"class_weight must hold finite numbers, 0 or more; got {class_weight!r}.")
    weights = weights * compute_class_weight(class_weight, classes=classes, y=y)[codes]
    if not weights.any():
        raise ValueError("class_weight leaves every row with weight zero; raise one above zero.")
    return weights
