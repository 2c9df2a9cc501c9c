"""Make scikit-learn's estimators work under another version of it than the one that stored them."""

import inspect
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

_DEPRECATED = "deprecated"


def logistic_regression(C: float, **options: Any) -> LogisticRegression:
    """From scikit-learn 1.10, the regularization is ``alpha``, and setting ``C`` is deprecated."""
    model = LogisticRegression(**options)
    return model.set_params(**{"alpha": 1 / C} if hasattr(model, "alpha") else {"C": C})


def adapt_stored(value: Any) -> None:
    """Give each of scikit-learn's estimators inside ``value`` the parameters of this version.

    scikit-learn restores an estimator's attributes as they were. If a parameter has been added
    since, ``get_params`` fails, and with it ``repr`` and ``clone``.
    """
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if not isinstance(item, list | tuple | dict | BaseEstimator) or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, BaseEstimator):
            if getattr(type(item).__init__, "__module__", "").startswith("sklearn."):
                _adapt(item)
            item = vars(item)
        pending += item.values() if isinstance(item, dict) else item


def _adapt(estimator: Any) -> None:
    state, parameters = vars(estimator), inspect.signature(type(estimator)).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    if isinstance(estimator, LogisticRegression) and ("alpha" in state) != ("alpha" in defaults):
        _translate_logistic(state, defaults)
    if isinstance(estimator, Pipeline) and state.get("transform_input") == ("X_val",):
        del state["transform_input"]  # the default from 1.10, which earlier versions refuse
    for name, default in defaults.items():
        is_unset = name not in state or (type(state[name]) is str and state[name] == _DEPRECATED)
        if is_unset:
            state[name] = default


def _translate_logistic(state: dict[str, Any], defaults: dict[str, Any]) -> None:
    """Carry a ``LogisticRegression`` across 1.10. What is removed here gets its default."""
    if "alpha" in defaults:
        state["alpha"] = 1 / state.pop("C")
        former_defaults = {"dual": False, "intercept_scaling": 1, "solver": "lbfgs"}
    else:
        alpha = state.pop("alpha")
        if state["C"] == _DEPRECATED:
            state["C"] = 1 / alpha if alpha else float("inf")
        former_defaults = {"solver": "auto"}
    for name, default in former_defaults.items():
        if state.get(name) == default:
            del state[name]
