from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from skbert.ensemble._scores import FromScores
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.export_steps import Trees
from skbert.utils.private_api import boosted_trees
from skbert.utils.target import REGRESSION, Target, Task

_NODES_AT_ONCE = 2**20
# The threads wait for each other at every node. On a busy machine, that takes far longer than the
# work on a small table does.
_CELLS_FOR_THREADS = 5_000_000


@dataclass(eq=False, repr=False)
class _BoostedTrees(VersionedEstimator):
    _: KW_ONLY
    max_iter: int = 100
    max_depth: int = 4

    def _fit(self, X: Any, target: Target) -> Self:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64)
        X = X.toarray() if hasattr(X, "toarray") else X
        settings = {"min_samples_leaf": 10, "l2_regularization": 1.0, "early_stopping": False}
        settings |= self.get_params() | {"random_state": 0}
        booster = (
            HistGradientBoostingRegressor
            if target.is_regression
            else HistGradientBoostingClassifier
        )(**settings)
        trees, intercepts = [], []
        for y in [target.codes] if target.is_single_label else target.columns().T:
            with threadpool_limits(1 if X.size < _CELLS_FOR_THREADS else None, "openmp"):
                by_output, starts = boosted_trees(booster.fit(X, y, target.sample_weight))
            trees += by_output
            # A label that every row has is the only class, and so the negative one.
            intercepts += (-starts if target.is_multilabel and y.all() else starts).tolist()
        self._store(trees)
        self.intercept_, self._target_shape = np.array(intercepts), target.y.shape[1:]
        return self

    def _store(self, by_output: list[list[np.ndarray]]) -> None:
        """Number all the trees' nodes in one row. Both children of a leaf are the leaf itself."""
        trees = [tree for of_output in by_output for tree in of_output]
        nodes, sizes = np.concatenate(trees), list(map(len, trees))
        self.roots_: np.ndarray = (np.cumsum(sizes) - sizes).reshape(len(by_output), -1)
        children = np.column_stack([nodes["left"], nodes["right"]]).astype(np.int64)
        children += np.repeat(self.roots_, sizes)[:, None]
        self.children_ = np.where(
            nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children
        )
        self.features_ = nodes["feature_idx"].astype(np.int64)
        self.thresholds_, self.values_ = nodes["num_threshold"].copy(), nodes["value"].copy()
        self.depth_ = int(nodes["depth"].max())

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "intercept_")
        X, sums = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False), []
        for rows in gen_batches(X.shape[0], max(_NODES_AT_ONCE // self.roots_.size, 1)):
            some = X[rows].toarray() if hasattr(X, "toarray") else X[rows]
            nodes = np.tile(self.roots_.ravel(), (len(some), 1))
            for _ in range(self.depth_):
                values = np.take_along_axis(some, self.features_[nodes], axis=1)
                nodes = self.children_.ravel()[2 * nodes + (values > self.thresholds_[nodes])]
            sums.append(self.values_[nodes].reshape(len(some), *self.roots_.shape).sum(axis=2))
        return np.concatenate(sums) + self.intercept_

    def _as_step(self, task: Task) -> Trees:
        nodes = self.children_, self.features_, self.thresholds_, self.values_
        return Trees(task, self.roots_, *nodes, self.depth_, self.intercept_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags


@dataclass(eq=False, repr=False)
class BoostedTreesClassifier(FromScores, _BoostedTrees):
    """scikit-learn's ``HistGradientBoostingClassifier``, with its trees kept as plain arrays.

    In that form they can be saved, loaded under any version of scikit-learn, and exported. It also
    takes a narrow sparse matrix, and several labels a row.

    Parameters
    ----------
    max_iter : int, default=100
        The number of trees for each class or label.
    max_depth : int, default=4

    Attributes
    ----------
    classes_ : ndarray

    Examples
    --------
    >>> from skbert import BoostedTreesClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1], [1, 1]] * 20, ["no", "yes", "yes", "no", "no"] * 20
    >>> BoostedTreesClassifier().fit(X, y).predict([[0, 1], [1, 1]]).tolist()
    ['yes', 'no']
    """

    __module__ = "skbert"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees."""
        y = self._read_target(X, y)
        return self._fit(X, Target.read(y, len(y), "classification", sample_weight))

    def _logits(self, X: Any) -> np.ndarray:
        outputs = self._outputs(X)
        return outputs if outputs.shape[1] > 1 else np.hstack([-outputs, outputs]) / 2

    def __skbert_export__(self) -> Trees:
        return self._as_step(self._task)


@dataclass(eq=False, repr=False)
class BoostedTreesRegressor(RegressorMixin, _BoostedTrees):
    """The same as :class:`BoostedTreesClassifier`, for one or several numbers a row.

    Parameters
    ----------
    max_iter : int, default=100
    max_depth : int, default=4

    Examples
    --------
    >>> from skbert import BoostedTreesRegressor
    >>> BoostedTreesRegressor().fit([[0], [1]] * 20, [3, 5] * 20).predict([[1]]).round(2).tolist()
    [5.0]
    """

    __module__ = "skbert"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees."""
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        return self._fit(X, Target.read(y, n_rows, REGRESSION, sample_weight))

    def predict(self, X: Any) -> np.ndarray:
        """Return the sum of the trees' values."""
        return self._outputs(X).reshape(-1, *self._target_shape)

    def __skbert_export__(self) -> Trees:
        return self._as_step(Task.REGRESSION)
