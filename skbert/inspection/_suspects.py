"""Rank a search's own rows by how likely their labels are to be wrong."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skbert.exceptions import TruncationWarning
from skbert.inspection._documents import texts_of
from skbert.inspection._vectors import joined_vectors
from skbert.metrics import nearest_of_other_classes
from skbert.text import digests_of
from skbert.utils.confidence import label_support
from skbert.utils.label_lists import label_names_of
from skbert.utils.readings import readings_of
from skbert.utils.target import Target
from skbert.utils.warnings import ignoring

_MAX_DUPLICATES_LISTED = 10


def suspect_labels(search: Any, X: Any, y: Any) -> pd.DataFrame:
    """Return all the rows that a search was fitted on, those with the likeliest wrong label first.

    A row is suspect if its label has a far lower out-of-fold probability than that label has in its
    other rows. So a class that the model never predicts is not suspect as a whole. Numbers are
    ranked by their out-of-fold errors. Rows that no fold tested come last, with no ``suspicion``.

    Parameters
    ----------
    search : fitted ModelSearchCV
    X, y : what it was fitted on, in the same order

    Returns
    -------
    DataFrame
        ``row`` is a position in ``X``. ``label`` is its label, and ``predicted`` the likeliest one.
        ``suspicion`` is near 1 if the label has no support, and 0 if it has the usual or more; for
        numbers it is the error. ``nearest_row`` is the most similar row with another label, which
        is ``nearest_label``, and ``similarity`` is their cosine. ``duplicates`` lists up to ten
        rows that have the same text and another label.

    Examples
    --------
    >>> import skbert
    >>> X, y = skbert.datasets.load_demo(return_X_y=True)
    >>> search = skbert.ModelSearchCV(["google/bert_uncased_L-2_H-128_A-2"], kinds=["ngrams"])
    >>> skbert.inspection.suspect_labels(search.fit(X, y), X, y).columns[:4].tolist()
    ['row', 'label', 'predicted', 'suspicion']
    """
    if not hasattr(search, "leaderboard"):
        raise TypeError(f"suspect_labels takes a fitted ModelSearchCV; got {search!r:.60}.")
    check_is_fitted(search, "best_estimator_")
    model, n_rows = search.best_estimator_, len(search.cv_predictions_)
    if len(texts := texts_of(model, X)) != n_rows:
        raise ValueError(
            f"X has {len(texts)} rows, but the search had {n_rows}. Pass the rows that it was "
            "fitted on, in the same order."
        )
    target = Target.read(y, n_rows, search.task, label_names=label_names_of(model))
    labels = _as_column(target.as_given(target.y))
    predicted, suspicion = (_of_numbers if target.is_regression else _of_classes)(search, target)
    found = pd.DataFrame({"row": range(n_rows), "label": labels, "predicted": predicted})
    found["suspicion"] = suspicion if target.is_regression else np.maximum(suspicion, 0)
    codes = pd.factorize(labels.map(repr))[0]
    with ignoring(TruncationWarning):
        vectors = joined_vectors(readings_of(model, X), n_rows)
    nearest, distances = nearest_of_other_classes(vectors, None if target.is_regression else codes)
    found["nearest_row"], found["nearest_label"] = nearest, labels.to_numpy()[nearest]
    found["similarity"] = 1 - distances
    found["duplicates"] = _disagreeing_duplicates(texts, codes)
    return found.iloc[np.argsort(-suspicion, kind="stable")].reset_index(drop=True)


def _as_column(values: np.ndarray) -> pd.Series:
    return pd.Series(values.tolist(), dtype=object)


def _of_numbers(search: Any, target: Target) -> tuple[pd.Series, np.ndarray]:
    predicted = np.ma.filled(search.cv_predictions_, np.nan)
    errors = np.abs(predicted - target.y).reshape(len(predicted), -1).max(axis=1)
    return _as_column(predicted), errors


def _of_classes(search: Any, target: Target) -> tuple[pd.Series, np.ndarray]:
    if (proba := search.cv_probabilities_) is None:
        raise ValueError(
            "This search is from an earlier release, which kept too little. Fit it again."
        )
    if not np.array_equal(target.names, search.classes_):
        raise ValueError(
            "y has other classes than the search. Pass the labels that it was fitted on."
        )
    is_tested, suspicion = ~np.isnan(proba[:, 0]), np.full(len(proba), np.nan)
    y = target.y if target.is_multilabel else target.codes
    suspicion[is_tested] = 1 - label_support(proba[is_tested].astype(float), y[is_tested])
    likeliest = (
        (proba > 0.5).astype(int) if target.is_multilabel else target.classes[proba.argmax(1)]
    )
    return _as_column(target.as_given(likeliest)).where(is_tested, None), suspicion


def _disagreeing_duplicates(texts: list[Any], codes: np.ndarray) -> list[list[int]]:
    rows = pd.DataFrame({"digest": digests_of(texts), "code": codes})[list(map(any, texts))]
    rows = rows[rows.groupby("digest").code.transform("nunique") > 1]
    found: list[list[int]] = [[] for _ in texts]
    for _, copies in rows.groupby("digest"):
        for code, own in copies.groupby("code"):
            others = copies.index[copies.code != code][:_MAX_DUPLICATES_LISTED].tolist()
            for row in own.index:
                found[row] = others
    return found
