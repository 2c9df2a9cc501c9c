"""Give a fitted winner its rule for abstaining, from what was measured on held-out rows."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from skbert.ensemble import (
    clone_for_matrix,
    distances_of,
    fit_geometry,
    fit_with_weights,
    groups_of,
    rows_to_measure,
    table_model_in,
)
from skbert.exceptions import InputError, SkbertWarning
from skbert.features import TokenizedRows
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._fitters import FoldFit, raw_outputs
from skbert.model_selection._folds import Fold
from skbert.model_selection._out_of_fold import OutOfFoldScores, RawOutputs, logit_model
from skbert.utils.confidence import judge_confidence, label_support, surprise_of, threshold_for
from skbert.utils.private_api import take
from skbert.utils.readings import listening, readings_of
from skbert.utils.target import Target
from skbert.utils.warnings import warn

_SHARE_KEPT = 0.95
# With fewer held-out rows, no threshold could keep that share of new ones.
_MIN_ROWS, _ENOUGH_ROWS = 19, 1500
# Beside an encoder's distance, that of n-grams counts this much.
_NGRAMS_WEIGHT = 0.5
# With few classes, a confident answer says nothing of the topic. Between these, it starts to.
_FEW_CLASSES, _MANY_CLASSES = 8, 50
# Held-out rows that are nearly all alike would otherwise make rounding errors look far.
_MIN_REACH, _MIN_REACH_OF_SURPRISE = 1e-3, 0.5


@dataclass(frozen=True)
class WholeModelFitter:
    """Fits a model from its texts. A second output holds each test row's distance, if it is tuned.

    A tuned encoder draws its own training rows together, so only a fold's model can show how far
    new texts lie. ``unlabelled`` has a student's texts, by the bytes of each fold's training rows.
    """

    estimator: Any
    X: Any
    unlabelled: dict[bytes, Any] = field(default_factory=dict)
    nbytes = 0
    fits_folds_together = False

    def fit_folds(self, target: Target, folds: list[Fold]) -> Iterator[FoldFit]:
        for train, test in folds:
            start, trained = time.perf_counter(), target.take(train)
            rest = trained.y, trained.sample_weight, self.unlabelled.get(train.tobytes())
            blank = clone_for_matrix(self.estimator, target.label_names)
            model = fit_with_weights(blank, take(self.X, train), *rest)
            with listening() as readings:
                outputs = raw_outputs(model, take(self.X, test), target)
            distances = np.zeros_like(outputs)
            for reading in (each for each in readings if each.is_tuned):
                rows = rows_to_measure(trained)
                vectors = next(
                    r.vectors for r in readings_of(model, take(self.X, train[rows])) if r.is_tuned
                )
                geometry = fit_geometry(vectors, groups_of(trained)[rows])
                distances[:] = distances_of(reading.vectors, geometry)[:, None]
            yield FoldFit.of_raw_outputs([outputs, distances], target, time.perf_counter() - start)

    @staticmethod
    def split(outputs: RawOutputs) -> tuple[RawOutputs, list[np.ndarray]]:
        """Return the model's own outputs, and each fold's distances."""
        scores, distances = outputs.by_model()
        return RawOutputs(scores.by_fold, outputs.seconds), [f[0, :, 0] for f in distances.by_fold]


class HeldOut(NamedTuple):
    """A model's out-of-fold outputs, for the distinct ``rows`` that its ``folds`` tested.

    ``judged`` is what ``judge_confidence`` gives, with ``rows`` and ``weights``. It is empty for a
    regressor. ``tuned_distances`` has the second output of a ``WholeModelFitter`` for each fold.
    """

    folds: list[Fold]
    judged: dict[str, Any]
    proba: np.ndarray | None
    tuned_distances: list[np.ndarray] | None

    @classmethod
    def of(cls, scores: OutOfFoldScores, evaluator: Evaluator, tuned_distances: Any) -> Self:
        n_folds, target = len(scores.raw), evaluator.target
        if target.is_regression:
            return cls(evaluator.folds[:n_folds], {}, None, tuned_distances)
        rows, logits = scores.tested(n_folds)
        model, tested = logit_model(target), target.take(rows)
        proba = model.predict_proba(logits)
        judged = judge_confidence(proba, model.predict(logits), tested.y, target.classes)
        judged |= {"rows": rows, "weights": tested.weights}
        judged["support"] = label_support(proba, tested.y if tested.codes is None else tested.codes)
        return cls(evaluator.folds[:n_folds], judged, proba, tuned_distances)


def add_rule(
    model: Any, X: Any, target: Target, held: HeldOut, target_accuracy: float | None
) -> None:
    """A classifier that is not calibrated can carry no rule, and stays as it is."""
    if not hasattr(model, "abstain_reason"):
        return
    _add_detector(model, X, target, held)
    if target_accuracy is None:
        return
    columns = (held.judged[name] for name in ("confidence", "is_right", "weights"))
    least = threshold_for(target_accuracy, *columns).confidence
    model.set_params(min_confidence=least, target_accuracy=target_accuracy)
    if math.isinf(least):
        message = (
            "No confidence is enough to promise an accuracy of {accuracy:g}, so the model calls "
            "every answer uncertain. Lower {option}, or add labelled rows."
        )
        warn(SkbertWarning(message, accuracy=target_accuracy, option="target_accuracy"))


def check_target_accuracy(value: Any, *, is_regression: bool) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1):
        message = "{option} must be above 0 and below 1, such as 0.9; got {value!r}."
        raise InputError(message, option="target_accuracy", value=value)
    if value is not None and is_regression:
        raise InputError("Numbers have no accuracy. Leave {option} out.", option="target_accuracy")


def _add_detector(model: Any, X: Any, target: Target, held: HeldOut) -> None:
    """Describe the training rows, and weigh each distance by its spread on held-out rows."""
    sample = rows_to_measure(target)
    folds = list(_testing(sample, held.folds))
    if sum(len(test) for _, test in folds) < _MIN_ROWS:
        return
    if not (readings := readings_of(model, take(X, sample))):
        return
    tested = np.concatenate([test for _, test in folds])
    signals, shares = [], []
    n_dense = sum(reading.distances is None for reading in readings)
    for reading in readings:
        if reading.is_tuned and held.tuned_distances is not None:
            by_row = np.empty(len(target))
            for (_, test), distances in zip(held.folds, held.tuned_distances, strict=False):
                by_row[test] = distances
            signals.append(by_row[tested])
        elif reading.distances is None:
            signals.append(_of_vectors(reading.vectors, sample, groups_of(target), folds))
        else:
            table = table_model_in(model)
            rows = TokenizedRows(reading.step, X if table is None else table.texts_of(X))
            signals.append(np.concatenate([rows.distances(*fold) for fold in folds]))
        share = 1 / n_dense if reading.distances is None else _NGRAMS_WEIGHT if n_dense else 1.0
        shares.append(share / max(_typical_and_reach(signals[-1])[1], _MIN_REACH))
    surprises, share = np.zeros(len(tested)), 0.0
    if target.is_single_label:
        places = np.searchsorted(held.judged["rows"], tested)
        surprises = surprise_of(held.judged["confidence"][places])
        share = float(np.interp(len(target.classes), [_FEW_CLASSES, _MANY_CLASSES], [0, 1]))
    shares.append(share / max(_typical_and_reach(surprises)[1], _MIN_REACH_OF_SURPRISE))
    typical, reach = _typical_and_reach(np.array(shares) @ [*signals, surprises])
    *weights, of_confidence, offset = (np.r_[shares, -typical] / max(reach, 0.1)).tolist()
    rule = {"weights": weights, "confidence_weight": of_confidence, "offset": offset}
    model.set_params(off_topic=rule).measure(readings, target.take(sample))


def _testing(sample: np.ndarray, folds: list[Fold]) -> Iterator[Fold]:
    """Yield as many of the first folds as are needed, with only their sampled test rows."""
    n_tested = 0
    for train, test in folds:
        test = np.intersect1d(test, sample)
        if len(test) and np.isin(train, sample).any() and n_tested < _ENOUGH_ROWS:
            n_tested += len(test)
            yield train, test


def _of_vectors(vectors: Any, sample: np.ndarray, groups: np.ndarray, folds: list[Fold]) -> Any:
    """Return the distances of each fold's test rows from its training rows."""
    vectors, distances = np.asarray(vectors), []
    for fold in folds:
        train, test = (np.isin(sample, rows) for rows in fold)
        geometry = fit_geometry(vectors[train], groups[sample[train]])
        distances.append(distances_of(vectors[test], geometry))
    return np.concatenate(distances)


def _typical_and_reach(values: np.ndarray) -> tuple[float, float]:
    """Return the median, and how far above it the share that is kept of new values reaches."""
    rank, median = math.ceil(_SHARE_KEPT * (len(values) + 1)), float(np.median(values))
    return median, float(np.sort(values)[min(rank, len(values)) - 1]) - median
