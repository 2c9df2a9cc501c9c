from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from skbert.ensemble._abstaining import Abstaining
from skbert.ensemble._scores import FromScores
from skbert.utils.confidence import confidence_of
from skbert.utils.export_steps import Calibration


@dataclass(eq=False, repr=False)
class CalibratedClassifier(FromScores, Abstaining):
    """A classifier whose scores are divided by a temperature before they become probabilities.

    The searches find the temperature on out-of-fold scores, and hand it over as a parameter. So
    ``fit`` trains the model once. To find one for other data, use scikit-learn's
    ``CalibratedClassifierCV(method="temperature")``.

    It also carries the rule for ``abstain_reason``. ``predict`` always answers.

    Parameters
    ----------
    estimator : classifier
        Its ``decision_function`` gives the scores, or else the logarithm of its probabilities.
    temperature : float, default=1.0
        Below 1 it makes the model more confident. It never changes which class comes first.
    offsets : list of float or None, default=None
        Added to each class's or label's score after the division. They correct a model that was
        trained with class weights.
    thresholds : list of float or None, default=None
        The predicted class is the one whose probability is the largest multiple of its threshold;
        None takes the likeliest. With several labels a row, each is predicted above its threshold;
        None is 0.5.
    min_confidence : float or None, default=None
        An answer with a lower probability is "uncertain". With several labels a row, that is the
        probability of exactly the predicted set.
    target_accuracy : float or None, default=None
        What ``min_confidence`` was chosen for. :func:`refit` aims at it again.
    off_topic : dict or None, default=None
        How the distances from the training texts, and the confidence, add up to
        ``off_topic_score``. :class:`ModelSearchCV` finds it on held-out rows.

    Attributes
    ----------
    estimator_ : the fitted classifier
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.svm import LinearSVC
    >>> from skbert import CalibratedClassifier
    >>> model = CalibratedClassifier(LinearSVC(), temperature=0.25).fit([[-1], [1]], ["no", "yes"])
    >>> model.predict_proba([[1]]).round(2)
    array([[0.04, 0.96]])
    """

    __module__ = "skbert"

    estimator: Any
    _: KW_ONLY
    temperature: float = 1.0
    offsets: Any = None
    thresholds: Any = None
    min_confidence: float | None = None
    target_accuracy: float | None = None
    off_topic: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Any = None) -> Self:
        """Fit a clone of ``estimator``. In a Pipeline, the weights go to the last step.

        ``unlabelled`` goes to a distilled model inside it, if there is one.
        """
        if not (isinstance(self.temperature, Real) and 0 < float(self.temperature) < np.inf):
            raise ValueError(f"temperature must be a number above 0; got {self.temperature!r}.")
        y = self._read_target(X, y)
        for name, low, high in (("offsets", -np.inf, np.inf), ("thresholds", 0, 1)):
            values = getattr(self, name)
            if values is not None and not (
                np.shape(values) == self.classes_.shape
                and all(low < value < high for value in values)
            ):
                raise ValueError(
                    f"{name} needs a number between {low} and {high} for each of the "
                    f"{len(self.classes_)} classes or labels; got {values!r:.80}."
                )
        if not (isinstance(self.min_confidence, Real | None) and (self.min_confidence or 0) >= 0):
            raise ValueError(
                f"min_confidence must be None, or 0 or more; got {self.min_confidence!r}."
            )
        return self._fit_estimator(X, y, sample_weight, unlabelled, "classification")

    def _answer(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        margins, logits = self._margins_and_logits(X)
        proba = self._task.proba(logits)
        if self._is_multilabel:
            confidence = confidence_of(proba, margins > 0, self.classes_)
        else:
            confidence = proba[np.arange(len(proba)), margins.argmax(axis=1)]
        return self._decide(margins), proba, confidence

    def _logits(self, X: Any) -> np.ndarray:
        logits = self._scores_of(self._fitted_inner(), X) / self.temperature
        return logits if self.offsets is None else logits + self.offsets

    def _cutoffs(self, X: Any) -> Any:
        return 0.0 if self.thresholds is None else self._task.logits(self.thresholds)

    def __skbert_export__(self) -> Calibration:
        settings = float(self.temperature), self.offsets, self.thresholds
        return Calibration([self.estimator_], self.classes_, *settings)
