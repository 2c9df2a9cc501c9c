"""What the model search asks of a kind of model."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from skbert.backends import declaration_stamp
from skbert.ensemble import CalibratedClassifier, taking_labels_of
from skbert.model_selection._calibration import Calibration, Calibrator
from skbert.model_selection._candidate import Candidate, Cost
from skbert.model_selection._comparison import surest_of
from skbert.model_selection._context import SearchContext
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._fitters import Family, Fitter
from skbert.model_selection._fold_cache import settings_of
from skbert.model_selection._out_of_fold import OutOfFoldScores, RawOutputs
from skbert.model_selection._outlook import Forecast, Outlook, Step


class Kind:
    """A subclass supplies ``name``, ``describe`` and ``score_all``, and is listed in ``KINDS``.

    A kind whose candidates can take long supplies ``steps`` and ``score`` instead of ``score_all``.
    One instance serves one search.
    """

    name: ClassVar[str]
    # Its raw outputs are no logits, so it has no probabilities until it is calibrated.
    needs_calibration: ClassVar[bool] = False
    # It needs a teacher, and "all" includes it only where there are unlabelled texts.
    learns_from_unlabelled: ClassVar[bool] = False

    def __init__(self, context: SearchContext) -> None:
        self.context = context
        self._keys: dict[Candidate, tuple[Any, ...]] = {}
        self._outputs: dict[Candidate, RawOutputs] = {}

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        """Return the words that finish the sentence "Use <name>: …"."""
        raise NotImplementedError

    @classmethod
    def needs(cls, asked: list[str]) -> list[str]:
        """Return the kinds that must be scored for its sake, beside those that the user asked."""
        return []

    @property
    def most_folds(self) -> int:
        return self.context.n_folds

    def steps(self, outlook: Outlook) -> Iterator[Step]:
        """Yield all the work that could be done now. The search runs one step, and asks again."""
        for encoder in self.context.readings:
            candidate = self.new(encoder, work=encoder.work(encoder.top))
            gain = outlook.gain(candidate, Forecast(0.0, 0.2))
            yield Step(candidate, partial(self.score_all, encoder), gain)

    def score_all(self, encoder: Encoder) -> None:
        """Add an encoder's candidates, and score them on all folds."""
        raise NotImplementedError

    def score(self, candidate: Candidate, n_folds: int) -> None:
        """Score a candidate on its first ``n_folds``, or on all that an earlier search finished."""
        raise NotImplementedError

    def more_folds(self, outlook: Outlook) -> Iterator[Step]:
        """Yield a step for each scored candidate that lacks some of the folds."""
        context = self.context
        for each in context.leaderboard.scored(self.name):
            if each.n_folds < self.most_folds:
                seconds = self.finished(each).seconds[-1]
                n_more = min(context.folds_at_once(seconds), self.most_folds - each.n_folds)
                run, gain = (
                    partial(self.score, each, each.n_folds + n_more),
                    outlook.gain_of_more_folds(each),
                )
                yield Step(
                    each, run, gain, n_more * seconds, each.cost.refit_seconds, "adding folds to"
                )

    def new(
        self, encoder: Encoder, layer: int | None = None, estimator: Any = None, **cost: float
    ) -> Candidate:
        """Return a candidate that is not on the leaderboard yet."""
        name = f"{self.name}/{encoder.name}" + ("" if layer is None else f"/{layer}")
        params = {"kind": self.name, "model": encoder.source, "layer": layer} | encoder.reading
        return Candidate(name, params, estimator, Cost(**cost), encoder)

    def add(
        self, encoder: Encoder, layer: int | None = None, estimator: Any = None, **cost: float
    ) -> Candidate:
        """Put a candidate on the leaderboard, unless it is there already, and return it."""
        return self.context.leaderboard.add(self.new(encoder, layer, estimator, **cost))

    def key_of(self, candidate: Candidate) -> tuple[Any, ...]:
        """Return the key for its stored folds. The first call comes before its options are set."""
        if candidate not in self._keys:
            stamp = declaration_stamp(candidate.encoder.checkpoint)
            self._keys[candidate] = self.name, stamp, settings_of(candidate.estimator)
        return self._keys[candidate]

    def finished(self, candidate: Candidate) -> RawOutputs:
        """Return its outputs on the first folds, as far as this search or an earlier one got."""
        if candidate not in self._outputs:
            self._outputs[candidate] = self.context.stored_folds(self.key_of(candidate))
        return self._outputs[candidate]

    def fit_folds(self, candidate: Candidate, fitter: Fitter, n_folds: int) -> RawOutputs:
        """Return its outputs on at least the first ``n_folds``, and fit those that are missing."""
        if len(outputs := self.finished(candidate)) < n_folds:
            family = Family(lambda: fitter, self.key_of(candidate))
            outputs = outputs.followed_by(self.context.fit_folds(family, len(outputs), n_folds))
        self._outputs[candidate] = outputs
        if len(outputs) == self.context.n_folds:  # only the best model's are needed from now on
            del self._outputs[candidate]
        return outputs

    def record(self, candidate: Candidate, outputs: RawOutputs) -> int:
        """Keep the result of a family's best model, and return its position in the family."""
        position, result = self.best_of(list(outputs.by_model()))
        self.set_result(candidate, result)
        return position

    def best_of(self, models: list[RawOutputs]) -> tuple[int, OutOfFoldScores]:
        """Score several models, such as a probe at each C. Return the best, and its position."""
        best, position = self.score_outputs(models[0]), 0
        for k, raw in enumerate(models[1:], 1):
            if self.position_of_best([best, result := self.score_outputs(raw)]):
                best, position = result, k
        return position, best

    def position_of_best(self, results: list[Any]) -> int:
        if not (
            self.context.leaderboard.uses_log_loss and all(math.isfinite(r.score) for r in results)
        ):
            return self.context.evaluator.best_of(results)
        return int(surest_of([Candidate(str(k), {}, result=r) for k, r in enumerate(results)]).name)

    def score_outputs(self, raw: RawOutputs) -> OutOfFoldScores:
        context, calibrator = self.context, self.calibrator
        # A temperature alone changes no prediction.
        skip_calibration = (
            context.target.is_single_label
            and calibrator.class_weights is None
            and context.evaluator.scoring.needs_only_predictions
        )
        calibrator = Calibrator() if skip_calibration else calibrator
        return OutOfFoldScores(raw, calibrator, context.evaluator, context.groups)

    def set_result(self, candidate: Candidate, result: Any) -> None:
        if not math.isfinite(result.score):
            raise ValueError("its score is not defined on these folds")
        result.calibration = result.fit_calibration(self.calibrator)
        candidate.set_result(result)

    @cached_property
    def calibrator(self) -> Calibrator:
        context = self.context
        # A threshold for F1 would lower the share of rows that are right.
        fits_thresholds = context.calibrate and context.evaluator.scoring.selecting != "accuracy"
        class_weights = context.target.weight_of_each_class(context.class_weight)
        is_needed = self.needs_calibration or context.table is not None
        return Calibrator(context.calibrate or is_needed, fits_thresholds, class_weights)

    def build(self, candidate: Candidate) -> Any:
        """Return the plain, unfitted estimator, with the calibration that was fitted for it."""
        estimator, target = clone(candidate.estimator), self.context.target
        if self.context.table and not candidate.uses_columns:
            estimator = self.context.table.model(estimator, target)
        if target.is_regression or not self.calibrator.fits_temperature:
            return taking_labels_of(target, estimator)
        calibration = candidate.result.calibration if candidate.n_folds else Calibration(np.ones(1))
        return CalibratedClassifier(estimator, **calibration.parameters())


def on_reading(params: dict[str, Any]) -> str:
    """Return the words that say how much of a text is read, and whether names are used."""
    found = f", reading the first {params['max_length']} tokens" if params.get("max_length") else ""
    found += ", reading whole texts in chunks" if params.get("long_texts") else ""
    return found + (", helped by the labels' names" if params.get("label_names") else "")
