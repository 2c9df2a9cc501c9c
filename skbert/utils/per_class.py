"""How a classifier does on each class, and which classes it never predicts."""

from typing import Any

import numpy as np

from skbert.exceptions import NeverPredictedWarning
from skbert.utils.confidence import calibration_error

_NAMES_LISTED = 5


def score_each_class(
    y: np.ndarray,
    predicted: np.ndarray,
    classes: Any,
    weights: np.ndarray,
    proba: Any = None,
    is_answered: Any = None,
) -> list[dict[str, Any]]:
    """Return a row of plain data for each class or label. A score that is not defined is None.

    ``y`` and ``predicted`` hold a class for each row, or are 0/1 matrices with a column for each of
    ``classes``. ``support`` and ``n_predicted`` count rows; the scores are weighted. ``proba`` may
    lack the last columns, for classes that the model never saw. With ``is_answered``, ``coverage``
    is the share of a class's rows that are answered, and ``answered_accuracy`` is of those.
    """
    rows, is_counted = [], weights > 0
    codes = {label: code for code, label in enumerate(np.asarray(classes).tolist())}
    is_right = (y == predicted).reshape(len(y), -1).all(axis=1)
    if y.ndim == 1:
        y, predicted = (np.array([codes[label] for label in a.tolist()]) for a in (y, predicted))
    for label, code in codes.items():
        is_true, is_said = (a == code if a.ndim == 1 else a[:, code] == 1 for a in (y, predicted))
        true, said, hits = (float(weights[f].sum()) for f in (is_true, is_said, is_true & is_said))
        has_proba = proba is not None and code < proba.shape[1]
        error = calibration_error(proba[:, code], is_true, weights) if has_proba else None
        rows.append(
            {
                "class": str(label),
                "precision": hits / said if said else None,
                "recall": hits / true if true else None,
                "f1": 2 * hits / (true + said) if true + said else None,
                "support": int((is_true & is_counted).sum()),
                "n_predicted": int((is_said & is_counted).sum()),
                "calibration_error": error,
            }
        )
        if is_answered is not None:
            answered, right = (
                float(weights[is_true & is_answered & f].sum()) for f in (True, is_right)
            )
            rows[-1]["coverage"] = answered / true if true else None
            rows[-1]["answered_accuracy"] = right / answered if answered else None
            rows[-1]["n_answers"] = int((is_said & is_answered & is_counted).sum())
    return rows


def list_classes(rows: list[dict[str, Any]]) -> str:
    """Name the classes of the first few of these rows, and count the others."""
    listed = ", ".join(f"{row['class']!r:.40}" for row in rows[:_NAMES_LISTED])
    return f"{listed} and {len(rows) - _NAMES_LISTED} more" if rows[_NAMES_LISTED:] else listed


def never_predicted(
    per_class: list[dict[str, Any]], scoring: str | None, *, is_multilabel: bool
) -> NeverPredictedWarning | None:
    """Return a warning if some class has rows and no prediction. ``scoring`` chose the model."""
    missed = [row for row in per_class if row["support"] and not row["n_predicted"]]
    if not missed:
        return None
    missed.sort(key=lambda row: -row["support"])
    listed = list_classes(missed)
    metric = "f1_macro" if is_multilabel else "balanced_accuracy"
    advice = f"To count every class equally, fit with {{option:{metric!r}}} and "
    advice += "{class_weight_option:'balanced'}."
    if scoring in ("f1_macro", "balanced_accuracy"):
        advice = "Add rows of such a class, or merge it with another. If it is rare, "
        advice += "{class_weight_option:'balanced'} helps too."
    return NeverPredictedWarning(
        "The model never predicts {listed}, though that is the label of {n:,} row(s). " + advice,
        classes=[row["class"] for row in missed],
        listed=listed,
        n=sum(row["support"] for row in missed),
        option="scoring",
        class_weight_option="class_weight",
    )
