"""What makes a neural estimator a classifier or a regressor: its targets and its predictions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, column_or_1d

from skbert.neural._base import NeuralEstimator
from skbert.neural._offsets import fit_offsets
from skbert.utils.label_lists import as_answers
from skbert.utils.target import CLASSES, MULTILABEL, Target, accuracy_of

if TYPE_CHECKING:
    from skbert.training import Rows


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralClassifier(ClassifierMixin, NeuralEstimator):
    class_weight: Any = None

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the logits: (n, n_classes), or (n,) for the second of two classes."""
        logits = self._outputs(X)
        is_binary = self._kind == CLASSES and len(self.classes_) == 2
        return logits[:, 1] - logits[:, 0] if is_binary else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of ``classes_``; with several labels, of each label.

        The probabilities follow the true rates of the classes, also with ``class_weight``. The
        weights move ``predict``, which can then differ from the most probable class.
        """
        return self.predict_with_proba(X)[1]

    def predict(self, X: Any) -> np.ndarray:
        """Return a label for each row, or several as ``y`` had them: in lists or a 0/1 matrix."""
        return self.predict_with_proba(X)[0]

    def predict_with_proba(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return what ``predict`` and ``predict_proba`` do, from one run of the net."""
        logits = self._outputs(X).astype(np.float64)
        offsets = getattr(self, "proba_offsets_", None)  # older models have none
        shifted = logits if offsets is None else logits + offsets
        if self._kind == CLASSES:
            return self.classes_[logits.argmax(axis=1)], special.softmax(shifted, axis=1)
        return as_answers(self, (logits > 0).astype(self._flag_type)), special.expit(shifted)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. With several labels, a row is right if all of them are."""
        if self._is_multilabel:
            return accuracy_of(self, X, y, sample_weight)
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)

    @property
    def _is_multilabel(self) -> bool:
        return getattr(self, "_kind", None) == MULTILABEL

    def _read_targets(self, y: Any, sample_weight: Any, n_rows: int) -> tuple[Any, ...]:
        target = Target.read(y, n_rows, "classification", sample_weight)
        if not target.is_multilabel and np.ndim(np.asarray(y)) == 2:
            column_or_1d(y, warn=True)
        self._kind, self.classes_ = target.kind, target.names
        weights = target.class_weighted(self.class_weight)
        if not target.is_multilabel:
            return len(self.classes_), target.codes, weights, target.codes
        self._flag_type = target.y.dtype.name
        return len(self.classes_), target.y.astype(np.float32), weights, None

    def _fit_proba_offsets(self, rows: "Rows", sample_weight: np.ndarray) -> None:
        self.proba_offsets_ = None
        if self.class_weight is not None:
            self.proba_offsets_ = fit_offsets(self._run(rows.X), rows.y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class NeuralRegressor(RegressorMixin, NeuralEstimator):
    def predict(self, X: Any) -> np.ndarray:
        """Return a number for each row, or a row of numbers if ``y`` had several columns."""
        numbers = self._outputs(X) * self._target_scale + self._target_mean
        return numbers[:, 0] if numbers.shape[1] == 1 else numbers

    def _read_targets(self, y: Any, sample_weight: Any, n_rows: int) -> tuple[Any, ...]:
        target = Target.read(y, n_rows, "regression", sample_weight)
        self._kind, y = target.kind, target.columns()
        self._target_mean, self._target_scale = mean_and_scale(y, target.weights)
        return y.shape[1], (y - self._target_mean) / self._target_scale, target.weights, None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def mean_and_scale(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers are learned in standard units: a small learning rate could never reach prices."""
    mean = np.average(y, axis=0, weights=weights)
    scale = np.sqrt(np.average((y - mean) ** 2, axis=0, weights=weights))
    return mean, np.where(scale > 0, scale, 1)
