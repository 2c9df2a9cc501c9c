"""The criteria as their formulas read, in float64, with whole distance matrices."""

from collections import Counter

import numpy as np
from scipy import optimize, stats
from scipy.spatial.distance import cdist
from sklearn.covariance import ledoit_wolf


def distances(X, metric):
    X = np.asarray(X, dtype=np.float64)
    if metric == "euclidean":
        return cdist(X, X)
    norms = np.linalg.norm(X, axis=1)
    units = X / np.where(norms > 0, norms, 1)[:, None]
    # 1 - cos, in the form that keeps its digits for small angles; ties stay ties.
    D = np.vectorize(lambda value: float(f"{value:.10g}"))(cdist(units, units, "sqeuclidean") / 2)
    D[D < 1e-29] = 0
    D[norms == 0] = D[:, norms == 0] = 1
    np.fill_diagonal(D, 0)
    return D


def ratio(D, y, epsilon=1e-8):
    values = []
    for row, label in enumerate(y):
        same = np.delete(D[row], row)[np.delete(y, row) == label].min(initial=np.inf)
        other = D[row, y != label].min()
        rho = 1 if same == other == 0 else other / (same + epsilon)
        values.append(1 / (1 + np.exp(1 - rho)))
    return np.array(values)


def silhouette(D, y):
    means = {label: D[:, y == label].mean(axis=1) for label in set(y)}
    values = []
    for row, label in enumerate(y):
        n_same = (y == label).sum() - 1
        a = D[row, y == label].sum() / max(n_same, 1)
        b = min(mean[row] for other, mean in means.items() if other != label)
        values.append((b - a) / max(a, b) if n_same and max(a, b) else 0)
    return np.array(values)


def knn(D, y, k=10):
    values = []
    for row, label in enumerate(y):
        voters = [other for other in np.argsort(D[row], kind="stable") if other != row][:k]
        values.append(Counter(y[voters]).most_common(1)[0][0] == label)
    return np.array(values, dtype=float)


def h_score(X, y, shrinkage=None):
    X = X - X.mean(axis=0)
    means = np.array([X[y == label].mean(axis=0) for label in y])
    covariance = X.T @ X / len(X)
    if shrinkage is None:
        shrinkage = ledoit_wolf(X)[1]
    sphere = np.trace(covariance) / X.shape[1] * np.eye(X.shape[1])
    shrunk = (1 - shrinkage) * covariance + shrinkage * sphere
    return (1 - shrinkage) * np.trace(np.linalg.pinv(shrunk, 1e-12) @ (means.T @ means / len(X)))


def logme(X, targets):
    kernel = X @ X.T / np.mean(X**2)

    def loss(logs, target):
        covariance = np.exp(logs[0]) * kernel + np.exp(logs[1]) * np.eye(len(X))
        factor = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
        return -stats.multivariate_normal.logpdf(target, cov=factor) / len(X)

    options = {"bounds": [(-24, 4), (-20, 6)], "method": "L-BFGS-B", "tol": 1e-13}
    starts = [(-2, -2), (-12, 0), (-3, -12), (-6, -1)]
    return -np.mean(
        [min(optimize.minimize(loss, s, (t,), **options).fun for s in starts) for t in targets.T]
    )
