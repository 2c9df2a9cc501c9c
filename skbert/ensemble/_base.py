from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skbert.utils.estimator import VersionedEstimator


def check_two_weights(weights: Any) -> None:
    values = np.asarray(weights)
    if not (values.shape == (2,) and values.dtype.kind in "if" and np.isfinite(values).all()):
        raise ValueError(f"weights must be two numbers; got {weights!r}.")


class MetaEstimator(MetaEstimatorMixin, VersionedEstimator):
    """An estimator that takes the same input as the one in its parameter named ``_inner``."""

    _inner = "estimator"

    @property
    def n_features_in_(self) -> int:
        return self._fitted_inner().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._fitted_inner().feature_names_in_

    def _fitted_inner(self) -> Any:
        check_is_fitted(self, f"{self._inner}_")
        return getattr(self, f"{self._inner}_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(getattr(self, self._inner)).input_tags
        return tags
