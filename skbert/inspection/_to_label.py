"""Choose the unlabelled rows whose labels would teach a model the most."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from skbert.ensemble import scores_of
from skbert.exceptions import TruncationWarning
from skbert.inspection._documents import texts_of
from skbert.inspection._vectors import joined_vectors
from skbert.metrics import representatives_of
from skbert.text import digests_of
from skbert.utils.label_lists import label_names_of
from skbert.utils.private_api import take
from skbert.utils.readings import readings_of
from skbert.utils.warnings import ignoring

# The choice is among this many times as many rows as are wanted, the most uncertain ones.
_CANDIDATES_PER_ROW = 4
_ROWS_AT_ONCE = 10_000


def rows_to_label(model: Any, unlabelled: Any, n: int, *, random_state: int = 0) -> np.ndarray:
    """Return the positions of ``n`` rows that the model is unsure of, and that differ in kind.

    It takes the rows whose two likeliest classes are closest, clusters them in the model's own
    vectors, and picks a typical row of each cluster. A regressor takes the rows that are furthest
    from its training texts. A text is picked only once, and an empty one never, so there may be
    fewer than ``n``.

    Parameters
    ----------
    model : fitted search, or a model made of skbert's estimators
    unlabelled : texts, pairs or a table, as the model takes them
    n : int
    random_state : int, default=0

    Returns
    -------
    ndarray of int
        Positions in ``unlabelled``, the most uncertain first.

    Examples
    --------
    >>> import skbert
    >>> X, y = skbert.datasets.load_demo(return_X_y=True)
    >>> search = skbert.ModelSearchCV(["google/bert_uncased_L-2_H-128_A-2"], kinds=["ngrams"])
    >>> skbert.inspection.rows_to_label(search.fit(X[:200], y[:200]), X[200:], 10).shape
    (10,)
    """
    if isinstance(n, bool) or not (isinstance(n, Integral) and n >= 1):
        raise ValueError(f"n must be a whole number, 1 or more; got {n!r}.")
    model = getattr(model, "best_estimator_", model)
    texts = texts_of(model, unlabelled)
    rows = np.sort(np.unique(digests_of(texts), return_index=True)[1])
    rows = rows[[bool("".join(texts[row]).strip()) for row in rows]]
    if not len(rows):
        return rows
    chunks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    certainty = np.concatenate([_certainty(model, take(unlabelled, some)) for some in chunks])
    shuffled = np.random.default_rng(random_state).permutation(len(rows))  # it breaks the ties
    rows = rows[shuffled[np.argsort(certainty[shuffled], kind="stable")]]
    rows = rows[: _CANDIDATES_PER_ROW * n if np.ptp(certainty) else _ROWS_AT_ONCE]
    if len(rows) <= n:
        return rows
    with ignoring(TruncationWarning):
        vectors = joined_vectors(readings_of(model, take(unlabelled, rows)), len(rows))
    return rows[np.sort(representatives_of(vectors, n, random_state))]


def _certainty(model: Any, X: Any) -> np.ndarray:
    if is_regressor(model):
        has_detector = getattr(model, "off_topic", None) is not None
        return -model.off_topic_score(X) if has_detector else np.zeros(len(X))
    is_multilabel = label_names_of(model) is not None or np.ndim(model.predict(take(X, [0]))) > 1
    scores = scores_of(model, X, model.classes_, is_multilabel=is_multilabel)
    if is_multilabel:  # a row is as uncertain as the label that is nearest to its threshold
        return np.abs(scores).min(axis=1)
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return first - second
