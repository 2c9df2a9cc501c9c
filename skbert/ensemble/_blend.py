from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skbert.ensemble._base import MetaEstimator, check_two_weights
from skbert.ensemble._label_names import clone_for_matrix
from skbert.ensemble._scores import FromScores, fit_with_weights
from skbert.utils.export_steps import Blend
from skbert.utils.label_lists import label_names_of


@dataclass(eq=False, repr=False)
class _Blend(MetaEstimator):
    _inner = "first"

    first: Any
    second: Any
    _: KW_ONLY
    weights: Any = (0.5, 0.5)

    def _fit(self, X: Any, y: Any, sample_weight: Any, unlabelled: Any) -> Self:
        check_two_weights(self.weights)
        self.first_, self.second_ = (
            fit_with_weights(
                clone_for_matrix(part, label_names_of(self)), X, y, sample_weight, unlabelled
            )
            for part in (self.first, self.second)
        )
        return self

    def _parts(self) -> list[tuple[float, Any]]:
        check_is_fitted(self, "second_")
        return list(zip(self.weights, (self.first_, self.second_), strict=True))

    def __skbert_export__(self) -> Blend:
        return Blend([self.first_, self.second_], getattr(self, "classes_", None), self.weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = all(
            get_tags(part).target_tags.multi_output for part in (self.first, self.second)
        )
        return tags


@dataclass(eq=False, repr=False)
class BlendClassifier(FromScores, _Blend):
    """A weighted sum of the scores of two classifiers that read the same input.

    Parameters
    ----------
    first, second : classifiers
        The ``decision_function`` gives the scores, or else the logarithm of the probabilities.
    weights : two floats, default=(0.5, 0.5)
        :class:`ModelSearchCV` finds them on out-of-fold scores.

    Attributes
    ----------
    first_, second_ : the fitted classifiers
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression, RidgeClassifier
    >>> from skbert import BlendClassifier
    >>> model = BlendClassifier(LogisticRegression(), RidgeClassifier(), weights=(1, 3))
    >>> model.fit([[-1], [1]], ["no", "yes"]).predict([[2]]).tolist()
    ['yes']
    """

    __module__ = "skbert"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Any = None) -> Self:
        """Fit a clone of each classifier. In a Pipeline, the weights go to the last step.

        ``unlabelled`` goes to a distilled model inside it, if there is one.
        """
        return self._fit(X, self._read_target(X, y), sample_weight, unlabelled)

    def _logits(self, X: Any) -> Any:
        return sum(weight * self._scores_of(part, X) for weight, part in self._parts())


@dataclass(eq=False, repr=False)
class BlendRegressor(RegressorMixin, _Blend):
    """A weighted sum of the predictions of two regressors that read the same input.

    Parameters
    ----------
    first, second : regressors
    weights : two floats, default=(0.5, 0.5)

    Attributes
    ----------
    first_, second_ : the fitted regressors

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import LinearRegression
    >>> from skbert import BlendRegressor
    >>> model = BlendRegressor(LinearRegression(), DummyRegressor()).fit([[0], [2]], [0, 2])
    >>> model.predict([[2]]).round(3).tolist()
    [1.5]
    """

    __module__ = "skbert"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Any = None) -> Self:
        """Fit a clone of each regressor. In a Pipeline, the weights go to the last step.

        ``unlabelled`` goes to a distilled model inside it, if there is one.
        """
        return self._fit(X, y, sample_weight, unlabelled)

    def predict(self, X: Any) -> Any:
        """Return the weighted sum."""
        return sum(weight * part.predict(X) for weight, part in self._parts())
