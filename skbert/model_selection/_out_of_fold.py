"""Score a model from its raw outputs on the folds, so that it runs once for all metrics and blends.

A calibration is fitted too, so the one that predicts a row is fitted without that row.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from skbert.ensemble import FromScores
from skbert.model_selection._calibration import Calibration, Calibrator
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._fitters import Family, FoldFit
from skbert.model_selection._fold_results import RAW, CVResult
from skbert.model_selection._folds import Fold
from skbert.utils.target import Target

# A candidate with one fold is calibrated by 4-fold cross-validation inside it.
_PARTS_OF_ONE_FOLD = 4
_JACKKNIFE_PARTS = 20
_MAX_JACKKNIFE_ROWS = 4000


@dataclass(frozen=True)
class RawOutputs:
    """For each of the first folds, an array of (n_models, n_test_rows, k) and the time it took."""

    by_fold: list[np.ndarray]
    seconds: list[float]

    @classmethod
    def of(cls, results: list[CVResult]) -> Self:
        folds = list(zip(*(result.folds for result in results), strict=True))
        by_fold = [np.stack([model.outputs[RAW] for model in fold]) for fold in folds]
        return cls(by_fold, [sum(model.fit_time for model in fold) for fold in folds])

    def __len__(self) -> int:
        return len(self.by_fold)

    def followed_by(self, later: "RawOutputs") -> "RawOutputs":
        return RawOutputs(self.by_fold + later.by_fold, self.seconds + later.seconds)

    def beside(self, other: "RawOutputs") -> "RawOutputs":
        """Return the outputs of the models of both, on the folds that both have."""
        return RawOutputs(
            [np.concatenate(both) for both in zip(self.by_fold, other.by_fold, strict=False)],
            [sum(both) for both in zip(self.seconds, other.seconds, strict=False)],
        )

    def by_model(self) -> Iterator["RawOutputs"]:
        n_models = len(self.by_fold[0])
        for k in range(n_models):
            seconds = [total / n_models for total in self.seconds]
            yield RawOutputs([fold[[k]] for fold in self.by_fold], seconds)


class OutOfFoldScores(CVResult):
    """The result of one model's ``raw`` outputs, or of a blend's two, after calibration.

    Rows with equal ``groups`` are left out together, for a calibration and a standard error.
    """

    calibration: Calibration  # that of the final model, once the result is a candidate's

    def __init__(
        self, raw: RawOutputs, calibrator: Calibrator, evaluator: Evaluator, groups: Any = None
    ) -> None:
        self.raw, self._groups, self._class_weights = raw, groups, calibrator.class_weights
        self._evaluator = evaluator.on_folds(0, len(raw)).quietly()
        self._sizes = [len(test) for _, test in self._evaluator.folds]
        self._logits = self._cross_calibrate(calibrator)
        super().__init__(self._evaluate(len(raw)).folds, evaluator.scoring.selecting)
        self._scores = {len(raw): self.score}
        self._jackknives: dict[int, np.ndarray] = {}

    @cached_property
    def n_rows(self) -> int:
        return len(np.unique(self._evaluator.tested_rows()))

    @cached_property
    def log_losses(self) -> np.ndarray:
        """Each tested row's weighted log loss at the best temperature, in the order of the folds.

        Each weight that is fitted for this is charged for, as in Akaike's criterion.
        """
        target = self._evaluator.target.take(self._evaluator.tested_rows())
        if self._class_weights is not None:
            weights = target.weights * self._class_weights[target.codes]
            target = replace(target, sample_weight=weights)
        outputs = np.concatenate(self.raw.by_fold, axis=1)
        logits = Calibrator(fits_temperature=True).fit(outputs, target).apply(outputs)
        losses = target.task.losses(logits, target.columns()).sum(axis=1)
        return losses * target.weights / target.weights.mean() + len(outputs) / len(losses)

    def fit_calibration(self, calibrator: Calibrator) -> Calibration:
        """Return the calibration of the final model, from all tested rows."""
        target = self._evaluator.target.take(self._evaluator.tested_rows())
        return calibrator.fit(np.concatenate(self.raw.by_fold, axis=1), target)

    def summed(self, calibrator: Calibrator) -> RawOutputs:
        """Return the models' weighted sum as one model's. A row has no say in its own weights."""
        outputs = np.concatenate(self.raw.by_fold, axis=1)
        total = np.zeros_like(outputs[:1])
        for held, calibration in self._calibrations(calibrator, outputs):
            total[0, held] = np.tensordot(calibration.weights, outputs[:, held], 1)
        return RawOutputs(np.split(total, np.cumsum(self._sizes)[:-1], axis=1), self.raw.seconds)

    def tested(self, n_folds: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each tested row once, and the input of ``logit_model`` for it."""
        rows, places = np.unique(self._evaluator.tested_rows(n_folds), return_index=True)
        return rows, np.concatenate(self._logits[:n_folds])[places]

    def score_on(self, n_folds: int) -> float:
        if n_folds not in self._scores:  # pooled scores are no mean of the folds' own
            self._scores[n_folds] = self._evaluate(n_folds).score
        return self._scores[n_folds]

    def jackknife(self, n_folds: int) -> np.ndarray:
        """Leave out parts of the rows, not folds, so that one fold has a standard error too."""
        if n_folds not in self._jackknives:
            rows, logits = self.tested(n_folds)
            sample = np.random.default_rng(0).permutation(len(rows))[:_MAX_JACKKNIFE_ROWS]
            target, logits = self._evaluator.target.take(rows[sample]), logits[sample]
            parts, model = self._split(rows[sample], _JACKKNIFE_PARTS), logit_model(target)
            scores = [
                self._evaluator.scoring.try_selecting(model, logits[kept], target.take(kept))
                for kept in (parts != part for part in np.unique(parts))
            ]
            self._jackknives[n_folds] = np.array(scores) * math.sqrt(len(sample) / len(rows))
        return self._jackknives[n_folds]

    def _evaluate(self, n_folds: int) -> CVResult:
        family = Family(lambda: _Replay(self._logits, self.raw.seconds))
        return self._evaluator.on_folds(0, n_folds).run([family])[0][0]

    def _cross_calibrate(self, calibrator: Calibrator) -> list[np.ndarray]:
        outputs = np.concatenate(self.raw.by_fold, axis=1)
        logits = np.zeros((outputs.shape[1], 2, outputs.shape[2]), outputs.dtype)
        for held, calibration in self._calibrations(calibrator, outputs):
            logits[held, 0] = calibration.apply(outputs[:, held])
            if (thresholds := calibration.thresholds) is not None:
                logits[held, 1] = self._evaluator.target.task.logits(thresholds)
        return np.split(logits, np.cumsum(self._sizes)[:-1])

    def _calibrations(
        self, calibrator: Calibrator, outputs: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Calibration]]:
        """Yield a mask for each part of the tested rows, with the calibration of all the others."""
        target, rows = self._evaluator.target, self._evaluator.tested_rows()
        parts = np.repeat(np.arange(len(self._sizes)), self._sizes)
        if len(self._sizes) == 1 or len(np.unique(rows)) < len(rows):
            parts = self._split(rows, _PARTS_OF_ONE_FOLD)
        for held in (parts == part for part in np.unique(parts)):
            yield held, calibrator.fit(outputs[:, ~held], target.take(rows[~held]))

    def _split(self, rows: np.ndarray, n_parts: int) -> np.ndarray:
        """Give each row a part at random. It is the same for all candidates, and within a group."""
        groups = rows if self._groups is None else self._groups[rows]
        distinct, codes = np.unique(groups, return_inverse=True)
        return np.random.default_rng(0).permutation(len(distinct))[codes] % n_parts


