from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skbert.metrics._criteria import PER_SAMPLE, Criterion, warn_of_duplicates
from skbert.metrics._inputs import read_features, read_target
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.layer_axis import layers_of, split_layers

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False, repr=False)
class DiscriminabilityScorer(VersionedEstimator):
    """Measure how well the classes of ``(X, y)`` separate. Greater is better.

    Use it through :meth:`score`, through :meth:`fit` (also on all layers at once), or as the
    ``scoring=`` of a search. Scores depend on the number of rows, so compare equal numbers only.

    Parameters
    ----------
    criterion : {"ratio", "silhouette", "knn", "h_score", "logme"}, default="ratio"
        See the functions in :mod:`skbert.metrics`. To choose a layer, use "h_score" or "logme".
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", the H-score and LogME see the rows at unit length.
    epsilon : float, default=1e-8
        Added to the denominator of "ratio".
    n_neighbors : int, default=10
        The voters of "knn".
    index : {"exact", "approximate"}, default="exact"
        How "ratio" and "knn" find neighbours. The other criteria are always exact.
    layers : list of int or None, default=None
        The numbers of the input's layers. None is those that a featurizer gave it, or else 0, 1,
        2 and so on. With it, a 2-D input is read as that many layers side by side.
    task : {"classification", "regression"}, default="classification"
        Only "logme" takes a continuous target.
    random_state : int, RandomState or None, default=None
        Seeds the approximate index.

    Attributes
    ----------
    score_ : float, or ndarray of shape (n_layers,)
    best_layer_ : int
        The first layer with the highest score. Set only for input with layers.
    layers_ : ndarray of shape (n_layers,)
        Set only for input with layers.
    classes_ : ndarray of shape (n_classes,)
    sample_scores_ : ndarray of shape (n,) or (n, n_layers)
        For "ratio", "silhouette" and "knn".
    class_scores_ : ndarray of shape (n_classes,) or (n_classes, n_layers)
        Their means, in the order of ``classes_``.
    n_features_in_ : int
        The length of the input's last axis.
    feature_names_in_ : ndarray of str
        Set only when ``X`` has string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from skbert import DiscriminabilityScorer
    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 3, 8))
    >>> X[:, 1, 0] += 4 * y
    >>> DiscriminabilityScorer("knn").fit(X, y).best_layer_
    1
    """

    __module__ = "skbert"

    criterion: str = "ratio"
    _: KW_ONLY
    metric: str = "euclidean"
    epsilon: float = 1e-8
    n_neighbors: int = 10
    index: str = "exact"
    layers: Sequence[int] | None = None
    task: str = "classification"
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        """Score ``X``, of shape (n, d), or each layer of (n, n_layers, d)."""
        features = read_features(X, layered=True)
        fitted = self._measure(features, y, layers_of(X, self.layers))
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        validate_data(self, X if features.ndim == 2 else features[:, 0], skip_check_array=True)
        self.__dict__.update(fitted)
        return self

    def score(self, X: Any, y: Any) -> float:
        """Return the score of ``X``; if it has layers, of the best one. Needs no fit."""
        features = read_features(X, layered=True)
        flat = X if features.ndim == 2 else features[:, 0]
        if hasattr(self, "score_"):
            validate_data(self, flat, skip_check_array=True, reset=False)
        return float(np.max(self._measure(features, y, self.layers)["score_"]))

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        """Score what a fitted transformer, or a Pipeline less its predictor, makes of ``X``."""
        features = read_features(_features_of(estimator, X), layered=True)
        return float(np.max(self._measure(features, y, self.layers)["score_"]))

    def summary(self) -> "pd.DataFrame":
        """Return a row for each layer: the score, and the distribution of the samples' values.

        ``above_neutral`` is the share of samples above 0.5, or for the silhouette above 0.
        """
        import pandas as pd

        check_is_fitted(self)
        index = pd.Index(self.layers_, name="layer") if hasattr(self, "layers_") else None
        table = pd.DataFrame({"score": np.atleast_1d(self.score_)}, index=index)
        if hasattr(self, "sample_scores_"):
            values = self.sample_scores_.reshape(len(self.sample_scores_), -1)
            table["std"] = values.std(axis=0)
            quartiles = np.percentile(values, [0, 25, 50, 75, 100], axis=0)
            table[["min", "25%", "50%", "75%", "max"]] = quartiles.T
            neutral = 0 if self.criterion == "silhouette" else 0.5
            table["above_neutral"] = (values > neutral).mean(axis=0)
        return table

    def worst_samples(
        self, X: Any, y: Any, *, n: int = 10, texts: Any = None, layer: int | None = None
    ) -> "pd.DataFrame":
        """List the worst-placed rows beside their nearest neighbours. Wrong labels show up here.

        Rows are ranked by the criterion's value for each, then by the ratio's. The H-score and
        LogME have no such values, so the ratio's stand in.

        Parameters
        ----------
        X, y : as in :meth:`fit`
        n : int, default=10
            How many rows to list.
        texts : array-like of shape (n_rows,), optional
            Shown beside each row and neighbour.
        layer : int, optional
            For input with layers. By default ``best_layer_``, which needs a fit.

        Returns
        -------
        DataFrame
            Worst first: ``row``, ``label``, ``score``, ``same_row``, ``same_distance``,
            ``other_row``, ``other_label`` and ``other_distance``, and with ``texts`` also ``text``,
            ``same_text`` and ``other_text``. Rows are positions. A class of one has no ``same_…``.
        """
        import pandas as pd

        criterion = self._criterion()
        if not isinstance(n, Integral) or n < 1:
            raise ValueError(f"n must be an int, 1 or more; got {n!r}.")
        points = criterion.points(self._one_layer(X, layer))
        target = read_target(y, len(points), self.task)
        if target.is_regression:
            raise ValueError("worst_samples needs classes, but task is 'regression'.")
        classes, codes = target.classes, target.codes
        if texts is not None and len(texts) != len(points):
            raise ValueError(f"X has {len(points)} rows but texts has {len(texts)}.")
        same, other = criterion.neighbors(points, codes)
        scores = ratios = criterion.ratios(same, other)
        if self.criterion in ("silhouette", "knn"):
            scores = criterion.measure(points, target)
        rows = np.lexsort((ratios, scores))[:n]
        same_rows, other_rows = same.rows[rows, 0], other.rows[rows, 0]
        table = pd.DataFrame(
            {
                "row": rows,
                "label": classes[codes[rows]],
                "score": scores[rows],
                "same_row": pd.Series(same_rows, dtype="Int64").mask(same_rows < 0),
                "same_distance": np.where(same_rows < 0, np.nan, same.distances[rows, 0]),
                "other_row": other_rows,
                "other_label": classes[codes[other_rows]],
                "other_distance": other.distances[rows, 0],
            }
        )
        if texts is not None:
            shown = [*np.asarray(texts, dtype=object).tolist(), None]  # row -1 is the missing one
            for name, chosen in (("", rows), ("same_", same_rows), ("other_", other_rows)):
                table[f"{name}text"] = [shown[row] for row in chosen]
        return table

    def _measure(self, features: np.ndarray, y: Any, numbers: Any) -> dict[str, Any]:
        """Return the fitted attributes without setting them, since threads may share a scorer."""
        criterion = self._criterion()
        target = read_target(y, len(features), self.task)
        fitted: dict[str, Any] = {} if target.is_regression else {"classes_": target.classes}
        criterion.warn_of_singleton_classes(target)

        is_layered = features.ndim == 3 or self.layers is not None
        stack, layers = split_layers(features if is_layered else features[:, None], numbers)
        by_layer, seen = [], set()
        for position, layer in enumerate(layers):
            points = criterion.points(stack[:, position])
            # Duplicate texts are duplicates at every layer, and are reported once.
            if (copies := hash(points.first_copies.tobytes())) not in seen:
                seen.add(copies)
                warn_of_duplicates(points, f" at layer {layer}" if is_layered else "")
            by_layer.append(criterion.measure(points, target))

        scores = np.array([np.mean(values) for values in by_layer])
        fitted["score_"] = scores if is_layered else float(scores[0])
        if is_layered:
            fitted |= {"layers_": layers, "best_layer_": int(layers[scores.argmax()])}
        if self.criterion in PER_SAMPLE:
            means = [
                np.bincount(target.codes, values) / np.bincount(target.codes) for values in by_layer
            ]
            for name, columns in (("sample_scores_", by_layer), ("class_scores_", means)):
                fitted[name] = np.column_stack(columns) if is_layered else columns[0]
        return fitted

    def _one_layer(self, X: Any, layer: int | None) -> np.ndarray:
        features = read_features(X, layered=True)
        if features.ndim == 2 and self.layers is None:
            if layer is not None:
                raise ValueError(f"layer={layer!r} was given, but X has no layer axis.")
            return features
        stack, layers = split_layers(features, layers_of(X, self.layers))
        if layer is None:
            layer = getattr(self, "best_layer_", None)
        if layer not in layers.tolist():
            raise ValueError(f"Pass layer, one of {layers.tolist()}, or fit first; got {layer!r}.")
        return stack[:, layers.tolist().index(layer)]

    def _criterion(self) -> Criterion:
        options = self.get_params(deep=False)
        del options["layers"]
        return Criterion(options.pop("criterion"), **options)

    def _accept_sample_weight(self) -> bool:
        """scikit-learn's searches call this on each scorer when they are given sample weights."""
        return False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = True
        return tags


def _features_of(estimator: Any, X: Any) -> Any:
    steps = _steps_of(estimator)
    if hasattr(estimator, "steps") and steps and hasattr(steps[-1], "predict"):
        steps.pop()
    for step in steps:
        if not hasattr(step, "transform"):
            raise TypeError(
                f"DiscriminabilityScorer measures what transformers make of X, but "
                f"{type(step).__name__} has no transform. Use a transformer or a Pipeline."
            )
        X = step.transform(X)
    return X


def _steps_of(estimator: Any) -> list[Any]:
    """Flatten Pipelines, leaving out what does nothing to new rows: "passthrough" and samplers."""
    if hasattr(estimator, "steps"):
        return [inner for _, step in estimator.steps for inner in _steps_of(step)]
    return (
        []
        if estimator in (None, "passthrough") or hasattr(estimator, "fit_resample")
        else [estimator]
    )
