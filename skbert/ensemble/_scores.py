"""Get any model's scores as a column a class, and predict from such scores."""

from typing import Any

import numpy as np
from scipy import special
from sklearn import config_context
from sklearn.base import ClassifierMixin
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC
from sklearn.utils import Tags

from skbert.utils.label_lists import as_answers
from skbert.utils.private_api import take
from skbert.utils.target import Target, accuracy_of

_MIN_CHANCE = 1e-7


def fit_with_weights(model: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    """Fit a model; in a Pipeline, the weights go to the last step."""
    if sample_weight is None:
        return model.fit(X, y)
    if isinstance(model, Pipeline):
        if len(model) > 1:
            head = model[:-1]
            X = head.fit_transform(X, y)
            model.steps[:-1] = head.steps
        fit_with_weights(model[-1], X, y, sample_weight)
        return model
    if isinstance(getattr(model, "estimator", model), LinearSVC):
        # liblinear drops rows of weight 0. If a class goes with them, the others' scores shift.
        kept = np.flatnonzero(sample_weight)
        X, y, sample_weight = (
            take(X, kept),
            np.asarray(y)[kept],
            np.asarray(sample_weight)[kept],
        )
    if isinstance(model, OneVsRestClassifier):  # it passes weights on only through routing
        with config_context(enable_metadata_routing=True):
            model.estimator.set_fit_request(sample_weight=True)
            return model.fit(X, y, sample_weight=sample_weight)
    return model.fit(X, y, sample_weight=sample_weight)


def scores_of(model: Any, X: Any, classes: np.ndarray, *, is_multilabel: bool) -> np.ndarray:
    """Return logits, or else margins, with a column for each of ``classes``, also for two."""
    scores = _own_scores(model, X, is_multilabel=is_multilabel)
    return scores if is_multilabel else for_all_classes(scores, model.classes_, classes)


def for_all_classes(scores: np.ndarray, known: Any, classes: np.ndarray) -> np.ndarray:
    """A class that the training rows lacked comes just behind the least likely of the others."""
    if len(known) == len(classes):
        return scores
    filled = np.repeat(scores.min(axis=-1, keepdims=True) - 1e-3, len(classes), axis=-1)
    filled[..., np.searchsorted(classes, known)] = scores
    return filled


def _own_scores(model: Any, X: Any, *, is_multilabel: bool) -> np.ndarray:
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X), dtype=np.float64)
        return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
    chances = np.clip(
        np.asarray(chances_of_labels(model, X), dtype=np.float64), _MIN_CHANCE, 1 - _MIN_CHANCE
    )
    return special.logit(chances) if is_multilabel else np.log(chances)


def chances_of_labels(model: Any, X: Any) -> np.ndarray:
    chances = model.predict_proba(X)
    if isinstance(chances, list):  # a table a label, with a column for each value that it had
        return np.column_stack([p @ (c == 1) for p, c in zip(chances, model.classes_, strict=True)])
    return chances


def as_cutoffs(thresholds: Any, *, is_multilabel: bool) -> np.ndarray:
    """Return thresholds for probabilities in the units of the logits."""
    return (special.logit if is_multilabel else np.log)(np.asarray(thresholds, dtype=np.float64))


class FromScores(ClassifierMixin):
    """A classifier that is given by its logits, and by the cutoffs that they are held against."""

    classes_: np.ndarray
    _is_multilabel: bool

    def _logits(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _cutoffs(self, X: Any) -> Any:
        return 0.0

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the logits: (n, n_classes), or (n,) for the second of two classes.

        They are shifted by any thresholds, so that the largest is the predicted class, and with
        several labels a label is predicted above 0.
        """
        margins = self._logits(X) - self._cutoffs(X)
        is_binary = len(self.classes_) == 2 and not self._is_multilabel
        return margins[:, 1] - margins[:, 0] if is_binary else margins

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of ``classes_``; with several labels, of each label."""
        return self.predict_with_proba(X)[1]

    def predict(self, X: Any) -> np.ndarray:
        """Return a label for each row, or several as ``y`` had them: in lists or a 0/1 matrix."""
        return self.predict_with_proba(X)[0]

    def predict_with_proba(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return what ``predict`` and ``predict_proba`` do, from one run of the model."""
        logits = self._logits(X)
        proba = special.expit(logits) if self._is_multilabel else special.softmax(logits, axis=1)
        return self._decide(logits - self._cutoffs(X)), proba

    def _decide(self, margins: np.ndarray) -> np.ndarray:
        if self._is_multilabel:
            return as_answers(self, (margins > 0).astype(int))
        return self.classes_[margins.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. With several labels, a row is right if all of them are."""
        return accuracy_of(self, X, y, sample_weight)

    def _read_target(self, X: Any, y: Any) -> np.ndarray:
        target = Target.read(y, X.shape[0] if hasattr(X, "shape") else len(X), "classification")
        self.classes_, self._is_multilabel = target.names, target.is_multilabel
        return target.y

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
