"""Score a fitted model on labelled rows."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from skbert.cache import check_cache
from skbert.ensemble import OFF_TOPIC, table_model_in
from skbert.exceptions import DataWarning, InputError
from skbert.model_selection import Result, find_training_rows, rule_of
from skbert.reporting._confidence import calibration_errors, on_abstaining, on_confidence
from skbert.reporting._metrics import Answers
from skbert.reporting._predictions import predictions_of
from skbert.reporting._report import Report
from skbert.reporting._text import figures_for
from skbert.text import Spans, read_texts, spans_if_any
from skbert.utils.confidence import answered_rows, judge_confidence, label_support
from skbert.utils.label_lists import as_matrix, label_names_of
from skbert.utils.labels import spelled_as
from skbert.utils.per_class import never_predicted, score_each_class
from skbert.utils.target import Target, find_positive
from skbert.utils.warnings import warn
from skbert.utils.wording import OptionWording

_UNCHECKED = (
    "These rows could not be checked against the model's training texts. That needs the cache of "
    "the search that made it, and rows that hold nothing but their texts."
)


@dataclass(kw_only=True)
class Evaluation(Result):
    type = "evaluation"

    scores: dict[str, float | None]
    unseen_labels: list[str]
    unscored_labels: list[str]
    n_rows_trained_on: int | None
    held_out: dict[str, Any]
    n_off_topic: int | None = None


class EvaluationReport(Report):
    _result: Evaluation

    def _score_table(self) -> list[list[str]]:
        scores = self._result.scores.items()
        rows = ([name, "-" if score is None else f"{score:.4g}", ""] for name, score in scores)
        return [["metric", "score", ""], *rows]

    def _page_contents(self) -> dict[str, Any]:
        from skbert.reporting._models_page import model_page

        return model_page(self._result, self._search, self._X, self._y) | {
            "question": "How good is the model on",
            "table_id": "scores",
            "predictor": "The model, on these rows",
            "unscored": [],
            "code": None,
        }


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    labels: Any = None,
    cache: Any = "user",
    warnings: list[str] | None = None,
    word_option: OptionWording | None = None,
) -> Report:
    """Score a fitted model on labelled rows, and check that those are a fair test.

    For a search's winner it leads with the metric that chose it, and a ``DataWarning`` counts the
    rows that it was trained on. Another names the labels that the model never saw; their rows count
    as wrong.

    Parameters
    ----------
    model : fitted estimator, Pipeline or search
    X : what the model takes
    y : array-like of shape (n,) or (n, k)
        Labels match the classes of equal value, so "1.0" is the class 1 and "true" is True. Lists
        of names, for a model that was fitted on such.
    positive : label, optional
        One of two classes. Adds its ``f1``, ``precision``, ``recall`` and ``average_precision``.
        The default is that of the search.
    labels : list of str, optional
        With lists of names, the labels that these rows were marked for. The model's others are not
        scored.
    cache : "user", path or None, default="user"
        The search's cache folder, which knows the training texts. The memory of this process is
        asked in any case.
    warnings : list of str, optional
        Shown in place of its own.
    word_option : callable, optional
        As in :func:`skbert.report`.

    Returns
    -------
    Report
        Its ``to_dict()`` has ``n_rows``, ``scores`` under scikit-learn's names, the ``baselines``
        of guessing, and the scores ``per_class``.
    """
    check_cache(cache)
    model = getattr(model, "best_estimator_", model)
    answers, reasons = _read_answers(model, X, y)
    unscored: list[str] = []
    if labels is not None:
        answers, unscored = _only_labels(answers, labels)
    table = table_model_in(model)
    target, classes, spans = answers.target, answers.classes, None if table else spans_if_any(X)
    positive = getattr(model, "positive_class_", None) if positive is None else positive
    if positive is not None:
        positive = find_positive(positive, classes if target.is_single_label else None)
        answers = replace(answers, positive=positive)
    unseen, is_unseen = _find_unseen(target, classes)
    known = _rows_trained_on(model, table.texts_of(X) if table else X, spans, cache)
    problems = _problems(is_unseen, unseen, classes, known, unscored)
    scores = _scores(answers, getattr(model, "scoring_", None))
    metric, per_class, held = next(iter(scores)), [], _confidence(answers)
    n_off_topic = (
        None if getattr(model, "off_topic", None) is None else int((reasons == OFF_TOPIC).sum())
    )
    is_answered = answered_rows(held, None) if held else None
    if getattr(model, "min_confidence", None) is not None:
        is_answered = held["is_answered"] = reasons == ""
    if not target.is_regression:
        names = [*classes.tolist(), *unseen]
        per_class = score_each_class(
            target.y, answers.predicted, names, target.weights, answers.proba, is_answered
        )
    # No other fit would help with a label that the model never saw.
    per_seen_class = per_class[: len(per_class) - len(unseen)]
    missed = never_predicted(per_seen_class, metric, is_multilabel=target.is_multilabel)
    for problem in filter(None, [*problems, missed]):
        warn(problem)
    result = Evaluation(
        n_rows=len(target),
        n_texts=None if spans is None else len(spans.texts),
        task="classification" if target.is_single_label else target.kind,
        classes=None if classes is None else [str(label) for label in classes],
        scoring=metric,
        scores=scores,
        baselines=answers.baselines(metric),
        per_class=per_class,
        unseen_labels=[str(label) for label in unseen],
        unscored_labels=unscored,
        n_rows_trained_on=None if known is None else len(known),
        cv_predictions=target.as_given(answers.predicted).tolist(),
        held_out=held,
        n_off_topic=n_off_topic,
        **rule_of(model),
    )
    paragraphs = [
        _headline(metric, scores[metric], result.baselines, len(target)),
        missed and missed.reword(word_option),
        on_confidence(result, "Here"),
        on_abstaining(result, word_option, n_off_topic),
        _UNCHECKED if known is None and hasattr(model, "training_id_") else "",
    ]
    findings = calibration_errors(result) | {
        "warnings": [str(problem) for problem in problems] if warnings is None else list(warnings),
        "recommendation": [paragraph for paragraph in paragraphs if paragraph],
    }
    return EvaluationReport(result, model, X, target.as_given(target.y), **findings)


def _read_answers(model: Any, X: Any, y: Any) -> tuple[Answers, Any]:
    """Return also the model's reasons to abstain, if it has a rule."""
    predicted, proba, classes, reasons = predictions_of(model, X)
    task = "regression" if is_regressor(model) else "classification"
    names = label_names_of(model)
    target = Target.read(y, len(predicted), task, may_be_constant=True, label_names=names)
    if names is None and target.label_names is not None:
        raise ValueError(
            "These rows have lists of labels, but the model was not fitted on such. Give the "
            "labels in the form that it learned."
        )
    y, predicted = target.y, as_matrix(predicted, target.label_names)
    if names is not None and proba is not None:  # a label that it never saw has the probability 0
        proba = np.pad(proba, [(0, 0), (0, y.shape[1] - len(names))])
    if y.shape != predicted.shape:
        raise ValueError(f"The model predicts the shape {predicted.shape}, but y has {y.shape}.")
    if target.is_single_label and not (y.dtype.kind in "biuf" and classes.dtype.kind in "biuf"):
        y = np.array(spelled_as(y, classes))
        predicted, classes = (np.asarray(each).astype(str) for each in (predicted, classes))
        target = Target.read(y, len(y), task, may_be_constant=True)
    if target.is_multilabel and names is None:  # scikit-learn's models name the columns variously
        classes = target.classes
    return Answers(target, predicted, proba, classes), reasons


