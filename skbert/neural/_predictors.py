"""What makes a neural estimator a classifier or a regressor: its targets and its predictions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, column_or_1d

from skbert.ensemble import FromScores
from skbert.neural._base import NeuralEstimator, arrays_of
from skbert.neural._offsets import fit_offsets
from skbert.utils.export_steps import Head
from skbert.utils.target import Target, Task

if TYPE_CHECKING:
    from skbert.training import Rows


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralClassifier(FromScores, NeuralEstimator):
    class_weight: Any = None

    def _margins_and_logits(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        outputs, offsets = self._outputs(X), self.proba_offsets_
        return outputs, outputs.astype(np.float64) + (0 if offsets is None else offsets)

    @property
    def _is_multilabel(self) -> bool:  # type: ignore[override]
        return hasattr(self, "_kind") and Task(self._kind).is_multilabel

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

    def _describe_head(self) -> Head:
        return _head_of(self, proba_offsets=self.proba_offsets_)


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

    def _describe_head(self) -> Head:
        return _head_of(self, target_mean=self._target_mean, target_scale=self._target_scale)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _head_of(estimator: NeuralEstimator, **more: Any) -> Head:
    arrays = arrays_of(estimator.net_.module_.head)
    center, scale = arrays.get("center"), arrays.get("scale")
    return Head(estimator._task, arrays["weight"], arrays["bias"], center, scale, **more)


def mean_and_scale(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Targets are standardised, because a small learning rate cannot reach large values."""
    mean = np.average(y, axis=0, weights=weights)
    scale = np.sqrt(np.average((y - mean) ** 2, axis=0, weights=weights))
    return mean, np.where(scale > 0, scale, 1)
