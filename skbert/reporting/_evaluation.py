"""Score a fitted model on labelled rows."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import is_regressor

from skbert._confidence import calibration_error, confidence_of
from skbert._label_lists import as_matrix, label_names_of
from skbert._target import Target, find_positive
from skbert._warnings import ignoring, warn
from skbert.exceptions import DataWarning, InputError
from skbert.reporting._models import on_confidence
from skbert.reporting._predictions import predictions_of
from skbert.reporting._report import Report, describe_file
from skbert.text import Spans, digests_of, read_texts, spans_if_any

_MIN_CHANCE = 1e-15


def evaluate(
    model: Any, X: Any, y: Any, *, positive: Any = None, warnings: list[str] | None = None
) -> Report:
    """Score a fitted model on labelled rows, and check that those are a fair test.

    A ``DataWarning`` names the labels that the model never saw; their rows count as wrong. For a
    search's winner, another counts the rows that it was trained on.

    Parameters
    ----------
    model : fitted estimator, Pipeline or search
    X : what the model takes
    y : array-like of shape (n,) or (n, k)
        Strings match the classes that print the same, so "1" is the class 1. Lists of names, for a
        model that was fitted on such.
    positive : label, optional
        One of two classes. Adds its ``f1``, ``precision``, ``recall`` and ``average_precision``.
    warnings : list of str, optional
        Shown in place of its own.

    Returns
    -------
    Report
        Its ``to_dict()`` has ``n_rows``, and ``scores`` under scikit-learn's names.
    """
    model = getattr(model, "best_estimator_", model)
    predicted, chances, classes = predictions_of(model, X)
    task = "regression" if is_regressor(model) else "classification"
    names = label_names_of(model)
    target = Target.read(y, len(predicted), task, may_be_constant=True, label_names=names)
    if names is None and target.label_names is not None:
        raise ValueError(
            "These rows have lists of labels, but the model was not fitted on such. Give the "
            "labels in the form that it learned."
        )
    y, predicted = target.y, as_matrix(predicted, target.label_names)
    if names is not None and chances is not None:  # a label that it never saw has no chance
        chances = np.pad(chances, [(0, 0), (0, y.shape[1] - len(names))])
    if y.shape != predicted.shape:
        raise ValueError(f"The model predicts the shape {predicted.shape}, but y has {y.shape}.")
    if target.is_single_label and not (y.dtype.kind in "biuf" and classes.dtype.kind in "biuf"):
        y, predicted, classes = (
            np.asarray(labels).astype(str) for labels in (y, predicted, classes)
        )
    unseen, is_unseen = _find_unseen(target, y, classes)
    spans = spans_if_any(X)
    known = _rows_trained_on(model, X, spans)
    problems = _problems(is_unseen, unseen, classes, known)
    for problem in problems:
        warn(problem, stacklevel=2)
    held: dict[str, Any] = {}
    if chances is not None:
        held = {
            "rows": np.arange(len(y)),
            "confidence": confidence_of(chances, predicted, classes),
            "of_label": confidence_of(chances, y, classes),
            "is_right": (predicted == y).reshape(len(y), -1).all(axis=1),
            "weights": np.ones(len(y)),
        }
    scores = _scores(target, y, predicted, chances, classes)
    if positive is not None:
        positive = find_positive(positive, classes if target.is_single_label else None)
        scores |= _scores_of_one(positive, y, predicted, chances, classes)
    name, score = next(iter(scores.items()))
    figure = "not defined" if score is None else f"{score:.3f}"
    answer = f"On these {len(y):,} rows the model's {name} is {figure}"
    if name == "accuracy" and score is not None:
        answer += f" ± {math.sqrt(score * (1 - score) / len(y)):.3f}"
    result = {
        "n_rows": len(y),
        **describe_file(X, len(y)),
        "task": target.kind if target.is_multilabel else task,
        "classes": None if classes is None else [str(label) for label in classes],
        "model": None,
        "scores": scores,
        "calibration_error": calibration_error(
            held["confidence"], held["is_right"], held["weights"]
        )
        if held
        else None,
        "unseen_labels": [str(label) for label in unseen],
        "n_rows_trained_on": None if known is None else len(known),
        "warnings": [str(problem) for problem in problems] if warnings is None else list(warnings),
        "recommendation": [text for text in (f"{answer}.", on_confidence(held, "Here")) if text],
        "cv_predictions": target.as_given(predicted).tolist(),
        "held_out": held,
    }
    if spans is not None:
        result["n_texts"] = len(spans.texts)
    return Report(result, None, X, target.as_given(y))


def _rows_trained_on(model: Any, X: Any, spans: Spans | None) -> list[int] | None:
    if not hasattr(model, "text_digests_"):
        return None
    if spans is not None:
        digests = digests_of([(text,) for text in spans.texts])[spans.text_ids]
        return np.flatnonzero(np.isin(digests, model.text_digests_)).tolist()
    for pairs in (False, True):
        with suppress(ValueError):  # a table with other columns too
            digests = digests_of(read_texts(X, pairs=pairs))
            return np.flatnonzero(np.isin(digests, model.text_digests_)).tolist()
    return None


def _find_unseen(target: Target, y: np.ndarray, classes: Any) -> tuple[list[Any], Any]:
    """Return the labels that the model lacks, and which rows have one."""
    if target.is_single_label:
        return np.setdiff1d(y, classes).tolist(), ~np.isin(y, classes)
    if target.label_names is None:
        return [], np.zeros(len(y), dtype=bool)
    return target.label_names[len(classes) :].tolist(), y[:, len(classes) :].any(axis=1)


def _problems(
    is_unseen: np.ndarray, unseen: list[Any], classes: Any, known: list[int] | None
) -> list[Any]:
    found = []
    if unseen:
        rows = np.flatnonzero(is_unseen).tolist()
        fields = {"labels": _listed(unseen), "rows": rows, "n": len(rows)}
        if is_unseen.all():
            message = "The model knows none of these labels: {labels}. It has {classes}. "
            message += "Check that this is the right column."
            raise InputError(message, classes=_listed(classes.tolist()), **fields)
        message = "The model never saw the label(s) {labels}. Their {n} row(s) count as wrong."
        found.append(DataWarning(message, **fields))
    if known:
        message = (
            "The model was trained on {n} of these {total} texts (the first is {place}), which "
            "inflates its scores. Test it on other rows."
        )
        found.append(
            DataWarning(
                message, rows=known, n=len(known), total=len(is_unseen), place=f"row {known[0]}"
            )
        )
    return found


def _listed(labels: list[Any]) -> str:
    more = f" and {len(labels) - 10} more" if len(labels) > 10 else ""
    return ", ".join(f"{label!r:.40}" for label in labels[:10]) + more


def _scores_of_one(
    positive: Any, y: Any, predicted: Any, chances: Any, classes: Any
) -> dict[str, float | None]:
    truth = y == positive
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, predicted == positive, average="binary", zero_division=0
    )
    scores: dict[str, float | None] = {"f1": f1, "precision": precision, "recall": recall}
    if chances is not None and truth.any():
        own = chances[:, classes.tolist().index(positive)]
        scores["average_precision"] = float(metrics.average_precision_score(truth, own))
    return scores


def _scores(
    target: Target, y: Any, predicted: Any, chances: Any, classes: Any
) -> dict[str, float | None]:
    with ignoring(Warning):  # of classes that are never predicted, or that y lacks
        if target.is_regression:
            scores = {
                "r2": metrics.r2_score(y, predicted),
                "neg_mean_absolute_error": -metrics.mean_absolute_error(y, predicted),
                "neg_root_mean_squared_error": -metrics.root_mean_squared_error(y, predicted),
            }
        else:
            scores = {"accuracy": metrics.accuracy_score(y, predicted)}
            if target.is_single_label:
                scores["balanced_accuracy"] = metrics.balanced_accuracy_score(y, predicted)
            for average in ("macro", "weighted" if target.is_single_label else "micro"):
                scores[f"f1_{average}"] = metrics.f1_score(
                    y, predicted, average=average, zero_division=0
                )
        if target.is_single_label and chances is not None and np.isin(y, classes).all():
            scores["neg_log_loss"] = np.log(
                np.maximum(confidence_of(chances, y, classes), _MIN_CHANCE)
            ).mean()
            if len(classes) == 2:
                scores["roc_auc"] = metrics.roc_auc_score(y == classes[1], chances[:, 1])
    return {name: float(value) if np.isfinite(value) else None for name, value in scores.items()}
