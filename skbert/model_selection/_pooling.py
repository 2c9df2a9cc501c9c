"""Score the folds' predictions together, where a fold alone lacks a class.

A metric that averages over classes means something else in such a fold: with the rare class
absent, always guessing the common one has a balanced accuracy of 1.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from skbert.utils.private_api import response_methods
from skbert.utils.target import Target
from skbert.utils.warnings import ignoring

_NO_CHANCE = {"predict_proba": 0.0, "decision_function": -1e30}


def record_outputs(model: Any, X: Any, scorers: list[Any], target: Target) -> dict[str, Any]:
    """Return what the scorers would ask of a model, with a column for each of all the classes."""
    outputs = {}
    for scorer in scorers:
        methods = response_methods(scorer)
        method = next((name for name in methods if hasattr(model, name)), methods[0])
        if method != "predict" and method not in outputs:
            outputs[method] = _for_all_classes(getattr(model, method)(X), model, method, target)
    return outputs


def pooled_by_fold(
    score: Callable[[Any, np.ndarray, Target], dict[str, float]],
    outputs: list[dict[str, Any]],
    tests: list[np.ndarray],
    target: Target,
) -> dict[str, np.ndarray]:
    """Return a value for each metric and fold. Their mean is the metric of all folds' outputs.

    The values are the jackknife's: each says how far the metric moves without that fold. So
    standard errors and paired tests can treat them as ordinary scores of folds.
    """
    target, n_folds = target.take(np.concatenate(tests)), len(tests)
    fold_of = np.repeat(np.arange(n_folds), [len(test) for test in tests])
    model = _Recorded({name: np.concatenate([o[name] for o in outputs]) for name in outputs[0]})
    model.classes_ = (
        np.tile([0, 1], (len(target.classes), 1)) if target.is_multilabel else target.classes
    )
    members, without = target.members(), []
    whole = score(model, np.arange(len(target)), target)
    with ignoring(Warning):  # they would repeat for each fold
        for fold in range(n_folds):
            kept = fold_of != fold
            # The last rows of a class stay, or the metric would again mean something else.
            rows = np.flatnonzero(kept | members[:, ~members[kept].any(axis=0)].any(axis=1))
            without.append(score(model, rows, target.take(rows)))
    parts = {name: np.array([each[name] for each in without]) for name in whole}
    return {name: whole[name] + (n_folds - 1) * (p.mean() - p) for name, p in parts.items()}


def _for_all_classes(values: Any, model: Any, method: str, target: Target) -> np.ndarray:
    if isinstance(values, list):  # several labels, each with a column for the values that it had
        return np.column_stack([v @ (c == 1) for v, c in zip(values, model.classes_, strict=True)])
    if target.is_multilabel or len(model.classes_) == len(target.classes):
        return values
    filled = np.full((len(values), len(target.classes)), _NO_CHANCE[method])
    known = np.searchsorted(target.classes, model.classes_)
    filled[:, known] = np.column_stack([-values, values]) if values.ndim == 1 else values
    return filled


class _Recorded(ClassifierMixin, BaseEstimator):
    """A classifier whose input is the positions of rows, and whose outputs are on record."""

    classes_: Any

    def __init__(self, outputs: dict[str, np.ndarray]) -> None:
        self.outputs = outputs

    def __getattr__(self, method: str) -> Any:
        if method not in self.__dict__.get("outputs", ()):
            raise AttributeError(method)

        def look_up(rows: np.ndarray) -> np.ndarray:
            return self.outputs[method][rows]

        look_up.__name__ = method  # scikit-learn tells the methods apart by name
        return look_up
