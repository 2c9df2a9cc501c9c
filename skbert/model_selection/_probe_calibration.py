"""Calibrate the probe that a layer search chose, from the raw outputs that its folds gave."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from skbert.model_selection._calibration import Calibration, Calibrator
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._fold_results import PREDICTED, RAW, CVResult, decode_predictions
from skbert.model_selection._out_of_fold import logit_model
from skbert.model_selection._probes import Probe
from skbert.utils.target import Target

# Each layer keeps up to this many outputs until one is chosen, but those of at least so many rows.
_MAX_OUTPUTS_KEPT = 2**22
_MIN_ROWS_KEPT = 5000
# A probe's predictions and the largest of its outputs may differ this often through rounding.
_ROUNDED_SHARE = 0.01


def keeping_raw_outputs(evaluator: Evaluator) -> Evaluator:
    """Return an evaluator whose results keep what ``calibrate_probe`` needs."""
    n_rows = max(_MAX_OUTPUTS_KEPT // len(evaluator.target.classes), _MIN_ROWS_KEPT)
    return replace(evaluator, raw_step=math.ceil(len(evaluator.tested_rows()) / n_rows))


def calibrate_probe(
    result: CVResult, probe: Probe, evaluator: Evaluator, *, may_change_answers: bool
) -> Calibration | None:
    """Return None if a calibration would change answers that must stay as they were scored."""
    step = evaluator.raw_step
    target = evaluator.target.take(np.concatenate([test[::step] for _, test in evaluator.folds]))
    raw = np.concatenate([fold.outputs[RAW] for fold in result.folds])
    predicted = np.concatenate([fold.outputs[PREDICTED][::step] for fold in result.folds])
    if not (may_change_answers or _follows_outputs(predicted, raw, target)):
        return None
    # Equal weights give the offsets that restore the true rates, and leave the decision alone.
    is_weighted = target.is_single_label and (probe.class_weight or _has_class_weight(probe.kind))
    class_weights = np.ones(len(target.classes)) if is_weighted else None
    calibration = Calibrator(True, may_change_answers, class_weights).fit(raw[None], target)
    if target.is_multilabel and may_change_answers:
        return calibration
    return calibration.keeping_decisions(target)


def _follows_outputs(predicted: np.ndarray, raw: np.ndarray, target: Target) -> bool:
    """A probe such as ``FixedThresholdClassifier`` has a rule of its own, which would be lost."""
    implied = logit_model(target).predict(np.stack([raw, np.zeros_like(raw)], axis=1))
    return bool((implied != decode_predictions(predicted, target)).mean() <= _ROUNDED_SHARE)


def _has_class_weight(probe: Any) -> bool:
    parameters = probe.get_params() if hasattr(probe, "get_params") else {}
    return any(name.endswith("class_weight") and value for name, value in parameters.items())
