from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skbert.ensemble._scores import chances_of_labels, fit_with_weights
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.label_lists import as_answers
from skbert.utils.target import MULTILABEL, Target, accuracy_of


def _estimator_has(method: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, method))


@dataclass(eq=False, repr=False)
class NamedLabelsClassifier(MetaEstimatorMixin, ClassifierMixin, VersionedEstimator):
    """Let a classifier of 0/1 matrices learn and predict lists of label names.

    skbert's own classifiers need none. The searches put it around scikit-learn's.

    Parameters
    ----------
    estimator : classifier

    Attributes
    ----------
    estimator_ : the fitted classifier
    classes_ : ndarray
        The names, in the order of the matrix's columns.

    Examples
    --------
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from skbert import NamedLabelsClassifier
    >>> model = NamedLabelsClassifier(RidgeClassifier())
    >>> model.fit([[-1], [1]], [["late"], ["late", "wet"]]).predict([[2]]).tolist()
    [['late', 'wet']]
    """

    __module__ = "skbert"
    _is_multilabel = True

    estimator: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a clone of ``estimator`` on the matrix of ``y``."""
        target = Target.read(y, X.shape[0] if hasattr(X, "shape") else len(X), MULTILABEL)
        self.estimator_: Any = fit_with_weights(clone(self.estimator), X, target.y, sample_weight)
        self.classes_ = target.names
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return a list of names for each row."""
        flags = self._fitted().predict(X)
        return as_answers(self, flags.toarray() if hasattr(flags, "toarray") else flags)

    @_estimator_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of ``classes_``."""
        return chances_of_labels(self._fitted(), X)

    @_estimator_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the score of each of ``classes_``."""
        return self._fitted().decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose labels are all right."""
        return accuracy_of(self, X, y, sample_weight)

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    def _fitted(self) -> Any:
        check_is_fitted(self, "estimator_")
        return self.estimator_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        tags.classifier_tags.multi_label = True
        return tags


def taking_labels_of(target: Target, estimator: Any) -> Any:
    """Return an unfitted estimator that takes ``y`` in the form that the user gave."""
    if target.label_names is None or type(estimator).__module__ == "skbert":
        return estimator
    if not isinstance(estimator, Pipeline) or estimator.steps[-1][0] != "probe":
        return NamedLabelsClassifier(estimator)
    return Pipeline([*estimator.steps[:-1], ("probe", taking_labels_of(target, estimator[-1]))])
