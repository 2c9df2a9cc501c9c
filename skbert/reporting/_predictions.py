"""A model's predictions and probabilities as a table, from one pass through its encoder."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from skbert.exceptions import InputError
from skbert.utils.confidence import confidence_of
from skbert.utils.label_lists import as_matrix, label_names_of


def predict_table(
    model: Any, X: Any, *, top: int | None = None, min_confidence: float | None = None
) -> pd.DataFrame:
    """Return what ``skbert predict`` adds to a file: ``prediction``, and each class's probability.

    If the model was fitted on lists of label names, each prediction is such a list.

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
    """
    if top is not None and not (isinstance(top, Integral) and top >= 1):
        raise InputError("{option} must be 1 or more; got {value!r}.", option="top", value=top)
    if min_confidence is not None and not (
        isinstance(min_confidence, Real) and (0 <= min_confidence <= 1 or min_confidence == np.inf)
    ):
        message = "{option} must be a probability; got {value!r}."
        raise InputError(message, option="min_confidence", value=min_confidence)
    predicted, proba, classes = predictions_of(model, X)
    table = pd.DataFrame(predicted)
    table.columns = ["prediction"] if predicted.ndim == 1 else [f"prediction_{k}" for k in table]
    if proba is None:
        if top is not None or min_confidence is not None:
            message = "{option} needs probabilities, and this model gives none. Leave it out."
            raise InputError(message, option="min_confidence" if top is None else "top")
        return table
    if min_confidence is not None:
        confidence = confidence_of(proba, as_matrix(predicted, label_names_of(model)), classes)
        table = table.astype(object)
        table[confidence < min_confidence] = None
        table["confidence"] = confidence.round(8)
    if top is None:
        names = [f"probability_{label}" for label in classes]
        return table.join(pd.DataFrame(proba.round(8), columns=names))
    for rank, columns in enumerate(np.argsort(-proba, axis=1, kind="stable").T[:top], 1):
        table[f"top_{rank}"] = classes[columns]
        table[f"top_{rank}_probability"] = proba[np.arange(len(columns)), columns].round(8)
    return table


def predictions_of(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray | None, Any]:
    """Return the predictions, the probabilities and the classes. The last two may be None."""
    model = getattr(model, "best_estimator_", model)
    while hasattr(model, "steps"):
        X = model[:-1].transform(X) if len(model) > 1 else X
        model = model[-1]
    if hasattr(model, "predict_with_proba"):
        predicted, proba = model.predict_with_proba(X)
    else:
        predicted = np.asarray(model.predict(X))
        proba = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    proba = proba.astype(float) if isinstance(proba, np.ndarray) else None
    return predicted, proba, getattr(model, "classes_", None)
