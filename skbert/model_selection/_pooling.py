"""Score the folds' predictions together, where a fold alone lacks a class.

A metric that averages over classes means something else in such a fold: with the rare class
absent, always guessing the common one has a balanced accuracy of 1.
"""

from typing import Any

import numpy as np

from skbert.ensemble import proba_of
from skbert.model_selection._fold_results import PREDICTED, RAW, FoldResult, decode_predictions
from skbert.model_selection._folds import Fold
from skbert.model_selection._recorded import recorded_model
from skbert.model_selection._scoring import Scoring
from skbert.utils.private_api import response_methods
from skbert.utils.target import Target
from skbert.utils.warnings import ignoring

# What a model gives a class that its training rows lacked.
_FOR_UNSEEN_CLASS = {"predict_proba": 0.0, "decision_function": -1e30}


def outputs_for_scorers(model: Any, X: Any, scoring: Scoring, target: Target) -> dict[str, Any]:
    """Return what the scorers would ask of a model, with a column for each of all the classes."""
    outputs = {}
    for scorer in scoring.of_outputs.values():
        methods = response_methods(scorer)
        method = next((name for name in methods if hasattr(model, name)), methods[0])
        if method != PREDICTED and method not in outputs:
            outputs[method] = _for_all_classes(model, method, X, target)
    return outputs


def add_pooled_scores(
    results: list[FoldResult], folds: list[Fold], scoring: Scoring, target: Target
) -> None:
    """Give each fold scores whose mean is the metric of all folds' outputs together.

    They are the jackknife's pseudo-values: each says how far the metric moves without that fold.
    So standard errors and paired comparisons can treat them as ordinary scores of folds.
    """
    tests, scoring = [test for _, test in folds], scoring.split()[0]
    target, n_folds = target.take(np.concatenate(tests)), len(tests)
    fold_of = np.repeat(np.arange(n_folds), [len(test) for test in tests])
    methods = results[0].outputs.keys() - {RAW}
    outputs = {name: np.concatenate([r.outputs[name] for r in results]) for name in methods}
    outputs[PREDICTED] = decode_predictions(outputs[PREDICTED], target)
    model, members, without = recorded_model(outputs, target), target.members(), []
    whole = scoring.of_model(model, np.arange(len(target)), target)[0]
    del whole["accuracy"]  # a mean over rows, which any fold gives rightly
    with ignoring(Warning):  # they would repeat for each fold
        for fold in range(n_folds):
            kept = fold_of != fold
            # The last rows of a class stay, or the metric would again mean something else.
            rows = np.flatnonzero(kept | members[:, ~members[kept].any(axis=0)].any(axis=1))
            without.append(scoring.of_model(model, rows, target.take(rows))[0])
    for name, score in whole.items():
        parts = np.array([scores[name] for scores in without])
        for result, shift in zip(results, (n_folds - 1) * (parts.mean() - parts), strict=True):
            result.scores[name] = score + shift


def _for_all_classes(model: Any, method: str, X: Any, target: Target) -> np.ndarray:
    values = proba_of(model, X) if method == "predict_proba" else model.decision_function(X)
    if target.is_multilabel or len(model.classes_) == len(target.classes):
        return values
    filled = np.full((len(values), len(target.classes)), _FOR_UNSEEN_CLASS[method])
    known = np.searchsorted(target.classes, model.classes_)
    filled[:, known] = np.column_stack([-values, values]) if values.ndim == 1 else values
    return filled
