"""Get any model's scores with a column for each class, and predict from such scores."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import ClassifierMixin
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC
from sklearn.utils import Tags
from sklearn.utils.validation import has_fit_parameter

from skbert.utils.label_lists import as_answers
from skbert.utils.private_api import take
from skbert.utils.target import Target, Task, accuracy_of

_MIN_PROBA = 1e-7


def fit_with_weights(model: Any, X: Any, y: Any, sample_weight: Any, unlabelled: Any = None) -> Any:
    """In a Pipeline, the weights go to the last step. Only some models take ``unlabelled``."""
    if unlabelled is not None and has_fit_parameter(model, "unlabelled"):
        return model.fit(X, y, sample_weight=sample_weight, unlabelled=unlabelled)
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
        X, y, sample_weight = take(X, kept), np.asarray(y)[kept], np.asarray(sample_weight)[kept]
    if isinstance(model, OneVsRestClassifier):  # it passes weights on only through routing
        with config_context(enable_metadata_routing=True):
            model.estimator.set_fit_request(sample_weight=True)
            return model.fit(X, y, sample_weight=sample_weight)
    return model.fit(X, y, sample_weight=sample_weight)


def scores_of(model: Any, X: Any, classes: np.ndarray, *, is_multilabel: bool) -> np.ndarray:
    """Return logits, or else margins, with a column for each of ``classes``, also for two."""
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X), dtype=np.float64)
        scores = np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
    else:
        proba = np.clip(np.asarray(proba_of(model, X), np.float64), _MIN_PROBA, 1 - _MIN_PROBA)
        scores = Task.of_classifier(is_multilabel).logits(proba)
    return scores if is_multilabel else for_all_classes(scores, model.classes_, classes)


def for_all_classes(scores: np.ndarray, known: Any, classes: np.ndarray) -> np.ndarray:
    """Give a class that the training rows lacked a score just below the lowest of the others."""
    if len(known) == len(classes):
        return scores
    filled = np.repeat(scores.min(axis=-1, keepdims=True) - 1e-3, len(classes), axis=-1)
    filled[..., np.searchsorted(classes, known)] = scores
    return filled


def proba_of(model: Any, X: Any) -> np.ndarray:
    """Return ``predict_proba`` as one matrix, with a column for each class or label."""
    proba = model.predict_proba(X)
    if isinstance(proba, list):  # a multi-output model gives one matrix for each label
        return np.column_stack([p @ (c == 1) for p, c in zip(proba, model.classes_, strict=True)])
    return proba


class FromScores(ClassifierMixin):
    """A classifier's methods, derived from its logits and the cutoffs that they are compared to."""

    classes_: np.ndarray
    _is_multilabel: bool
    _flag_type = "int"  # the dtype of a predicted 0/1 matrix

    @property
    def _task(self) -> Task:
        return Task.of_classifier(self._is_multilabel)

    def _scores_of(self, model: Any, X: Any) -> np.ndarray:
        return scores_of(model, X, self.classes_, is_multilabel=self._is_multilabel)

    def _logits(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _cutoffs(self, X: Any) -> Any:
        return 0.0

    def _margins_and_logits(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The margins decide ``predict``, and the logits give the probabilities."""
        logits = self._logits(X)
        return logits - self._cutoffs(X), logits

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the logits: (n, n_classes), or (n,) for the second of two classes.

        They are shifted by any thresholds, so that the largest is the predicted class, and with
        several labels a label is predicted above 0.
        """
        margins, _ = self._margins_and_logits(X)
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
        margins, logits = self._margins_and_logits(X)
        return self._decide(margins), self._task.proba(logits)

    def _decide(self, margins: np.ndarray) -> np.ndarray:
        if self._is_multilabel:
            return as_answers(self, (margins > 0).astype(self._flag_type))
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
