"""A model's predictions and probabilities as a table, from one pass through its encoder."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from skbert.ensemble import table_model_in
from skbert.exceptions import InputError
from skbert.utils.confidence import confidence_of
from skbert.utils.label_lists import as_matrix, label_names_of

_N_WORDS = 3


def predict_table(
    model: Any,
    X: Any,
    *,
    top: int | None = None,
    min_confidence: float | None = None,
    explain: bool = False,
) -> pd.DataFrame:
    """Return what ``skbert predict`` adds to a file: ``prediction``, and each class's probability.

    If the model was fitted on lists of label names, each prediction is such a list. A search's
    winner adds ``abstain_reason``, which is empty where the prediction can be used.

    Parameters
    ----------
    model : fitted estimator, Pipeline or search
    X : what the model takes
    top : int, optional
        Give only this many classes a row, the likeliest first: ``top_1``, ``top_1_probability``
        and so on.
    min_confidence : float, optional
        Add a column ``confidence``, and leave the prediction None where it is lower.
        :meth:`ModelSearchCV.threshold` finds a value.
    explain : bool, default=False
        Add a column ``explanation``, with the three words or columns that speak most for the
        prediction. :func:`skbert.inspection.explain` gives all the weights.
    """
    if top is not None and not (isinstance(top, Integral) and top >= 1):
        raise InputError("{option} must be 1 or more; got {value!r}.", option="top", value=top)
    if min_confidence is not None and not (
        isinstance(min_confidence, Real) and (0 <= min_confidence <= 1 or min_confidence == np.inf)
    ):
        message = "{option} must be a probability; got {value!r}."
        raise InputError(message, option="min_confidence", value=min_confidence)
    predicted, proba, classes, reasons = predictions_of(model, X)
    table = pd.DataFrame(predicted)
    table.columns = ["prediction"] if predicted.ndim == 1 else [f"prediction_{k}" for k in table]
    if proba is None and (top is not None or min_confidence is not None):
        message = "{option} needs probabilities, and this model gives none. Leave it out."
        raise InputError(message, option="min_confidence" if top is None else "top")
    if proba is not None and min_confidence is not None:
        confidence = confidence_of(proba, as_matrix(predicted, label_names_of(model)), classes)
        table = table.astype(object)
        table[confidence < min_confidence] = None
        table["confidence"] = confidence.round(8)
    if proba is not None and top is None:
        names = [f"probability_{label}" for label in classes]
        table = table.join(pd.DataFrame(proba.round(8), columns=names))
    elif proba is not None:
        for rank, columns in enumerate(np.argsort(-proba, axis=1, kind="stable").T[:top], 1):
            table[f"top_{rank}"] = classes[columns]
            table[f"top_{rank}_probability"] = proba[np.arange(len(columns)), columns].round(8)
    # These come last, so that the other columns keep their positions.
    if reasons is not None:
        table["abstain_reason"] = reasons
    if explain:
        table["explanation"] = _explanations(model, X, predicted)
    return table


def _explanations(model: Any, X: Any, predicted: np.ndarray) -> list[str]:
    from skbert.inspection import explain

    words = explain(model, X, labels=predicted).query("weight > 0")
    if (table := table_model_in(model)) is not None:
        is_cell = words.column.isin(table.columns_)
        words.loc[is_cell, "word"] = words.column[is_cell] + "=" + words.word[is_cell]
    words = words.sort_values("weight", ascending=False, kind="stable")
    tops = words.drop_duplicates(["row", "word"]).groupby("row").head(_N_WORDS)
    joined = tops.groupby("row").word.agg(", ".join)
    return [joined.get(row, "") for row in range(len(predicted))]


def predictions_of(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray | None, Any, Any]:
    """Return the predictions; and if the model has them, probabilities, classes and reasons."""
    model, reasons = getattr(model, "best_estimator_", model), None
    while hasattr(model, "steps"):
        X = model[:-1].transform(X) if len(model) > 1 else X
        model = model[-1]
    if hasattr(model, "__skbert_rule__") and model.__skbert_rule__() is not None:
        predicted, proba, _, reasons = model.judge(X)
    elif hasattr(model, "predict_with_proba"):
        predicted, proba = model.predict_with_proba(X)
    else:
        predicted = np.asarray(model.predict(X))
        proba = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    proba = proba.astype(float) if isinstance(proba, np.ndarray) else None
    return predicted, proba, getattr(model, "classes_", None), reasons
