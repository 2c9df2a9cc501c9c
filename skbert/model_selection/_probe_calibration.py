"""Calibrate the probe that a layer search chose, from the scores that its folds gave."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from skbert.model_selection._evaluator import Evaluator, Scored
from skbert.model_selection._links import Link, LinkRule, recorded_model
from skbert.utils.target import Target

# Each layer keeps up to this many scores until one is chosen, but those of at least so many rows.
_MAX_SCORES_KEPT = 2**22
_MIN_ROWS_KEPT = 5000
# A probe's predictions and the largest of its scores may differ this often through rounding.
_ROUNDED_SHARE = 0.01


def keeping_scores(evaluator: Evaluator) -> Evaluator:
    """Return an evaluator whose trials keep what ``fit_calibration`` needs."""
    target = evaluator.target
    n_rows = max(_MAX_SCORES_KEPT // len(target.classes), _MIN_ROWS_KEPT)
    n_tested = sum(len(test) for _, test in evaluator.folds)
    return replace(evaluator, calibration_step=math.ceil(n_tested / n_rows))


def fit_calibration(best: Scored, evaluator: Evaluator, *, may_change_answers: bool) -> Link | None:
    """Return the link, or None if it would change answers that must stay as they were scored."""
    step, probe = evaluator.calibration_step, best.candidate.probe
    target = evaluator.target.take(np.concatenate([test[::step] for _, test in evaluator.folds]))
    scores = np.concatenate([trial.raw for trial in best.trials])
    if not may_change_answers:
        predicted = np.concatenate([np.asarray(trial.predicted)[::step] for trial in best.trials])
        if not _follows_scores(predicted, scores, target):
            return None
    # Only the offsets are wanted of the class weights, since the probe's own decisions stay.
    is_weighted = target.is_single_label and (probe.class_weight or _has_class_weight(probe.kind))
    rule = LinkRule(True, may_change_answers, np.ones(len(target.classes)) if is_weighted else None)
    link = rule.fit(scores[None], target)
    return link if target.is_multilabel and may_change_answers else link.keeping_decisions(target)


def _follows_scores(predicted: np.ndarray, scores: np.ndarray, target: Target) -> bool:
    """A probe such as ``FixedThresholdClassifier`` has a rule of its own, which would be lost."""
    inputs = np.stack([scores, np.zeros_like(scores)], axis=1)
    return bool((recorded_model(target).predict(inputs) != predicted).mean() <= _ROUNDED_SHARE)


def _has_class_weight(probe: Any) -> bool:
    parameters = probe.get_params() if hasattr(probe, "get_params") else {}
    return any(name.endswith("class_weight") and value for name, value in parameters.items())
