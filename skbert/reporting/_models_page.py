"""What the pages of a model search and of an evaluation share: confidence and mistakes."""

from typing import Any

import numpy as np

from skbert import plot
from skbert.reporting._highlights import highlight
from skbert.reporting._html import N_EXAMPLES, as_sets, confusion, largest_errors, shown_rows


def model_page(result: Any, model: Any, X: Any, y: Any, **displays: Any) -> dict[str, Any]:
    if held := result.held_out:
        rows, weights = (held["confidence"], held["is_right"]), held["weights"]
        displays["reliability"] = plot.ReliabilityDisplay(*rows, weights=weights)
        displays["coverage"] = plot.CoverageDisplay(*rows, weights=weights)
    mistakes = {} if y is None else _mistakes(result, X, y)
    if model is not None and X is not None and mistakes.get("examples"):
        highlight(mistakes["examples"], model, X, result.cv_predictions)
    return {"template": "models.html", "displays": displays} | mistakes


def _mistakes(result: Any, X: Any, y: Any) -> dict[str, Any]:
    target = result.read_target(y)
    labels: Any = target.y
    predicted, held = result.cv_predictions, result.held_out
    if target.is_regression and labels.ndim == 2:
        return {}
    if target.is_multilabel:
        labels, predicted = (as_sets(rows, target) for rows in (labels.tolist(), predicted))
    rows, unit = shown_rows(X, labels, predicted)
    tested, found = rows[rows.predicted.notna()], {"unit": unit}
    if target.is_regression:
        return found | largest_errors(tested)
    if target.is_single_label:
        found |= confusion(tested, sorted({*tested.label, *tested.predicted}))
    if held:
        support = held.get("support", held["of_label"])  # an earlier release stored none
        judged = rows.iloc[held["rows"]].assign(confidence=held["confidence"], support=support)
        wrong = judged[~np.array(held["is_right"])].sort_values("support", kind="stable")
        wrong = wrong[(wrong.text == "") | ~wrong.text.duplicated()]
        found |= {"examples": wrong[:N_EXAMPLES].to_dict("records")}
    return found
