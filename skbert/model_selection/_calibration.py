"""The last step of a model, from raw outputs to predictions: blend, temperature and thresholds."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from skbert.linear import fit_average, fit_logit_weights, fit_thresholds
from skbert.utils.plain import to_plain
from skbert.utils.target import Target

# A calibration is fitted on up to this many scores, but on those of at least so many rows.
_MAX_SCORES_FITTED = 500_000
_MIN_ROWS_FITTED = 3000
# A logit this large stands for certainty.
_CERTAIN = 30.0


class Calibration(NamedTuple):
    """A weight for each model's logits, an offset for each class, and the decision thresholds."""

    weights: np.ndarray
    offsets: Any = None
    thresholds: Any = None

    def apply(self, outputs: np.ndarray) -> np.ndarray:
        summed = np.einsum("m,mnk->nk", self.weights, outputs)
        return summed if self.offsets is None else summed + self.offsets

    def keeping_decisions(self, target: Target) -> "Calibration":
        """Set the thresholds that undo the offsets, so that only the probabilities change."""
        if self.offsets is None:
            return self
        if target.is_single_label:
            return self._replace(thresholds=_as_shares(self.offsets))
        return self._replace(thresholds=special.expit(np.clip(self.offsets, -_CERTAIN, _CERTAIN)))

    def parameters(self) -> dict[str, Any]:
        """Return those of a ``CalibratedClassifier``. A blend inside it has weights of sum 1."""
        found = {"temperature": 1 / self.weights.sum(), "offsets": self.offsets}
        return to_plain(found | {"thresholds": self.thresholds})


@dataclass(frozen=True)
class Calibrator:
    """Fits a ``Calibration``. Without ``fits_temperature``, it fits only a blend's weights.

    A model that was trained with ``class_weights`` overstates the heavy classes. It gets offsets
    that restore the classes' true rates, and thresholds by which the weights still decide.
    """

    fits_temperature: bool = False
    fits_thresholds: bool = False
    class_weights: np.ndarray | None = None

    def fit(self, outputs: np.ndarray, target: Target) -> Calibration:
        """``outputs`` is (n_models, n, k), on rows that none of the models was trained on."""
        n_models, _, width = outputs.shape
        is_needed = n_models > 1 or (self.fits_temperature and not target.is_regression)
        if not (is_needed and target.weights.any()):
            return Calibration(np.ones(n_models) / n_models)
        if target.is_regression:
            return Calibration(fit_average(outputs, target.columns(), target.weights))
        rows = np.random.default_rng(0).permutation(np.flatnonzero(target.weights))
        rows = rows[: max(_MAX_SCORES_FITTED // width, _MIN_ROWS_FITTED)]
        sample, rates = target.take(rows), None
        if self.class_weights is not None:
            # Half a row more for each class, so that one which these rows lack stays possible.
            totals = np.bincount(target.codes, target.weights, width) + 0.5
            rates = totals / totals.sum()
        weights, offsets = fit_logit_weights(
            outputs[:, rows],
            sample.columns(),
            sample.weights,
            is_multilabel=target.is_multilabel,
            class_rates=rates,
        )
        if self.class_weights is not None:
            # The best answer has the largest product of probability and weight.
            least = self.class_weights.max() * math.exp(-_CERTAIN)
            thresholds = _as_shares(-np.log(np.maximum(self.class_weights, least)))
            return Calibration(weights, offsets, thresholds)
        if not target.is_multilabel:
            return Calibration(weights)
        # Models differ in what they score a label that never varies, so its offset decides alone.
        is_constant = np.ptp(sample.columns(), axis=0) == 0
        offsets = np.where(is_constant, _CERTAIN * (2 * sample.columns()[0] - 1), offsets)
        if not self.fits_thresholds:
            return Calibration(weights, offsets)
        proba = special.expit(Calibration(weights, offsets).apply(outputs))
        thresholds = fit_thresholds(proba, target.columns(), target.weights)
        return Calibration(weights, offsets, thresholds)


def _as_shares(logits: np.ndarray) -> np.ndarray:
    """Return a softmax whose values stay strictly between 0 and 1."""
    return special.softmax(np.maximum(logits, logits.max() - _CERTAIN))
