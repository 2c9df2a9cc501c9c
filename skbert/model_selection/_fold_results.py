"""What cross-validation gives for one model: on each fold, and on all of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skbert.model_selection._folds import Fold
from skbert.utils.target import Target

# Keys of ``FoldResult.outputs``. All but ``RAW`` are the names of the model's methods.
PREDICTED, RAW = "predict", "raw"


class FoldResult(NamedTuple):
    """One model on one fold. Models that were fitted together share their time equally.

    In ``outputs``, predicted classes are stored as codes. The raw outputs have a column for each
    class, label or number. A result ``is_final`` once it has been seen with the other folds'.
    """

    scores: dict[str, float]
    outputs: dict[str, np.ndarray]
    fit_time: float
    score_time: float
    is_final: bool = False


@dataclass
class CVResult:
    """One model on the first folds of a search. ``metric`` is the one that selects."""

    folds: list[FoldResult]
    metric: str

    @property
    def score(self) -> float:
        return self.mean(self.metric)

    def mean(self, metric: str) -> float:
        return float(np.mean([fold.scores[metric] for fold in self.folds]))

    def score_on(self, n_folds: int) -> float:
        return CVResult(self.folds[:n_folds], self.metric).score

    def jackknife(self, n_folds: int) -> np.ndarray:
        """Return the score with each part of the test rows left out. Here a part is a fold."""
        scores = np.array([fold.scores[self.metric] for fold in self.folds[:n_folds]])
        return (scores.sum() - scores) / (n_folds - 1) if n_folds > 1 else np.empty(0)

    def predictions(self, folds: list[Fold], target: Target) -> np.ndarray:
        """Return each row's first prediction as a test row. Rows that have none are masked."""
        predicted, is_tested = np.zeros_like(target.y), np.zeros(target.y.shape, dtype=bool)
        for result, (_, test) in reversed(list(zip(self.folds, folds, strict=False))):
            values = result.outputs[PREDICTED]
            predicted[test] = decode_predictions(values, target)
            is_tested[test] = values >= 0 if target.is_single_label else True
        return predicted if is_tested.all() else np.ma.array(predicted, mask=~is_tested)


def encode_predictions(predicted: np.ndarray, target: Target) -> np.ndarray:
    """Turn classes into codes, which take far less memory than strings. Anything else gets -1."""
    if not target.is_single_label:
        return predicted
    codes = {label: code for code, label in enumerate(target.classes.tolist())}
    return np.array([codes.get(label, -1) for label in np.ravel(predicted).tolist()], np.int32)


def decode_predictions(values: np.ndarray, target: Target) -> np.ndarray:
    return target.classes[values] if target.is_single_label else values
