from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, validate_data

from skbert.utils.export_steps import LinearModel
from skbert.utils.target import Target, Task


class ClassMeansClassifier(ClassifierMixin, BaseEstimator):
    """Score each class by a row's product with the direction of the class's mean.

    It fits in one pass, however many classes there are. :class:`ModelSearchCV` uses it on n-grams
    where there is no time for an SVM. With several labels a row, a label is predicted where the row
    is nearer to its mean than to that of the rows without it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features)
    classes_ : ndarray

    Examples
    --------
    >>> from skbert import ClassMeansClassifier
    >>> model = ClassMeansClassifier().fit([[1, 0], [3, 1], [0, 1]], ["a", "a", "b"])
    >>> model.predict([[1, 3]]).tolist()
    ['b']
    """

    __module__ = "skbert"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find each class's weighted mean. ``X`` may be sparse, and ``y`` a 0/1 matrix."""
        X = validate_data(self, X, accept_sparse="csr")
        if getattr(y, "shape", ())[1:] == (1,):
            y = column_or_1d(y, warn=True)
        target = Target.read(y, X.shape[0], "classification", sample_weight)
        members = sparse.csr_array(target.columns().T) * target.weights
        sums = safe_sparse_dot(members, X, dense_output=True)
        # In this order, a product with sparse rows does not copy it.
        self.coef_, self.classes_ = np.asfortranarray(normalize(sums)), target.classes
        self._is_multilabel = target.is_multilabel
        if target.is_multilabel:
            self.coef_ -= normalize(target.weights @ X - sums)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return a column for each class or label, or one value for the second of two classes."""
        scores = self._scores(X)
        is_binary = scores.shape[1] == 2 and not self._is_multilabel
        return scores[:, 1] - scores[:, 0] if is_binary else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the highest score, or a 0/1 matrix of several labels."""
        scores = self._scores(X)
        return (scores > 0).astype(int) if self._is_multilabel else self.classes_[scores.argmax(1)]

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", reset=False) @ self.coef_.T

    def __skbert_export__(self) -> LinearModel:
        is_binary = len(self.coef_) == 2 and not self._is_multilabel
        coef = np.diff(self.coef_, axis=0) if is_binary else self.coef_
        return LinearModel(Task.of_classifier(self._is_multilabel), coef, 0.0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        return tags
