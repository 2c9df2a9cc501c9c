"""What the model search asks of a kind of model."""

import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from skbert.ensemble import CalibratedClassifier, taking_labels_of
from skbert.model_selection._calibration import Calibration, Calibrator
from skbert.model_selection._candidate import Candidate, Cost
from skbert.model_selection._context import SearchContext
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._fold_cache import settings_of
from skbert.model_selection._out_of_fold import OutOfFoldScores, RawOutputs


class Kind:
    """A subclass supplies ``name``, ``describe`` and ``score_all``, and is listed in ``KINDS``.

    A kind whose candidates can take long also overrides ``explore`` and ``refine``. One instance
    serves one search.
    """

    name: ClassVar[str]
    # Its raw outputs are no logits, so it has no probabilities until it is calibrated.
    needs_calibration: ClassVar[bool] = False
    # It can use any amount of time, so the kinds before it should leave it some.
    is_expensive: ClassVar[bool] = False

    def __init__(self, context: SearchContext) -> None:
        self.context = context

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        """Return the words that finish the sentence "Use <name>: …"."""
        raise NotImplementedError

    @classmethod
    def needs(cls, asked: list[str]) -> list[str]:
        """Return the kinds that must be scored for its sake, beside those that the user asked."""
        return []

    def score_all(self, encoder: Encoder) -> None:
        """Score an encoder's candidates on all folds. Without a time limit, only this runs."""
        raise NotImplementedError

    def explore(self, encoder: Encoder, *, is_first: bool) -> None:
        """Under a time limit, score those of an encoder's candidates that are worth it now."""
        self.score_all(encoder)

    def refine(self) -> None:
        """Use the time that is left once every encoder has been explored."""

    def build_on(self, candidates: list[Candidate]) -> None:
        """Score what can be made of another kind's candidates, which have just been scored."""

    def add(
        self, encoder: Encoder, layer: int | None = None, estimator: Any = None, **cost: float
    ) -> Candidate:
        """Put a candidate on the leaderboard, unless it is there already, and return it."""
        name = f"{self.name}/{encoder.name}" + ("" if layer is None else f"/{layer}")
        params = {"kind": self.name, "model": encoder.source, "layer": layer}
        return self.context.leaderboard.add(
            Candidate(name, params, estimator, Cost(**cost), encoder)
        )

    def key_of(self, candidate: Candidate) -> tuple[Any, ...]:
        """Return the key for its stored folds. Call this before its best options are set."""
        return self.name, candidate.encoder.checkpoint.revision, settings_of(candidate.estimator)

    def record(self, candidate: Candidate, outputs: RawOutputs) -> int:
        """Score the models of a family, such as a probe at each C. Keep the best one's result.

        Return its position in the family.
        """
        best, position = None, 0
        for k, raw in enumerate(outputs.by_model()):
            result = self.score_outputs(raw)
            if best is None or self.context.evaluator.best_of([best, result]):
                best, position = result, k
        self.set_result(candidate, best)
        return position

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
        return Calibrator(
            context.calibrate or self.needs_calibration, fits_thresholds, class_weights
        )

    def build(self, candidate: Candidate) -> Any:
        """Return the plain, unfitted estimator, with the calibration that was fitted for it."""
        estimator, target = clone(candidate.estimator), self.context.target
        if target.is_regression or not self.calibrator.fits_temperature:
            return taking_labels_of(target, estimator)
        calibration = candidate.result.calibration if candidate.n_folds else Calibration(np.ones(1))
        return CalibratedClassifier(estimator, **calibration.parameters())
