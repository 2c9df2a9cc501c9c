import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skbert.ensemble import CalibratedClassifier
from skbert.features import BertLayerFeaturizer, with_default_featurizer
from skbert.model_selection import _plain, _results
from skbert.model_selection._baselines import score_baselines, warn_if_beaten
from skbert.model_selection._candidates import Candidate
from skbert.model_selection._depths import FINE_TUNE, DepthSource, tuner_like
from skbert.model_selection._evaluator import Evaluator, Scored
from skbert.model_selection._probe_calibration import fit_calibration, keeping_scores
from skbert.model_selection._probes import Probe, check_takes_weights, make_probe, tunes_encoder
from skbert.model_selection._scoring import Scoring, make_scoring, read_for_scoring
from skbert.model_selection._sources import ArraySource, TextSource, TunedSource, reads_spans
from skbert.model_selection._span_source import SpanSource
from skbert.model_selection._training_rows import remember_training_rows
from skbert.model_selection._words import add_control, control_evaluator
from skbert.utils.choices import check_choice
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.per_class import never_predicted, score_each_class
from skbert.utils.plain import to_plain
from skbert.utils.progress import check_verbose
from skbert.utils.target import REGRESSION, TASKS, Target
from skbert.utils.warnings import recording_warnings, warn, warn_again


def _probe_has(method: str) -> Callable[[Any], bool]:
    def check(search: Any) -> bool:
        if hasattr(search, "best_estimator_"):
            return hasattr(search.best_estimator_, method)
        if search._calibrates():
            return True
        if not isinstance(search.probe, str):
            return hasattr(search.probe, method)
        is_offered = search.probe != "ridge" or method == "decision_function"
        return is_classifier(search) and is_offered

    return check


def _n_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


