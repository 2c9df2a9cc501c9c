import time
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skbert._choices import check_choice
from skbert._progress import check_verbose
from skbert._targets import TASKS, read_sample_weight, read_target
from skbert.features._bert_layer import BertLayerFeaturizer, with_default_featurizer
from skbert.model_selection import _results
from skbert.model_selection._baselines import score_baselines, warn_if_beaten
from skbert.model_selection._dispatch import run_trials
from skbert.model_selection._evaluation import Evaluation
from skbert.model_selection._folds import make_folds, warn_of_duplicates
from skbert.model_selection._probes import check_takes_weights, make_probe, tunes_encoder
from skbert.model_selection._scoring import Scoring, make_scoring
from skbert.model_selection._sources import ArraySource, TextSource, TunedSource


def _probe_has(method: str) -> Callable[[Any], bool]:
    def check(search: Any) -> bool:
        if not isinstance(search.probe, str):
            return hasattr(search.probe, method)
        is_offered = search.probe == "logistic" or method == "decision_function"
        return search.task == "classification" and is_offered

    return check


def _n_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


class LayerSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Find the layer of a frozen encoder that suits a task, and fit a model on it.

    It gives what ``GridSearchCV`` over ``layer`` gives, but solves all folds of a layer together.
    It also reports standard errors, ties, each layer's cost, and baselines.

    Parameters
    ----------
    featurizer : transformer, "precomputed" or None, default=None
        A :class:`BertLayerFeaturizer` (None is the default one), or a transformer that holds
        exactly one; whatever learns in it is refitted in each fold. With "precomputed", ``X`` is
        an array of shape (n, n_layers, d).
    probe : {"logistic", "ridge"} or estimator, default="logistic"
        "logistic" is ``StandardScaler`` and ``LogisticRegression``. "ridge" is ``RidgeClassifier``
        or, for regression, ``Ridge``. A fine-tuning estimator takes no ``featurizer``: it is cut
        at each layer, and trained on each fold.
    task : {"classification", "regression"}, default="classification"
        A 0/1 matrix as ``y`` is multilabel classification.
    layers : "all" or list of int, default="all"
    Cs : list of float or None, default=None
        The logistic probe's strengths. None is 0.001, 0.003, 0.01, 0.03 and 0.1.
    alphas : list of float or None, default=None
        The ridge probe's strengths. None is 0.1, 1, 10, 100 and 1000.
    class_weight : "balanced", dict or None, default=None
        For the probe and the TF-IDF baseline.
    cv : int, splitter or iterable of splits, default=10
        An int means a shuffled ``StratifiedKFold``; ``KFold`` for regression and multilabel; and
        their ``Group`` kin when ``fit`` is given ``groups``.
    scoring : str, callable, list, dict or None, default=None
        None selects by accuracy, or R² for regression. A callable gets the fitted probe and the
        test rows' features. The usual metrics are recorded in any case.
    tolerance : float or "one_se", default=0.0
        Take the lowest layer within this much of the top score, or within its standard error.
    baselines : bool, default=True
        Also score constant guessing and TF-IDF, and warn if either wins.
    refit : bool or str, default=True
        Fit ``best_estimator_`` on all rows. With several scorers, the name of the one that
        selects; with False, the first does.
    n_jobs : int or None, default=None
        joblib workers for the fits.
    random_state : int, RandomState or None, default=0
        Shuffles the folds of an int ``cv``.
    verbose : bool or "auto", default="auto"
        Show a progress bar for the fits. The featurizer has its own for the encoding.

    Attributes
    ----------
    cv_results_ : dict of arrays
        scikit-learn's keys, with a row for each layer and strength. ``…_test_score`` is the
        selecting metric.
    best_layer_ : int
    best_index_ : int
        The chosen row of ``cv_results_``.
    best_params_ : dict
        ``layer``, and ``C`` or ``alpha``.
    best_score_ : float
        The best of many scores is a little optimistic. For a fair one, score held-out rows or put
        the search in ``cross_val_score``.
    baselines_ : dict of float
        The selecting metric for "majority" (in regression, "mean") and for "tfidf". If a
        ``DiscriminabilityScorer`` selects, it is their accuracy (R²) instead.
    cv_predictions_ : ndarray
        The choice's out-of-fold predictions; masked for rows that no fold tests.
    best_estimator_ : Pipeline
        "features" and "probe". It runs only the blocks up to ``best_layer_``.
    classes_ : ndarray
    n_splits_ : int
    refit_time_ : float

    Examples
    --------
    >>> from skbert import BertLayerFeaturizer, LayerSearchCV
    >>> from skbert.datasets import load_demo
    >>> texts, labels = load_demo(return_X_y=True)
    >>> bert = BertLayerFeaturizer("google/bert_uncased_L-2_H-128_A-2")
    >>> search = LayerSearchCV(bert, baselines=False).fit(texts, labels)
    >>> search.summary()["layer"].tolist()
    [0, 1, 2]
    >>> search.predict(["What time does the pool open?"]).shape
    (1,)
    """

    __module__ = "skbert"

    def __init__(
        self,
        featurizer: Any = None,
        *,
        probe: Any = "logistic",
        task: str = "classification",
        layers: Any = "all",
        Cs: Any = None,
        alphas: Any = None,
        class_weight: Any = None,
        cv: Any = 10,
        scoring: Any = None,
        tolerance: float | str = 0.0,
        baselines: bool = True,
        refit: bool | str = True,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | str = "auto",
    ) -> None:
        self.featurizer = featurizer
        self.probe = probe
        self.task = task
        self.layers = layers
        self.Cs = Cs
        self.alphas = alphas
        self.class_weight = class_weight
        self.cv = cv
        self.scoring = scoring
        self.tolerance = tolerance
        self.baselines = baselines
        self.refit = refit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def set_params(self, **params: Any) -> Self:
        """Set parameters, also those of the default featurizer."""
        return super().set_params(**with_default_featurizer(params, "featurizer", self.featurizer))

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Score every layer and strength, choose one, and refit it.

        Parameters
        ----------
        X : what the featurizer takes, or an array of shape (n, n_layers, d)
        y : array-like of shape (n,) or (n, k)
        groups : array-like of shape (n,), optional
            Rows of one group stay on one side of each fold.
        sample_weight : array-like of shape (n,), optional
            Weighs the probe's loss and the scores.
        """
        self._check_parameters()
        source = self._source(X)
        evaluation = self._evaluation(y, sample_weight, _n_rows(X))
        y, scoring, probe = evaluation.y, evaluation.scoring, evaluation.probe
        has_classes = self.task == "classification" and y.ndim == 1
        folds = make_folds(
            self.cv, X, y, groups, has_classes=has_classes, random_state=self.random_state
        )
        evaluation.rehearse(folds)
        warn_of_duplicates(source.row_keys(folds[0][0], y), folds)

        params, trials = run_trials(source, evaluation, folds, self.n_jobs, self.verbose)
        results = _results.tabulate(params, trials, scoring.selecting)
        rows = _results.best_of_each_layer(results, scoring.usual)
        best = _results.choose(results, rows, self.tolerance, len(folds))

        for name in ("best_estimator_", "refit_time_", "classes_"):
            self.__dict__.pop(name, None)
        self.cv_results_, self.n_splits_ = results, len(folds)
        # Plain values, so that a pickle names no private class.
        self._scoring = vars(scoring.only(scoring.selecting))
        self.best_index_, self.best_params_ = best, params[best]
        self.best_layer_ = params[best]["layer"]
        self.best_score_ = float(results["mean_test_score"][best])
        self.cv_predictions_ = _results.out_of_fold(trials[best], folds, y)
        self._summary = _results.summarize(results, rows, folds).assign(
            chosen=rows == best,
            n_parameters=source.n_parameters(),
            relative_cost=np.array(source.layers) / max(source.n_blocks, 1),
        )
        if self.task == "classification":
            self.classes_ = np.unique(y) if has_classes else np.arange(y.shape[1])
        if self.refit:
            start = time.perf_counter()
            features = source.transformer_at(self.best_layer_)
            strength = probe.strengths[best % len(probe.strengths)]
            inputs = X if features == "passthrough" else features.fit_transform(X, y)
            model = probe.at_layer(self.best_layer_).fit(
                strength, inputs, y, evaluation.sample_weight
            )
            self.best_estimator_ = Pipeline([("features", features), ("probe", model)])
            self.refit_time_ = time.perf_counter() - start
        self.baselines_ = {}
        if self.baselines:
            self.baselines_ = score_baselines(source, X, evaluation, folds, self.verbose)
        self._baseline_metric = scoring.comparable
        top = np.nanmax(results[f"mean_test_{scoring.comparable}"])
        warn_if_beaten(self.baselines_, top, scoring.comparable, is_tuned=tunes_encoder(self.probe))
        return self

    def summary(self) -> pd.DataFrame:
        """Return a row for each layer, at its best strength.

        Each metric stands beside its standard error over the folds. ``tied_with_best`` is True
        where paired fold differences cannot tell the layer from the top one. ``n_parameters``
        counts the weights that the layer needs, and ``relative_cost`` its share of the blocks.
        """
        check_is_fitted(self, "cv_results_")
        return self._summary.copy()

    def predict(self, X: Any) -> np.ndarray:
        """Predict with ``best_estimator_``."""
        return self._refitted().predict(X)

    @available_if(_probe_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of ``classes_``."""
        return self._refitted().predict_proba(X)

    @available_if(_probe_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the probe's raw outputs."""
        return self._refitted().decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score ``best_estimator_`` in the selecting metric."""
        pipeline = self._refitted()
        step = pipeline["features"]
        features = X if step == "passthrough" else step.transform(X)
        y = read_target(y, _n_rows(features), self.task, may_be_constant=True)
        weights = None if sample_weight is None else read_sample_weight(sample_weight, len(y))
        scoring = Scoring(**self._scoring)
        scores = scoring.of_model(pipeline["probe"], features, y, weights)[0]
        return float((scores | scoring.of_features(features, y))[scoring.selecting])

    def _check_parameters(self) -> None:
        check_choice("task", self.task, TASKS)
        check_choice("baselines", self.baselines, (True, False))
        check_verbose(self.verbose)
        tolerance = self.tolerance
        if not (tolerance == "one_se" or (isinstance(tolerance, Real) and float(tolerance) >= 0)):
            raise ValueError(f"tolerance must be 0 or more, or 'one_se'; got {tolerance!r}.")

    def _source(self, X: Any) -> ArraySource | TextSource:
        if tunes_encoder(self.probe):
            return TunedSource(self.probe, self.featurizer, X, self.layers)
        if self.featurizer == "precomputed":
            return ArraySource(X, self.layers)
        default = BertLayerFeaturizer(verbose=self.verbose)
        return TextSource(default if self.featurizer is None else self.featurizer, X, self.layers)

    def _evaluation(self, y: Any, sample_weight: Any, n_rows: int) -> Evaluation:
        probe = make_probe(self.probe, self.task, self.Cs, self.alphas, self.class_weight)
        y = read_target(y, n_rows, self.task)
        probe.check_target(y)
        scoring = make_scoring(self.scoring, self.refit, self.task, multilabel=y.ndim == 2)
        if tunes_encoder(self.probe) and scoring.reads_features:
            raise ValueError(
                "DiscriminabilityScorer measures frozen features here, and a fine-tuning probe has "
                "none. Choose another scoring, or use GridSearchCV over the probe's layer."
            )
        if sample_weight is not None:
            sample_weight = read_sample_weight(sample_weight, n_rows)
            scoring.warn_of_ignored_weights()
            if not probe.has_solver:
                check_takes_weights(probe.kind)
        return Evaluation(probe, scoring, y, sample_weight)

    def _refitted(self) -> Pipeline:
        check_is_fitted(
            self, "best_estimator_", msg="This %(name)s has no model. Call fit, with refit=True."
        )
        return self.best_estimator_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = self.featurizer == "precomputed"
        tags.input_tags.string = not tags.input_tags.three_d_array
        if self.task == "regression":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_label=True)
        return tags
