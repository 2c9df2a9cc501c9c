from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from skbert.ensemble._base import MetaEstimator
from skbert.ensemble._label_names import clone_for_matrix
from skbert.ensemble._scores import fit_with_weights, proba_of
from skbert.utils.export_steps import Wrapper
from skbert.utils.label_lists import as_answers
from skbert.utils.target import MULTILABEL, Target, accuracy_of


def _estimator_has(method: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, method))


@dataclass(eq=False, repr=False)
class NamedLabelsClassifier(ClassifierMixin, MetaEstimator):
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
        self.estimator_: Any = fit_with_weights(
            clone_for_matrix(self.estimator, target.label_names), X, target.y, sample_weight
        )
        self.classes_ = target.names
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return a list of names for each row."""
        flags = self._fitted_inner().predict(X)
        return as_answers(self, flags.toarray() if hasattr(flags, "toarray") else flags)

    @_estimator_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of ``classes_``."""
        return proba_of(self._fitted_inner(), X)

    @_estimator_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the score of each of ``classes_``."""
        return self._fitted_inner().decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose labels are all right."""
        return accuracy_of(self, X, y, sample_weight)

    def __skbert_export__(self) -> Wrapper:
        return Wrapper(self.estimator_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def taking_labels_of(target: Target, estimator: Any) -> Any:
    """Return an unfitted estimator that takes ``y`` in the form that the user gave."""
    if target.label_names is None or type(estimator).__module__ == "skbert":
        return estimator
    if not isinstance(estimator, Pipeline) or estimator.steps[-1][0] != "probe":
        return NamedLabelsClassifier(estimator)
    return Pipeline([*estimator.steps[:-1], ("probe", taking_labels_of(target, estimator[-1]))])