def _only_labels(answers: Answers, labels: Any) -> tuple[Answers, list[str]]:
    """Keep some columns of a multilabel model. Return also the names of the others."""
    target, classes = answers.target, answers.classes
    if target.label_names is None or (is_kept := np.isin(target.names, list(labels))).sum() < 2:
        raise ValueError(
            "labels must name two or more labels of a model that predicts lists of names; got "
            f"{labels!r:.80}."
        )
    kept = replace(
        target,
        y=target.y[:, is_kept],
        classes=np.arange(is_kept.sum()),
        label_names=target.names[is_kept],
    )
    proba = None if answers.proba is None else answers.proba[:, is_kept]
    is_scored = is_kept[: len(classes)]
    answers = Answers(kept, answers.predicted[:, is_kept], proba, classes[is_scored])
    return answers, classes[~is_scored].tolist()


def _scores(answers: Answers, chosen_by: str | None) -> dict[str, float | None]:
    """Put the metric that chose the model first, if it can be computed here."""
    scores = answers.usual_scores()
    first = scores.get(chosen_by, answers.score(chosen_by)) if chosen_by else None
    return scores if chosen_by is None or first is None else {chosen_by: first} | scores


def _headline(metric: str, score: float | None, baselines: dict[str, float], n_rows: int) -> str:
    start = f"On these {n_rows:,} rows the model's {metric} is"
    if score is None:
        return f"{start} not defined."
    figure = figures_for(metric, score)
    error = f" ± {math.sqrt(score * (1 - score) / n_rows):.3f}" if metric == "accuracy" else ""
    guessing = f" Guessing scores {figure(max(baselines.values()))}." if baselines else ""
    return f"{start} {figure(score)}{error}.{guessing}"


def _confidence(answers: Answers) -> dict[str, Any]:
    if answers.proba is None:
        return {}
    judged = judge_confidence(answers.proba, answers.predicted, answers.target.y, answers.classes)
    target = answers.target
    if target.is_single_label:  # a label that the model never saw has no column, so pass its own
        own = np.repeat(judged["of_label"][:, None], len(target.classes), axis=1)
        judged["support"] = label_support(own, target.codes)
    else:
        judged["support"] = label_support(answers.proba, target.y)
    return {"rows": np.arange(len(answers.target)), **judged, "weights": answers.target.weights}


def _rows_trained_on(model: Any, X: Any, spans: Spans | None, cache: Any) -> list[int] | None:
    texts: Any = None if spans is None else [(spans.texts[text],) for text in spans.text_ids]
    for pairs in (False, True):
        with suppress(ValueError, TypeError):  # vectors, or a table with other columns too
            texts = texts or read_texts(X, pairs=pairs)
    is_known = texts and find_training_rows(model, texts, cache)
    return (
        None
        if is_known is None
        else [k for k in np.flatnonzero(is_known).tolist() if any(texts[k])]
    )


def _find_unseen(target: Target, classes: Any) -> tuple[list[Any], Any]:
    """Return the labels that the model lacks, and which rows have one."""
    y = target.y
    if target.is_single_label:
        return np.setdiff1d(y, classes).tolist(), ~np.isin(y, classes)
    if target.label_names is None:
        return [], np.zeros(len(y), dtype=bool)
    return target.label_names[len(classes) :].tolist(), y[:, len(classes) :].any(axis=1)


def _problems(
    is_unseen: np.ndarray,
    unseen: list[Any],
    classes: Any,
    known: list[int] | None,
    unscored: list[str],
) -> list[Any]:
    found = []
    if unscored:
        message = (
            "These rows were not marked for the model's label(s) {labels}, which are left out."
        )
        found.append(DataWarning(message, labels=_listed(unscored)))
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