@dataclass(frozen=True)
class _Replay:
    """A fitter that fits nothing: it hands the evaluator the inputs of a ``logit_model``."""

    logits: list[np.ndarray]
    seconds: list[float]
    nbytes = 0
    fits_folds_together = True

    def fit_folds(self, target: Target, folds: list[Fold]) -> Iterator[FoldFit]:
        for number in range(len(folds)):
            yield FoldFit([(logit_model(target), self.logits[number])], self.seconds[number])


def logit_model(target: Target) -> Any:
    """Return a model that reads its logits or values from ``X[:, 0]``, and cutoffs from 1."""
    if target.is_regression:
        return _FromValues(target.y.shape[1:])
    return _FromLogits(target.classes, target.is_multilabel)


class _FromLogits(FromScores, BaseEstimator):
    def __init__(self, classes: np.ndarray, is_multilabel: bool) -> None:
        self.classes = self.classes_ = classes
        self.is_multilabel = self._is_multilabel = is_multilabel

    def _logits(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0].astype(np.float64)

    def _cutoffs(self, X: np.ndarray) -> np.ndarray:
        return X[:, 1]

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._decide(X[:, 0] - X[:, 1])


class _FromValues(RegressorMixin, BaseEstimator):
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0].reshape(len(X), *self.shape)
