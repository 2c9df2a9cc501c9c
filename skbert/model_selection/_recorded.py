"""Models that only look up recorded outputs, so that any scorer can score those outputs."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from skbert.utils.target import Target


def recorded_model(outputs: dict[str, np.ndarray], target: Target, classes: Any = None) -> Any:
    """Return a model whose input is row numbers. It has a method for each key of ``outputs``.

    ``classes`` names the outputs' columns, where those are not the target's classes.
    """
    if target.is_regression:
        return _RecordedRegressor(outputs)
    model = _RecordedClassifier(outputs)
    model.classes_ = target.classes if classes is None else classes
    if target.is_multilabel:
        model.classes_ = np.tile([0, 1], (len(target.classes), 1))
    return model


class _Recorded(BaseEstimator):
    def __init__(self, outputs: dict[str, np.ndarray]) -> None:
        self.outputs = outputs

    def __getattr__(self, method: str) -> Any:
        if method not in self.__dict__.get("outputs", ()):
            raise AttributeError(method)

        def look_up(rows: np.ndarray) -> np.ndarray:
            return self.outputs[method][rows]

        look_up.__name__ = method  # scikit-learn tells the methods apart by name
        return look_up


class _RecordedClassifier(ClassifierMixin, _Recorded):
    classes_: Any


class _RecordedRegressor(RegressorMixin, _Recorded):
    pass