@dataclass(eq=False, repr=False)
class LayerSearchCV(MetaEstimatorMixin, VersionedEstimator):
    """Find the layer of a frozen encoder that suits a task, and fit a model on it.

    It gives what ``GridSearchCV`` over ``layer`` gives, but solves all folds of a layer together.
    It also reports standard errors, ties, each layer's cost, and baselines.

    Parameters
    ----------
    featurizer : transformer, "precomputed" or None, default=None
        A :class:`BertLayerFeaturizer` (None is the default one), or a transformer that holds
        exactly one; whatever learns in it is refitted in each fold. With "precomputed", ``X`` is
        an array of shape (n, n_layers, d). With a :class:`BertSpanFeaturizer`, the rows are words
        or phrases, and those of one text stay on one side of each fold.
    probe : {"logistic", "ridge", "fine-tune"} or estimator, default="logistic"
        "logistic" is ``StandardScaler`` and ``LogisticRegression``. "ridge" is ``RidgeClassifier``
        or, for regression, ``Ridge``. "fine-tune" trains the featurizer's encoder with the
        default fine-tuning settings: once a fold with a head on each layer, and then the contenders
        alone. A fine-tuning estimator takes no ``featurizer``: it is cut at each layer, and
        trained on each fold.
    task : {"classification", "multilabel", "regression"}, default="classification"
        Lists of names or a 0/1 matrix as ``y`` make a classification multilabel.
    layers : "all" or list of int, default="all"
    Cs : list of float or None, default=None
        The logistic probe's strengths. None is 0.001, 0.003, 0.01, 0.03 and 0.1.
    alphas : list of float or None, default=None
        The ridge probe's strengths. None is 0.1, 1, 10, 100 and 1000.
    class_weight : "balanced", dict or None, default=None
        For the probe and the TF-IDF baseline.
    cv : int, splitter or iterable of splits, default=10
        An int means a shuffled ``StratifiedKFold``; ``KFold`` for regression and multilabel; and
        their ``Group`` kin when ``fit`` is given ``groups``. Such folds never train on a duplicate
        of a text that they test. A splitter is used as it is.
    scoring : str, callable, list, dict or None, default=None
        None selects by accuracy, or R² for regression. A callable gets the fitted probe and the
        test rows' features. The usual metrics are recorded in any case. Where a test fold lacks a
        class, scikit-learn's scorers get the pooled out-of-fold predictions.
    positive : label or None, default=None
        The one of two classes that scorers such as "f1" and "average_precision" are about.
    tolerance : float or "one_se", default=0.0
        Take the lowest layer within this much of the top score, or within its standard error.
    baselines : bool, default=True
        Also score constant guessing and TF-IDF, and warn if either wins. For spans, each word's
        commonest label takes the place of TF-IDF.
    control : bool, default=False
        For spans: also probe Hewitt and Liang's control task, in which each distinct word has one
        random label. Its score in the selecting metric is recorded as ``control``, and the real
        score less that as ``selectivity``. It does not affect the choice.
    refit : bool or str, default=True
        Fit ``best_estimator_`` on all rows. With several scorers, the name of the one that
        selects; with False, the first does.
    calibrate : "auto" or bool, default="auto"
        "auto" calibrates the probe's probabilities on the choice's out-of-fold scores, and changes
        no prediction. True also gives probabilities to a probe that has none, such as "ridge", and
        with several labels a row it fits a threshold for each that raises its F1. The scores
        reported are always those without calibration.
    n_jobs : int or None, default=None
        joblib workers for the fits.
    random_state : int, RandomState or None, default=0
        Shuffles the folds of an int ``cv``, and draws the control task.
    verbose : bool or "auto", default="auto"
        Show a progress bar for the fits. The featurizer has its own for the encoding.

    Attributes
    ----------
    cv_results_ : dict of arrays
        scikit-learn's keys, with a row for each layer and strength. ``…_test_score`` is the
        selecting metric. With "fine-tune", ``run`` says whether a row is from the "shared" run
        or the layer's "own".
    best_layer_ : int
    best_index_ : int
        The chosen row of ``cv_results_``.
    best_params_ : dict
        ``layer``, and ``C`` or ``alpha``.
    best_score_ : float
        The best of many scores is a little optimistic. For a fair one, score held-out rows or put
        the search in ``cross_val_score``.
    baselines_ : dict of float
        The selecting metric for "majority" (in regression, "mean") and for "tfidf" (for spans,
        "per_word"). If a ``DiscriminabilityScorer`` selects, it is their accuracy (R²) instead.
    cv_predictions_ : ndarray
        The choice's out-of-fold predictions; masked for rows that no fold tests.
    best_estimator_ : Pipeline
        "features" and "probe". It runs only the blocks up to ``best_layer_``. A calibrated
        probe is the ``estimator_`` of a :class:`CalibratedClassifier`.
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
    _state_version = 3

    featurizer: Any = None
    _: KW_ONLY
    probe: Any = "logistic"
    task: str = "classification"
    layers: Any = "all"
    Cs: Any = None
    alphas: Any = None
    class_weight: Any = None
    cv: Any = 10
    scoring: Any = None
    positive: Any = None
    tolerance: float | str = 0.0
    baselines: bool = True
    control: bool = False
    refit: bool | str = True
    calibrate: bool | str = "auto"
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool | str = "auto"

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
            Weighs the probe's loss and the scores. Only the ratios between the weights matter.
        """
        return self._fit(X, y, groups, sample_weight, None)

    def restore(
        self,
        result: dict[str, Any],
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Do what ``fit`` does, but take the scores from the ``result()`` of an earlier search.

        That search must have had the same rows and parameters; only ``refit`` may differ. The
        rows are checked, and the chosen model is fitted, as in ``fit``.
        """
        return self._fit(X, y, groups, sample_weight, result)

    def result(self) -> dict[str, Any]:
        """Return all that was measured as plain data, which JSON can hold. It has no texts.

        :func:`skbert.report` and ``restore`` take it. A score that is not defined is None.
        """
        layers = self.summary().to_dict("records")
        top = layers[-1]
        # Searches from before the encoder was recorded tell its depth through their costs.
        n_blocks = round(top["layer"] / top["relative_cost"]) if top["layer"] else 0
        classes = getattr(self, "classes_", None)
        found = {
            "n_rows": len(self.cv_predictions_),
            "task": _plain.task_of(self),
            "classes": classes,
        }
        found |= {"model": None, "revision": None, "n_blocks": n_blocks} | self._encoder
        found |= {
            "probe": self.probe if isinstance(self.probe, str) else type(self.probe).__name__,
            "cv": self.n_splits_,
            "scoring": self._scoring["selecting"],
            "tolerance": self.tolerance,
            "n_candidates": len(self.cv_results_["params"]),
            "best_layer": self.best_layer_,
            "best_score": self.best_score_,
            "best_params": self.best_params_,
            "baselines": self.baselines_,
            "layers": layers,
            "per_class": self._per_class,
            "calibration": self._calibration,
            "warnings": self._warnings,
            "baseline_metric": self._baseline_metric,
            "cv_results": self.cv_results_,
            "cv_predictions": self.cv_predictions_,
        }
        return to_plain(found)

    def summary(self) -> pd.DataFrame:
        """Return a row for each layer, at its best strength.

        Each metric stands beside its standard error over the folds. ``tied_with_best`` is True
        where paired fold differences cannot tell the layer from the top one. ``n_parameters``
        counts the weights that the layer needs, and ``relative_cost`` its share of the blocks.
        ``control=True`` adds ``control`` and ``selectivity``.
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
        model, target = read_for_scoring(
            pipeline["probe"], y, _n_rows(features), self.task, sample_weight
        )
        scoring = Scoring(**self._scoring)
        scores = scoring.of_model(model, features, target)[0]
        return float((scores | scoring.of_features(features, target))[scoring.selecting])

    def _fit(self, X: Any, y: Any, groups: Any, sample_weight: Any, earlier: Any) -> Self:
        with recording_warnings() as raised, ExitStack() as cleanup:
            self._check_parameters()
            source, kind = self._source(X, y, cleanup)
            make_probe(kind, self.task, self.Cs, self.alphas, self.class_weight)  # only a check
            target = Target.read(y, _n_rows(X), self.task, sample_weight).with_relative_weights()
            class_weight = target.relative_class_weight(self.class_weight)
            probe = make_probe(kind, self.task, self.Cs, self.alphas, class_weight)
            scoring = self._make_scoring(probe, target)
            folds = source.folds(self.cv, X, target, groups, self.random_state)
            scoring.check(probe, target, folds)

            by_layer = source.candidates(probe)
            candidates = [candidate for some in by_layer.values() for candidate in some]
            evaluator = Evaluator(target, folds, scoring, self.n_jobs, self.verbose)
            if self.refit and self._calibrates():
                evaluator = keeping_scores(evaluator)
            best = None
            if earlier is None:
                scored = self._score_layers(source, by_layer, evaluator)
                results = _results.tabulate(scored, scoring.selecting) | source.labels()
                self._choose(results, candidates, evaluator)
                best = scored[self.best_index_]
                predicted = _results.out_of_fold(best.trials, folds, target.y)
                self.baselines_ = {}
                if self.baselines:
                    self.baselines_ = score_baselines(source, X, evaluator, class_weight)
            else:
                predicted = self._take_scores(earlier, candidates, evaluator)
            self._keep_predictions(predicted, target)
            if earlier is not None:
                # The checks above spoke of this run. What is left arose as the scores were made.
                stored = (w for w in earlier["warnings"] if "winner" not in w.get("fields", ()))
                warn_again([w for w in stored if w not in raised])
            self._encoder, self._warnings = source.describe(), raised
            if self.control:  # a user's own scorer may be named "selectivity" too
                self._encoder["control"] = True
            self._calibration = earlier and earlier.get("calibration")
            if self.refit:
                self._refit(X, source, candidates[self.best_index_], best, evaluator)
            metric = scoring.comparable
            top = np.nanmax(self.cv_results_[f"mean_test_{metric}"])
            warn_if_beaten(self.baselines_, top, metric, is_tuned=tunes_encoder(kind))
        return self

    def _keep_predictions(self, predicted: np.ndarray, target: Target) -> None:
        self.cv_predictions_, self._per_class = target.as_given(predicted), []
        if target.is_regression:
            return
        is_tested = ~np.ma.getmaskarray(predicted).reshape(len(target), -1)[:, 0]
        tested, predicted = target.take(is_tested), np.ma.getdata(predicted)[is_tested]
        self._per_class = score_each_class(tested.y, predicted, target.names, tested.weights)
        scoring = self._scoring["selecting"]
        if missed := never_predicted(self._per_class, scoring, is_multilabel=target.is_multilabel):
            warn(missed, stacklevel=4)

    def _refit(
        self, X: Any, source: Any, candidate: Candidate, scored: Scored | None, evaluator: Evaluator
    ) -> None:
        start, wrap = time.perf_counter(), None
        if evaluator.calibration_step and not self._calibration:
            scored = scored or source.score_again(candidate, evaluator)
            link = fit_calibration(scored, evaluator, may_change_answers=self.calibrate != "auto")
            self._calibration = link and link.parameters()
        if evaluator.calibration_step and self._calibration:
            wrap = partial(CalibratedClassifier, **self._calibration)
        model = candidate.fit(X, evaluator.target, wrap, source.features_at(self.best_layer_))
        evaluator.scoring.note_on(model)
        if isinstance(source, TextSource):
            remember_training_rows(model, source.digests, source.cache)
        self.best_estimator_, self.refit_time_ = model, time.perf_counter() - start

    def _score_layers(self, source: Any, by_layer: Any, evaluator: Evaluator) -> list[Scored]:
        control = None
        if self.control:  # drawn first, so that it is refused before the encoding if at all
            control = control_evaluator(evaluator, source.word_types, self.random_state)
        scored = source.score(by_layer, evaluator)
        if control is not None:
            controls = control.run(source.families(by_layer), len(by_layer), "Control task")
            add_control(scored, controls, evaluator.scoring.selecting)
        return sorted(scored, key=lambda each: each.candidate.params["layer"])

    def _choose(self, results: dict[str, Any], candidates: list[Any], evaluator: Evaluator) -> None:
        scoring, folds = evaluator.scoring, evaluator.folds
        rows = _results.best_of_each_layer(results, scoring.usual)
        best = _results.choose(results, rows, self.tolerance, len(folds))
        for name in ("best_estimator_", "refit_time_", "classes_"):
            self.__dict__.pop(name, None)
        self.cv_results_, self.n_splits_ = results, len(folds)
        # Plain values, so that a pickle names no private class.
        self._scoring = vars(scoring.only(scoring.selecting))
        self._baseline_metric = scoring.comparable
        self.best_index_, self.best_params_ = best, results["params"][best]
        self.best_layer_ = self.best_params_["layer"]
        self.best_score_ = float(results["mean_test_score"][best])
        table = _results.summarize(results, rows, folds).assign(chosen=rows == best)
        self._summary = table.join(pd.DataFrame([candidates[row].cost for row in rows]))
        if not evaluator.target.is_regression:
            self.classes_ = evaluator.target.names

    def _take_scores(self, result: Any, candidates: list[Any], evaluator: Evaluator) -> np.ndarray:
        """Set the scores from an earlier result, and return its out-of-fold predictions."""
        stored = result["n_rows"], result["cv"], result["scoring"], result["cv_results"]["params"]
        own = len(evaluator.target), len(evaluator.folds), evaluator.scoring.selecting
        lacks_control = self.control and "mean_test_control" not in result["cv_results"]
        if lacks_control or stored != (*own, [candidate.params for candidate in candidates]):
            raise ValueError("This result is of other rows, folds, metric or layers. Call fit.")
        self._choose(_plain.read_cv_results(result["cv_results"]), candidates, evaluator)
        self.baselines_ = {k: np.nan if v is None else v for k, v in result["baselines"].items()}
        return _plain.read_predictions(result["cv_predictions"], evaluator.target)

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 2:
            state["calibrate"] = False
        if version < 2 and "cv_results_" in state:
            state |= {"_encoder": {}, "_warnings": []}
        if version < 3 and "cv_results_" in state:
            state |= {"_per_class": [], "_calibration": None}

    def _check_parameters(self) -> None:
        check_choice("task", self.task, TASKS)
        check_choice("baselines", self.baselines, (True, False))
        check_choice("control", self.control, (True, False))
        if self.control and not reads_spans(self.featurizer):
            raise ValueError(
                "control=True gives each word a random label, so the rows must be words. Use a "
                "BertSpanFeaturizer, or leave it False."
            )
        check_choice("calibrate", self.calibrate, ("auto", True, False))
        if self.calibrate and self.calibrate != "auto" and not self._calibrates():
            raise ValueError(
                "calibrate=True needs task='classification', and a probe with decision_function "
                "or predict_proba. Leave it out."
            )
        check_verbose(self.verbose)
        tolerance = self.tolerance
        if not (tolerance == "one_se" or (isinstance(tolerance, Real) and float(tolerance) >= 0)):
            raise ValueError(f"tolerance must be 0 or more, or 'one_se'; got {tolerance!r}.")

    def _calibrates(self) -> bool:
        has_proba = self.probe in ("logistic", FINE_TUNE) or hasattr(self.probe, "predict_proba")
        has_scores = self.probe == "ridge" or hasattr(self.probe, "decision_function")
        is_wanted = (
            has_proba if self.calibrate == "auto" else self.calibrate and (has_proba or has_scores)
        )
        return bool(is_wanted) and is_classifier(self)

    def _source(self, X: Any, y: Any, cleanup: ExitStack) -> tuple[ArraySource | TextSource, Any]:
        """Return the source, and the probe with "fine-tune" spelled out."""
        if tunes_encoder(self.probe):
            return TunedSource(self.probe, self.featurizer, X, self.layers), self.probe
        default = BertLayerFeaturizer(verbose=self.verbose)
        featurizer = default if self.featurizer is None else self.featurizer
        if self.probe == FINE_TUNE:
            tuner = tuner_like(featurizer, self.task, self.random_state, self.verbose)
            return DepthSource(tuner, X, self.layers, featurizer.cache, self.tolerance), tuner
        if self.featurizer == "precomputed":
            return ArraySource(X, self.layers), self.probe
        if reads_spans(featurizer):
            return SpanSource(featurizer, X, y, self.layers, cleanup), self.probe
        return TextSource(featurizer, X, self.layers), self.probe

    def _make_scoring(self, probe: Probe, target: Target) -> Scoring:
        scoring = make_scoring(self.scoring, self.refit, target, self.positive)
        if tunes_encoder(probe.kind) and scoring.reads_features:
            raise ValueError(
                "DiscriminabilityScorer measures frozen features here, and a fine-tuning probe has "
                "none. Choose another scoring, or use GridSearchCV over the probe's layer."
            )
        if target.sample_weight is not None:
            scoring.warn_of_ignored_weights()
            if not probe.has_solver:
                check_takes_weights(probe.kind)
        return scoring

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
        if self.task == REGRESSION:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_label=True)
        return tags
