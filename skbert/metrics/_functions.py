"""The criteria as plain functions."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skbert.exceptions import DataWarning
from skbert.metrics._criteria import Criterion, warn_of_duplicates
from skbert.metrics._inputs import read_features, read_target
from skbert.utils.warnings import warn


def discriminability_samples(
    X: Any,
    y: Any,
    *,
    metric: str = "euclidean",
    epsilon: float = 1e-8,
    index: str = "exact",
    random_state: Any = None,
) -> np.ndarray:
    """Tell, for each row, how much nearer its own class is than any other.

    The ratio r is the distance to the nearest row of another class, over the distance to the
    nearest other row of its own class plus ``epsilon``. The value is ``1 / (1 + exp(1 - r))``: from
    0.269 to 1, where 0.5 is neutral. A class of one has r = 0, and two zero distances have r = 1.

    Parameters
    ----------
    X : array-like of shape (n, d)
    y : array-like of shape (n,)
        Labels of any type.
    metric : {"euclidean", "cosine"}, default="euclidean"
    epsilon : float, default=1e-8
        In the units of the distances.
    index : {"exact", "approximate"}, default="exact"
        "approximate" searches only the nearest cells of a k-means partition.
    random_state : int, RandomState or None, default=None
        Seeds that partition.

    Returns
    -------
    ndarray of shape (n,)

    Examples
    --------
    >>> from skbert.metrics import discriminability_samples
    >>> discriminability_samples([[0], [1], [2], [4]], ["a", "a", "b", "b"]).round(3)
    array([0.731, 0.5  , 0.378, 0.622])
    """
    criterion = Criterion("ratio", metric, epsilon, index=index, random_state=random_state)
    return _measure(criterion, X, y)


def discriminability_score(
    X: Any,
    y: Any,
    *,
    metric: str = "euclidean",
    epsilon: float = 1e-8,
    index: str = "exact",
    random_state: Any = None,
) -> float:
    """Return F, the mean of :func:`discriminability_samples`, which has the same parameters."""
    criterion = Criterion("ratio", metric, epsilon, index=index, random_state=random_state)
    return float(_measure(criterion, X, y).mean())


def silhouette_samples(X: Any, labels: Any, *, metric: str = "euclidean") -> np.ndarray:
    """Return each row's silhouette, as scikit-learn does, from -1 to 1.

    Parameters
    ----------
    X : array-like of shape (n, d)
    labels : array-like of shape (n,)
        Labels of any type. The member of a class of one scores 0.
    metric : {"euclidean", "cosine"}, default="euclidean"

    Examples
    --------
    >>> from skbert.metrics import silhouette_samples
    >>> silhouette_samples([[0], [1], [2], [4]], ["a", "a", "b", "b"]).round(3)
    array([ 0.667,  0.5  , -0.25 ,  0.429])
    """
    return _measure(Criterion("silhouette", metric), X, labels)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
) -> float:
    """Return the mean of :func:`silhouette_samples`.

    ``sample_size`` and ``random_state`` score a random subset, the one that scikit-learn draws.
    """
    if sample_size is not None:
        if not isinstance(sample_size, int | np.integer) or sample_size < 2:
            raise ValueError(f"sample_size must be an int, 2 or more; got {sample_size!r}.")
        X = read_features(X)
        target = read_target(labels, len(X), "classification")
        classes, codes = target.classes, target.codes
        rows = check_random_state(random_state).permutation(len(X))[:sample_size]
        X, labels = X[rows], codes[rows]
        if n_lost := len(classes) - len(set(labels)):
            message = f"The sample lacks {n_lost} of the {len(classes)} classes; raise sample_size."
            warn(DataWarning(message))
    return float(_measure(Criterion("silhouette", metric), X, labels).mean())


def knn_score(
    X: Any,
    y: Any,
    *,
    n_neighbors: int = 10,
    metric: str = "euclidean",
    index: str = "exact",
    random_state: Any = None,
) -> float:
    """Return the leave-one-out accuracy of a vote among each row's nearest others.

    Equal distances go to the lower row, and a tied vote to the class with the nearest voter. With
    ``n_neighbors`` rows or fewer, all others vote. The other parameters are those of
    :func:`discriminability_samples`.

    Examples
    --------
    >>> from skbert.metrics import knn_score
    >>> knn_score([[0], [1], [2], [4]], ["a", "a", "b", "b"], n_neighbors=1)
    0.75
    """
    criterion = Criterion(
        "knn", metric, n_neighbors=n_neighbors, index=index, random_state=random_state
    )
    return float(_measure(criterion, X, y).mean())


def h_score(X: Any, y: Any, *, shrinkage: float | None = None) -> float:
    """Return the H-score: the variance between the classes, in units of the features' covariance.

    It runs from 0 to the number of classes less one.

    Parameters
    ----------
    X : array-like of shape (n, d)
    y : array-like of shape (n,)
    shrinkage : float or None, default=None
        How far the covariance is shrunk towards a sphere, from 0 to 1. None is Ledoit and Wolf's
        estimate. With 0, noise scores high unless there are far more rows than features.

    Examples
    --------
    >>> from skbert.metrics import h_score
    >>> round(h_score([[0], [1], [2], [4]], ["a", "a", "b", "b"]), 3)
    0.714
    """
    return _measure(Criterion("h_score", shrinkage=shrinkage), X, y)


def logme_score(X: Any, y: Any, *, task: str = "classification") -> float:
    """Return LogME: the log evidence, for each row, of a Bayesian linear regression on ``X``.

    The regression has no intercept, and its prior and noise are those that the data support best.

    Parameters
    ----------
    X : array-like of shape (n, d)
    y : array-like of shape (n,), or for regression also (n, n_targets)
    task : {"classification", "regression"}, default="classification"
        Labels are scored one-hot. The result is the mean over the columns.

    Examples
    --------
    >>> from skbert.metrics import logme_score
    >>> X = [[1.0], [2.0], [3.0], [4.0]]
    >>> close, far = [1.1, 1.9, 3.2, 3.9], [3.9, 1.1, 3.2, 1.9]
    >>> logme_score(X, close, task="regression") > logme_score(X, far, task="regression")
    True
    """
    return _measure(Criterion("logme", task=task), X, y)


def _measure(criterion: Criterion, X: Any, y: Any) -> Any:
    X = read_features(X)
    target = read_target(y, len(X), criterion.task)
    points = criterion.points(X)
    criterion.warn_of_singleton_classes(target)
    warn_of_duplicates(points)
    return criterion.measure(points, target)
