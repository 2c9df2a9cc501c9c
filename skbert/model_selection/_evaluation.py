"""Fit and score a probe on the folds of one layer."""

import time
import warnings
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from skbert.model_selection._folds import Fold
from skbert.model_selection._probes import Probe
from skbert.model_selection._scoring import Scoring
from skbert.model_selection._sources import Refitted


class Trial(NamedTuple):
    """One strength on one fold. Fits that were made together share their time equally."""

    scores: dict[str, float]
    predicted: Any
    fit_time: float
    score_time: float


@dataclass(frozen=True)
class Evaluation:
    probe: Probe
    scoring: Scoring
    y: np.ndarray
    sample_weight: np.ndarray | None

    def solves_folds_together(self, features: Any) -> bool:
        return self.probe.has_solver and not isinstance(features, Refitted)

    def run(self, features: Any, folds: list[Fold]) -> list[list[Trial]]:
        """Return the trials, by fold and then by strength."""
        if not self.solves_folds_together(features):
            return [self._run_alone(features, train, test) for train, test in folds]
        start = time.perf_counter()
        features = _dense(features)
        weights = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        models = self.probe.solve(features, self.y, weights, [train for train, _ in folds])
        seconds = (time.perf_counter() - start) / len(folds)
        return [
            self._score([row[fold] for row in models], features[test], test, seconds)
            for fold, (_, test) in enumerate(folds)
        ]

    def rehearse(self, folds: list[Fold]) -> None:
        """Fail now, not after the encoding, on a fold that cannot be fitted or scored."""
        weights = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        if not all(weights[rows].any() for fold in folds for rows in fold):
            raise ValueError(
                "sample_weight is zero on one side of a fold. Drop the rows of weight 0."
            )
        # scikit-learn's own scorers ask a model only for its outputs, so a blank one will do.
        names = [k for k, v in self.scoring.scorers.items() if hasattr(v, "_response_method")]
        if not (names and self.probe.has_solver):
            return
        blank = np.zeros((len(self.y), 1))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            models = self.probe.solve(blank, self.y, weights, [train for train, _ in folds])[0]
            for name, (model, (_, test)) in product(names, zip(models, folds, strict=True)):
                try:
                    self.scoring.scorers[name](model, blank[test], self.y[test])
                except AttributeError as error:
                    raise ValueError(
                        f"The scorer {name!r} needs outputs, such as probabilities, that "
                        f"probe={self.probe.kind!r} does not give. Change one of the two."
                    ) from error
                except ValueError as error:
                    raise ValueError(
                        f"The scorer {name!r} does not fit these labels, or a fold lacks a class. "
                        f"Choose another scoring or fewer folds. The cause: {error}"
                    ) from error

    def weights_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.sample_weight is None else self.sample_weight[rows]

    def _run_alone(self, features: Any, train: np.ndarray, test: np.ndarray) -> list[Trial]:
        start = time.perf_counter()
        if isinstance(features, Refitted):
            X_train, X_test = features.split(train, test, self.y)
        else:
            X_train, X_test = _safe_indexing(features, train), _safe_indexing(features, test)
        y, weights = self.y[train], self.weights_of(train)
        if self.probe.has_solver and not sparse.issparse(X_train):
            weights = np.ones(len(y)) if weights is None else weights
            solved = self.probe.solve(_dense(X_train), y, weights, [np.arange(len(y))])
            models, X_test = [row[0] for row in solved], _dense(X_test)
        else:
            models = [self.probe.fit(value, X_train, y, weights) for value in self.probe.strengths]
        return self._score(models, X_test, test, time.perf_counter() - start)

    def _score(self, models: list[Any], X: Any, test: np.ndarray, seconds: float) -> list[Trial]:
        shared = self.scoring.of_features(X, self.y[test])
        trials = []
        for model in models:
            start = time.perf_counter()
            scores, predicted = self.scoring.of_model(model, X, self.y[test], self.weights_of(test))
            taken = time.perf_counter() - start
            trials.append(Trial(scores | shared, predicted, seconds / len(models), taken))
        return trials


def _dense(features: Any) -> np.ndarray:
    return check_array(features, dtype=[np.float64, np.float32], input_name="features")
