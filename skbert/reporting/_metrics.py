"""Score given predictions: in the usual metrics, in any named one, and beside guessing."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn import metrics

from skbert.model_selection import make_scoring, recorded_model
from skbert.utils.confidence import confidence_of
from skbert.utils.target import Target
from skbert.utils.warnings import ignoring

_MIN_PROBA = 1e-15
_N_SHUFFLES = 5


@dataclass(frozen=True)
class Answers:
    """A model's predictions beside the truth. ``proba`` has a column for each of ``classes``."""

    target: Target
    predicted: np.ndarray
    proba: np.ndarray | None
    classes: Any
    positive: Any = None

    def usual_scores(self) -> dict[str, float | None]:
        with ignoring(Warning):  # of classes that are never predicted, or that y lacks
            scores = self._of_numbers() if self.target.is_regression else self._of_labels()
            scores |= {} if self.positive is None else self._of_positive()
        return {
            name: float(value) if np.isfinite(value) else None for name, value in scores.items()
        }

    def score(self, metric: str) -> float | None:
        """Return None if the metric has no such name, or these rows do not define it."""
        model = self._as_model()
        with suppress(ValueError, AttributeError):
            scoring = make_scoring(metric, True, self.target, self.positive)
            value = scoring.try_selecting(model, np.arange(len(self.target)), self.target)
            return float(value) if np.isfinite(value) else None
        return None

    def baselines(self, metric: str) -> dict[str, float]:
        """Score one fixed answer, and the model's answers shuffled if that can do better."""
        scores = {
            "mean" if self.target.is_regression else "majority": [self._fixed().score(metric)]
        }
        if not (self.target.is_regression or metric.endswith("accuracy")):
            rng = np.random.default_rng(0)
            orders = (rng.permutation(len(self.target)) for _ in range(_N_SHUFFLES))
            scores["shuffled"] = [self._reordered(order).score(metric) for order in orders]
        return {name: float(np.mean(found)) for name, found in scores.items() if None not in found}  # type: ignore[arg-type]

    def _as_model(self) -> Any:
        outputs, classes = {"predict": self.predicted}, self.classes
        order = np.argsort(classes) if self.target.is_single_label else slice(None)
        if self.proba is not None:  # scikit-learn's scorers expect the classes in sorted order
            outputs["predict_proba"] = self.proba[:, order]
        return recorded_model(outputs, self.target, None if classes is None else classes[order])

    def _fixed(self) -> Self:
        y = self.target.y
        if self.target.is_single_label:
            answer = self.target.classes[np.bincount(self.target.codes).argmax()]
            rates = np.array([np.mean(y == label) for label in self.classes])
        else:
            rates = y.mean(axis=0)
            answer = rates if self.target.is_regression else rates > 0.5
        proba = None if self.proba is None else np.full_like(self.proba, rates)
        return replace(self, predicted=np.full_like(y, answer), proba=proba)

    def _reordered(self, order: np.ndarray) -> Self:
        proba = None if self.proba is None else self.proba[order]
        return replace(self, predicted=self.predicted[order], proba=proba)

    def _of_numbers(self) -> dict[str, float]:
        y, predicted = self.target.y, self.predicted
        return {
            "r2": metrics.r2_score(y, predicted),
            "neg_mean_absolute_error": -metrics.mean_absolute_error(y, predicted),
            "neg_root_mean_squared_error": -metrics.root_mean_squared_error(y, predicted),
        }

    def _of_labels(self) -> dict[str, float]:
        y, predicted, is_single = self.target.y, self.predicted, self.target.is_single_label
        scores = {"accuracy": metrics.accuracy_score(y, predicted)}
        if is_single:
            scores["balanced_accuracy"] = metrics.balanced_accuracy_score(y, predicted)
        for average in ("macro", "weighted" if is_single else "micro"):
            scores[f"f1_{average}"] = metrics.f1_score(
                y, predicted, average=average, zero_division=0
            )
        if is_single and self.proba is not None and np.isin(y, self.classes).all():
            of_label = confidence_of(self.proba, y, self.classes)
            scores["neg_log_loss"] = np.log(np.maximum(of_label, _MIN_PROBA)).mean()
            if len(self.classes) == 2:
                scores["roc_auc"] = metrics.roc_auc_score(y == self.classes[1], self.proba[:, 1])
        return scores

    def _of_positive(self) -> dict[str, float]:
        truth = self.target.y == self.positive
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            truth, self.predicted == self.positive, average="binary", zero_division=0
        )
        scores = {"f1": f1, "precision": precision, "recall": recall}
        if self.proba is not None and truth.any():
            own = self.proba[:, self.classes.tolist().index(self.positive)]
            scores["average_precision"] = metrics.average_precision_score(truth, own)
        return scores
