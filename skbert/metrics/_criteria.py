"""The five criteria on checked input, and the warnings about data that distorts them."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import expit

from skbert.exceptions import DataWarning
from skbert.metrics._neighbors import Neighbors, find_neighbors
from skbert.metrics._points import Points
from skbert.metrics._silhouette import silhouettes
from skbert.metrics._spectral import log_evidence, one_hot, shrunk_h_score
from skbert.utils.choices import check_choice
from skbert.utils.target import Target, is_regression
from skbert.utils.warnings import warn

PER_SAMPLE = ("ratio", "silhouette", "knn")
_WARNING_SHARE = 0.02


@dataclass(frozen=True)
class Criterion:
    name: str
    metric: str = "euclidean"
    epsilon: float = 1e-8
    n_neighbors: int = 10
    index: str = "exact"
    task: str = "classification"
    random_state: Any = None
    shrinkage: float | None = None

    def __post_init__(self) -> None:
        check_choice("criterion", self.name, (*PER_SAMPLE, "h_score", "logme"))
        check_choice("metric", self.metric, ("euclidean", "cosine"))
        check_choice("index", self.index, ("exact", "approximate"))
        if is_regression(self.task) and self.name != "logme":
            raise ValueError(f"task='regression' needs criterion='logme', not {self.name!r}.")
        if not (isinstance(self.epsilon, Real) and 0 <= self.epsilon < np.inf):
            raise ValueError(f"epsilon must be a number, 0 or more; got {self.epsilon!r}.")
        if not (isinstance(self.n_neighbors, Integral) and self.n_neighbors >= 1):
            raise ValueError(f"n_neighbors must be an int, 1 or more; got {self.n_neighbors!r}.")
        shrinkage = self.shrinkage
        if not (shrinkage is None or (isinstance(shrinkage, Real) and 0 <= shrinkage <= 1)):
            raise ValueError(f"shrinkage must be None or from 0 to 1; got {shrinkage!r}.")

    def points(self, X: np.ndarray) -> Points:
        return Points(X, self.metric)

    def measure(self, points: Points, target: Target) -> Any:
        """Return a value for each row, or one number where the criterion has none."""
        y = target.codes
        if self.name == "ratio":
            return self.ratios(*self.neighbors(points, y))
        if self.name == "silhouette":
            return silhouettes(points, y)
        if self.name == "knn":
            return self._knn_is_correct(points, y)
        if self.name == "h_score":
            return shrunk_h_score(points, y, self.shrinkage)
        return log_evidence(points, target.y if target.is_regression else one_hot(y))

    def neighbors(self, points: Points, codes: np.ndarray | None, k: int = 1) -> list[Neighbors]:
        return find_neighbors(points, codes, k=k, index=self.index, random_state=self.random_state)

    def ratios(self, same: Neighbors, other: Neighbors) -> np.ndarray:
        within, between = same.distances[:, 0], other.distances[:, 0]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            ratio = between / (within + self.epsilon)
        return expit(np.where((within == 0) & (between == 0), 1, ratio) - 1)

    def _knn_is_correct(self, points: Points, codes: np.ndarray) -> np.ndarray:
        k = int(min(self.n_neighbors, len(codes) - 1))
        votes = codes[self.neighbors(points, None, k)[0].rows]
        keys = votes + np.arange(len(codes))[:, None] * (codes.max() + 1)
        _, key_of, counts = np.unique(keys.ravel(), return_inverse=True, return_counts=True)
        # In a tied vote, argmax takes the first, which is the class of the nearest neighbour.
        winners = counts[key_of].reshape(votes.shape).argmax(axis=1)
        return (votes[np.arange(len(codes)), winners] == codes).astype(float)

    def warn_of_singleton_classes(self, target: Target) -> None:
        n_alone = 0 if target.is_regression else np.count_nonzero(np.bincount(target.codes) == 1)
        if n_alone > _WARNING_SHARE * len(target):
            message = (
                f"{n_alone} of {len(target)} rows are the single member of their class, so the "
                "score says little about the features. Score more rows or merge rare classes. For "
                "a continuous target, use {option:'logme'} with {other_option:'regression'}."
            )
            warn(DataWarning(message, option="criterion", other_option="task"))


def warn_of_duplicates(points: Points, where: str = "") -> None:
    n_copies = np.count_nonzero(points.first_copies != np.arange(len(points)))
    if n_copies > _WARNING_SHARE * len(points):
        if n_copies == len(points) - 1:
            effect = "All rows are identical, as the first token's state is at layer 0."
        else:
            effect = "Copies with one label raise the score whatever the features; drop them first."
        message = f"{n_copies} of {len(points)} rows{where} are duplicates of an earlier row."
        warn(DataWarning(f"{message} {effect}"))
