"""What can be learned from a word without its context: a baseline, and the control task."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state

from skbert.exceptions import InputError
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._fold_results import CVResult
from skbert.text import Spans
from skbert.utils.target import Target, read_sample_weight

CONTROL, SELECTIVITY = "control", "selectivity"


def word_types(spans: Spans) -> np.ndarray:
    """Number the distinct spellings. Case counts, since it is part of what a word shows alone."""
    type_of: dict[str, int] = {}
    return np.array([type_of.setdefault(word, len(type_of)) for word in spans.words()])


def control_evaluator(evaluator: Evaluator, types: np.ndarray, random_state: Any) -> Evaluator:
    """Swap the labels for Hewitt and Liang's: one a word type, drawn from their frequencies."""
    if clash := {CONTROL, SELECTIVITY} & set(evaluator.scoring.scorers):
        raise ValueError(f"control=True keeps the name {clash.pop()!r}. Rename that scorer.")
    target = evaluator.target
    y = target.y[check_random_state(random_state).randint(len(target), size=types.max() + 1)[types]]
    control = replace(target, y=y)
    if target.is_single_label:
        classes, codes = np.unique(y, return_inverse=True)
        control = replace(control, classes=classes, codes=codes)
        if any(np.ptp(codes[train]) == 0 for train, _ in evaluator.folds):
            raise InputError(
                "The control task gives each distinct word one label, and these {n} word(s) got "
                "only one between them. Add other words, or leave out {option:True}.",
                n=int(types.max()) + 1,
                option="control",
            )
    scoring = evaluator.scoring.only(evaluator.scoring.selecting)
    return replace(evaluator, target=control, scoring=scoring, raw_step=0)


def add_control(result: CVResult, control: CVResult) -> None:
    """Record, fold by fold, a candidate's score on the control task, and its lead over that."""
    for real, other in zip(result.folds, control.folds, strict=True):
        real.scores[CONTROL] = other.scores[result.metric]
        real.scores[SELECTIVITY] = real.scores[result.metric] - other.scores[result.metric]


class _PerWord(BaseEstimator):
    """``X`` is each row's word type. A word that it has not seen gets the mean of all rows."""

    def _tally(self, X: np.ndarray, columns: np.ndarray, sample_weight: Any) -> Self:
        weights = read_sample_weight(sample_weight, len(X))
        self.types_, places = np.unique(X, return_inverse=True)
        # The last row, of zeros, stands for the unseen words.
        self.totals_ = np.bincount(places, weights, len(self.types_) + 1)[:, None]
        self.sums_ = np.zeros((len(self.totals_), columns.shape[1]))
        np.add.at(self.sums_, places, columns * weights[:, None])
        self.overall_ = self.sums_.sum(axis=0) / weights.sum()
        return self

    def _means(self, X: np.ndarray, n_added: float = 1e-9) -> np.ndarray:
        """Add so many average rows to each word. The default only settles ties and the unseen."""
        places = np.where(np.isin(X, self.types_), np.searchsorted(self.types_, X), -1)
        added = n_added * self.totals_[self.totals_ > 0].min()
        return (self.sums_[places] + added * self.overall_) / (self.totals_[places] + added)


class PerWordClassifier(ClassifierMixin, _PerWord):
    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> Self:
        target = Target.read(y, len(X), "classification", may_be_constant=True)
        self.classes_, self.is_multilabel_ = target.classes, target.is_multilabel
        return self._tally(X, target.columns(), sample_weight)

    def predict(self, X: np.ndarray) -> np.ndarray:
        means = self._means(X)
        return (means > 0.5).astype(int) if self.is_multilabel_ else self.classes_[means.argmax(1)]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self._means(X, n_added=1)  # a word seen once does not rule out its other labels


class PerWordRegressor(RegressorMixin, _PerWord):
    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> Self:
        self.shape_ = y.shape[1:]
        return self._tally(X, y.reshape(len(y), -1), sample_weight)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._means(X).reshape(len(X), *self.shape_)
