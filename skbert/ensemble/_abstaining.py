"""The rule by which a search's winner says that an answer should go to a person."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, get_tags

from skbert.ensemble._base import MetaEstimator
from skbert.ensemble._distance import (
    Geometry,
    distances_of,
    fit_geometry,
    groups_of,
    rows_to_measure,
)
from skbert.ensemble._label_names import clone_for_matrix
from skbert.ensemble._scores import fit_with_weights
from skbert.utils.confidence import surprise_of
from skbert.utils.export_steps import Rule, Wrapper
from skbert.utils.label_lists import label_names_of
from skbert.utils.private_api import take
from skbert.utils.readings import Reading, listening, readings_of
from skbert.utils.target import REGRESSION, Target

UNCERTAIN, OFF_TOPIC = "uncertain", "off_topic"
_KEYS = {"weights", "confidence_weight", "offset"}


class Judged(NamedTuple):
    """``proba`` is None for a regressor, and ``off_topic_score`` for a model with no detector."""

    predicted: np.ndarray
    proba: np.ndarray | None
    off_topic_score: np.ndarray | None
    abstain_reason: np.ndarray


class Abstaining(MetaEstimator):
    """A subclass has the parameter ``off_topic``, and supplies ``_answer``."""

    estimator: Any
    off_topic: Any
    _geometries: list[Geometry | None]  # for each of the estimator's readings of a text

    def off_topic_score(self, X: Any) -> np.ndarray:
        """Return each row's distance from the training texts. 0 is typical; over 1, off topic."""
        if (scores := self.judge(X).off_topic_score) is None:
            raise ValueError(
                "This model has no off-topic detector. ModelSearchCV and skbert.refit give it one, "
                "if there are enough rows."
            )
        return scores

    def abstain_reason(self, X: Any) -> np.ndarray:
        """Return for each row "off_topic", "uncertain", or "" if its prediction can be used."""
        return self.judge(X).abstain_reason

    def judge(self, X: Any) -> Judged:
        """Return ``predicted``, ``proba``, ``off_topic_score`` and ``abstain_reason``, by name.

        They come from one run of the model. Those that this model does not have are None.
        """
        with listening() as readings:
            predicted, proba, confidence = self._answer(X)
        reasons, scores = np.full(len(predicted), "", dtype="U9"), None
        if (least := getattr(self, "min_confidence", None)) is not None:
            reasons[confidence < least] = UNCERTAIN
        if self.off_topic is not None:
            scores = np.asarray(self.off_topic["weights"]) @ self._distances(readings)
            scores += self.off_topic["offset"]
            if self.off_topic["confidence_weight"]:
                scores += self.off_topic["confidence_weight"] * surprise_of(confidence)
            reasons[scores > 1] = OFF_TOPIC
        return Judged(predicted, proba, scores, reasons)

    def measure(self, readings: list[Reading], target: Target) -> None:
        """Describe the training rows, from the readings of those in ``rows_to_measure``."""
        self._geometries = [
            fit_geometry(each.vectors, groups_of(target)) if each.distances is None else None
            for each in readings
        ]

    def _answer(self, X: Any) -> tuple[np.ndarray, Any, Any]:
        """Return the predictions, the probabilities and the confidence."""
        raise NotImplementedError

    def _distances(self, readings: list[Reading]) -> list[np.ndarray]:
        return [
            reading.distances if geometry is None else distances_of(reading.vectors, geometry)
            for reading, geometry in zip(readings, self._geometries, strict=True)
        ]

    def _fit_estimator(
        self, X: Any, y: Any, sample_weight: Any, unlabelled: Any, task: str
    ) -> Self:
        rule = self.off_topic
        if not (rule is None or (isinstance(rule, Mapping) and set(rule) == _KEYS)):
            raise ValueError(f"off_topic must be None, or what a search found; got {rule!r:.80}.")
        self.estimator_: Any = fit_with_weights(
            clone_for_matrix(self.estimator, label_names_of(self)), X, y, sample_weight, unlabelled
        )
        if rule is not None:
            target = Target.read(y, len(y), task, sample_weight)
            rows = rows_to_measure(target)
            readings = readings_of(self.estimator_, take(X, rows))
            if len(readings) != len(rule["weights"]):
                raise ValueError("off_topic was found for another estimator. Set it to None.")
            self.measure(readings, target.take(rows))
        return self

    def __skbert_rule__(self) -> Rule | None:
        least = getattr(self, "min_confidence", None)
        if self.off_topic is None:
            return None if least is None else Rule(least)
        return Rule(least, self._geometries, **self.off_topic)


@dataclass(eq=False, repr=False)
class AbstainingRegressor(RegressorMixin, Abstaining):
    """A regressor of texts that also tells which texts are unlike those that it was trained on.

    :class:`ModelSearchCV` puts it around its winner.

    Parameters
    ----------
    estimator : regressor
    off_topic : dict or None, default=None
        As in :class:`CalibratedClassifier`.

    Attributes
    ----------
    estimator_ : the fitted regressor

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skbert import AbstainingRegressor
    >>> model = AbstainingRegressor(LinearRegression()).fit([[0], [1]], [1, 3])
    >>> model.predict([[2]]).round(2).tolist(), model.abstain_reason([[2]]).tolist()
    ([5.0], [''])
    """

    __module__ = "skbert"

    estimator: Any
    _: KW_ONLY
    off_topic: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Any = None) -> Self:
        """Fit a clone of ``estimator``. In a Pipeline, the weights go to the last step.

        ``unlabelled`` goes to a distilled model inside it, if there is one.
        """
        return self._fit_estimator(X, y, sample_weight, unlabelled, REGRESSION)

    def predict(self, X: Any) -> np.ndarray:
        """Return the prediction of ``estimator_``, also for a text that is off topic."""
        return self._fitted_inner().predict(X)

    def _answer(self, X: Any) -> tuple[np.ndarray, None, None]:
        return self.predict(X), None, None

    def __skbert_export__(self) -> Wrapper:
        return Wrapper(self.estimator_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags = get_tags(self.estimator).target_tags
        return tags
