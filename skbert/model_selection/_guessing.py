"""Tell whether the top candidate of a model search is clearly better than guessing."""

import math
from typing import Any

import numpy as np
from scipy import special

from skbert.exceptions import InputError
from skbert.model_selection._calibration import Calibrator
from skbert.model_selection._candidate import Candidate
from skbert.model_selection._comparison import gap, standard_error, top_of
from skbert.model_selection._context import SearchContext
from skbert.model_selection._out_of_fold import OutOfFoldScores, RawOutputs, logit_model

# The best of many tries at pure noise lies up to about this many standard errors above guessing.
_CLEAR_GAP = 3
# Few rows need more shuffles for a steady mean: this many rows in all, within these bounds.
_ROWS_SHUFFLED, _N_SHUFFLES = 1000, (3, 50)
_N_ERRORS_AVERAGED = 10
_CERTAIN = 20.0  # a logit


def score_fixed_answer(context: SearchContext) -> Candidate:
    """Score one answer for every row. A scorer that cannot work fails here, before any fit."""
    target, folds = context.target, context.evaluator.folds
    means = np.average(target.columns(), axis=0, weights=target.weights).astype(np.float64)
    if not target.is_regression:
        means = (special.logit if target.is_multilabel else np.log)(np.clip(means, 1e-7, 1 - 1e-7))
    outputs = [np.broadcast_to(means, (1, len(test), len(means))) for _, test in folds]
    try:
        raw = RawOutputs(outputs, [0.0] * len(folds))
        result = OutOfFoldScores(raw, Calibrator(), context.evaluator, context.groups)
        if not math.isfinite(result.score):
            raise ValueError("its score is not defined on these folds")
    except (AttributeError, ValueError) as error:
        message = "The scorer does not fit these labels. Change {option}. The cause: {cause}"
        raise InputError(message, option="scoring", cause=str(error)) from error
    return Candidate("mean" if target.is_regression else "majority", {}, result=result)


def perfect_score(context: SearchContext) -> float:
    """Return the score of always being right and sure, or infinity if the scorer has none."""
    target, test = context.target, context.shuffled[:_ROWS_SHUFFLED]
    if not target.is_regression:  # with a row of each class or label
        test = np.union1d(test, target.members().argmax(axis=0))
    outputs = target.take(test).columns()
    outputs = outputs if target.is_regression else _CERTAIN * (2 * outputs - 1)
    rows = np.stack([outputs, 0 * outputs], axis=1)
    score = context.evaluator.scoring.try_selecting(logit_model(target), rows, target.take(test))
    return score if math.isfinite(score) else math.inf


def compare_with_guessing(context: SearchContext, fixed: Candidate) -> tuple[dict[str, Any], bool]:
    """Return the scores of guessing, and whether the top score is clearly above both.

    The second way to guess is the top candidate's own outputs on the wrong rows. In F1, that beats
    one fixed answer.
    """
    top, rng, shuffles = top_of(context.leaderboard.eligible()), np.random.default_rng(0), []
    kind, raw = context.kinds[top.kind], top.result.raw
    joined, ends = np.concatenate(raw.by_fold, axis=1), np.cumsum([f.shape[1] for f in raw.by_fold])
    for _ in range(np.clip(_ROWS_SHUFFLED // ends[-1], *_N_SHUFFLES)):
        outputs = RawOutputs(np.split(rng.permutation(joined, axis=1), ends[:-1], 1), raw.seconds)
        shuffles.append(Candidate("shuffled", {}, result=kind.score_outputs(outputs)))
    shuffled = float(np.mean([each.score for each in shuffles]))
    luck = math.sqrt(np.mean([standard_error(each) ** 2 for each in shuffles[:_N_ERRORS_AVERAGED]]))
    # Pairing helps where the model mostly agrees with the fixed answer, and else only adds noise.
    error = min(standard_error(top), standard_error(fixed, top))
    is_better = top.score - shuffled > _CLEAR_GAP * luck and gap(top, fixed) > _CLEAR_GAP * error
    return {fixed.name: fixed.score, "shuffled": shuffled}, is_better
