"""The search over the layers of one encoder."""

import time
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skbert.ensemble import CalibratedClassifier, fit_with_weights, taking_labels_of
from skbert.features import BertLayerFeaturizer, with_default_featurizer
from skbert.model_selection._base import BaseSearch
from skbert.model_selection._baselines import score_baselines, warn_if_beaten
from skbert.model_selection._candidate import Candidate
from skbert.model_selection._comparison import is_tied, lowest_layer_within
from skbert.model_selection._cv_results import read_cv_results, result_in_row, summarize, tabulate
from skbert.model_selection._depths import FINE_TUNE, DepthSource, tuner_like
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._probe_calibration import calibrate_probe, keeping_raw_outputs
from skbert.model_selection._probes import Probe, check_takes_weights, make_probe, tunes_encoder
from skbert.model_selection._results import LayerSearchResult, read_result
from skbert.model_selection._scoring import Scoring
from skbert.model_selection._sources import (
    ArraySource,
    Source,
    TextSource,
    TunedSource,
    reads_spans,
)
from skbert.model_selection._span_source import SpanSource
from skbert.model_selection._words import add_control, control_evaluator
from skbert.utils.choices import check_choice
from skbert.utils.target import Target, is_regression
from skbert.utils.warnings import warn_again

_ByLayer = dict[int, list[Candidate]]


@dataclass(eq=False, repr=False)
class LayerSearchCV(BaseSearch):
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
        default fine-tuning settings: once a fold with a head on each layer, and then the best
        layers alone. A fine-tuning estimator takes no ``featurizer``: it is cut at each layer,
        and trained on each fold.
    task : {"classification", "multilabel", "regression"}, default="classification"
        Lists of names or a 0/1 matrix as ``y`` make a classification multilabel.
    layers : "all" or list of int, default="all"
    Cs : list of float or None, default=None
        The logistic probe's values of C. None is 0.001, 0.003, 0.01, 0.03 and 0.1.
    alphas : list of float or None, default=None
        The ridge probe's values of alpha. None is 0.1, 1, 10, 100 and 1000.
    class_weight : "balanced", dict or None, default=None
        For the probe and the TF-IDF baseline.
    cv : int, splitter or iterable of splits, default=10
        An int means a shuffled ``StratifiedKFold``; ``KFold`` for regression and multilabel; and
        their ``Group`` variants when ``fit`` is given ``groups``. Such folds never train on a
        duplicate of a text that they test. A splitter is used as it is.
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
        scikit-learn's keys, with a row for each layer and C or alpha. ``…_test_score`` is the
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
    _state_version = 4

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

    def restore(
        self,
        result: dict[str, Any],
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Do what ``fit`` does, but take the scores from the ``result()`` of an earlier search.

        That search must have had the same rows and parameters; only ``refit`` may differ. The
        rows are checked, and the chosen model is fitted, as in ``fit``.
        """
        earlier = read_result(result)
        if not isinstance(earlier, LayerSearchResult):
            raise ValueError("This is the result of a model search. Pass that of a LayerSearchCV.")
        with self._fitting(X, time) as cv:
            self._search(X, y, cv, groups, sample_weight, earlier)
        return self

    def summary(self) -> pd.DataFrame:
        """Return a row for each layer, at its best C or alpha.

        Each metric stands beside its standard error over the folds. A layer is ``tied_with_best``
        if its gap to the top one is within one standard error of their paired difference.
        ``n_parameters`` counts the weights that the layer needs, and ``relative_cost`` is its share
        of the blocks. ``control=True`` adds ``control`` and ``selectivity``.
        """
        check_is_fitted(self, "cv_results_")
        return self._summary.copy()

    def _search(
        self,
        X: Any,
        y: Any,
        cv: Any,
        groups: Any,
        sample_weight: Any,
        earlier: LayerSearchResult | None = None,
    ) -> None:
        with ExitStack() as cleanup:
            source, kind = self._source(X, y, cleanup)
            make_probe(kind, self.task, self.Cs, self.alphas, self.class_weight)  # only a check
            target, class_weight = self._read_target(X, y, sample_weight)
            probe = make_probe(kind, self.task, self.Cs, self.alphas, class_weight)
            scoring = self._scoring_for(probe, target)
            folds = source.folds(cv, X, target, groups, self.random_state)
            scoring.check(probe, target, folds)
            stored = source.fold_cache()
            evaluator = Evaluator(target, folds, scoring, self.n_jobs, self.verbose, stored)
            # Stored folds keep the raw outputs too, since a later search may refit from them.
            if self._calibrates() and (self.refit or stored.cache is not None):
                evaluator = keeping_raw_outputs(evaluator)
            by_layer = source.candidates(probe, target)
            if earlier is None:
                winner = self._score(source, by_layer, probe, evaluator)
            else:
                winner = self._take_scores(earlier, source, by_layer, evaluator)
            self._encoder = source.describe() | {"control": self.control}
            if self.refit:
                self._refit(source, winner, probe, evaluator)
        metric = self._baseline_metric = scoring.comparable
        top = np.nanmax(self.cv_results_[f"mean_test_{metric}"])
        warn_if_beaten(self.baselines_, top, metric, is_tuned=tunes_encoder(kind))

    def _score(
        self, source: Source, by_layer: _ByLayer, probe: Probe, evaluator: Evaluator
    ) -> Candidate:
        control = None
        if self.control:  # made first, so that an error comes before the encoding
            control = control_evaluator(evaluator, source.word_types, self.random_state)
        source.score(by_layer, probe, evaluator)
        if control is not None:
            families = source.families(probe, source.layers)
            controls = control.run(list(families.values()), "Control task")
            for layer, of_layer in zip(families, controls, strict=True):
                for candidate, result in zip(by_layer[layer], of_layer, strict=True):
                    add_control(candidate.result, result)
        results = tabulate(_all_of(by_layer), len(evaluator.folds)) | source.extra_columns()
        winner = self._choose(results, source, by_layer, evaluator)
        self.baselines_ = {}
        self._calibration: dict[str, Any] | None = None
        if self.baselines:
            self.baselines_ = score_baselines(source, evaluator, probe.class_weight)
        target = evaluator.target
        self._keep_predictions(winner.result.predictions(evaluator.folds, target), target)
        return winner

    def _take_scores(
        self, earlier: LayerSearchResult, source: Source, by_layer: _ByLayer, evaluator: Evaluator
    ) -> Candidate:
        target, n_folds, metric = (
            evaluator.target,
            len(evaluator.folds),
            evaluator.scoring.selecting,
        )
        results, candidates = read_cv_results(earlier.cv_results), _all_of(by_layer)
        stored = earlier.n_rows, earlier.cv, earlier.scoring, results["params"]
        own = len(target), n_folds, metric, [candidate.params for candidate in candidates]
        if stored != own or (self.control and not earlier.control):
            raise ValueError("This result is of other rows, folds, metric or layers. Call fit.")
        for row, candidate in enumerate(candidates):
            candidate.set_result(result_in_row(results, row, n_folds, metric))
        winner = self._choose(results, source, by_layer, evaluator)
        self.baselines_ = {k: np.nan if v is None else v for k, v in earlier.baselines.items()}
        self._calibration = earlier.calibration
        self._keep_predictions(earlier.read_predictions(target), target)
        # A baseline that wins is looked for again at the end of this run.
        warn_again([w for w in earlier.warnings if "winner" not in w.get("fields", ())])
        return winner

    def _choose(
        self, results: dict[str, Any], source: Source, by_layer: _ByLayer, evaluator: Evaluator
    ) -> Candidate:
        candidates = _all_of(by_layer)
        bests = [some[evaluator.best_of([c.result for c in some])] for some in by_layer.values()]
        winner, top = (lowest_layer_within(bests, each) for each in (self.tolerance, 0))
        self._keep_choice(results, candidates.index(winner), evaluator)
        self.best_layer_ = winner.layer
        rows = [candidates.index(best) for best in bests]
        self._summary = summarize(results, rows, len(evaluator.folds)).assign(
            tied_with_best=[is_tied(best, top) for best in bests],
            chosen=[best is winner for best in bests],
            n_parameters=source.n_parameters(),
            relative_cost=[best.layer / max(source.n_blocks, 1) for best in bests],
        )
        return winner

    def _refit(self, source: Source, winner: Candidate, probe: Probe, evaluator: Evaluator) -> None:
        start, X, target = time.perf_counter(), source.inputs.X, evaluator.target
        if self._calibrates() and not self._calibration:
            self._calibration = self._calibrate(source, winner, probe, evaluator)
        features, model = (step for _, step in clone(winner.estimator).steps)
        inputs = source.features_at(winner.layer)
        if inputs is None:
            inputs = X if features == "passthrough" else features.fit_transform(X, target.y)
        else:
            features.fit(X, target.y)
        model = probe.for_sparse(model) if sparse.issparse(inputs) else model
        if self._calibrates() and self._calibration:
            model = CalibratedClassifier(model, **self._calibration)
        model = taking_labels_of(target, model)
        model = fit_with_weights(model, inputs, target.as_given(target.y), target.sample_weight)
        pipeline = Pipeline([("features", features), ("probe", model)])
        self._keep_model(pipeline, source.inputs, evaluator, source.cache)
        self.refit_time_ = time.perf_counter() - start

    def _calibrate(
        self, source: Source, winner: Candidate, probe: Probe, evaluator: Evaluator
    ) -> dict[str, Any] | None:
        if not winner.result.folds[0].outputs:  # its scores came from an earlier result
            values = [v for k, v in winner.params.items() if k != "layer"] or [None]
            source.score(
                {winner.layer: [winner]}, replace(probe, regularizations=values), evaluator
            )
        may_change_answers = self.calibrate != "auto"
        found = calibrate_probe(
            winner.result, probe, evaluator, may_change_answers=may_change_answers
        )
        return None if found is None else found.parameters()

    def _typed_result(self) -> LayerSearchResult:
        layers = self.summary().to_dict("records")
        # Searches from before the encoder was recorded tell its depth through their costs.
        top = layers[-1]
        n_blocks = round(top["layer"] / top["relative_cost"]) if top["layer"] else 0
        own = {
            "n_blocks": n_blocks,
            "probe": self.probe if isinstance(self.probe, str) else type(self.probe).__name__,
            "n_candidates": len(self.cv_results_["params"]),
            "layers": layers,
            "calibration": self._calibration,
            "baseline_metric": self._baseline_metric,
            "cv_results": self.cv_results_,
        }
        return LayerSearchResult.of(self._common_result() | own | self._encoder)

    def _as_scored(self, X: Any) -> tuple[Any, Any]:
        features, probe = (step for _, step in self._winner().steps)
        return probe, X if features == "passthrough" else features.transform(X)

    def _will_have(self, method: str) -> bool:
        if self._calibrates():
            return True
        if not isinstance(self.probe, str):
            return hasattr(self.probe, method)
        return is_classifier(self) and (self.probe != "ridge" or method == "decision_function")

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 2:
            state["calibrate"] = False
        if version < 2 and "cv_results_" in state:
            state |= {"_encoder": {}, "_warnings": []}
        if version < 3 and "cv_results_" in state:
            state |= {"_per_class": [], "_calibration": None}
        if version < 4 and "cv_results_" in state:
            state["_is_by_time"] = False

    def _check_parameters(self) -> None:
        super()._check_parameters()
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

    def _source(self, X: Any, y: Any, cleanup: ExitStack) -> tuple[Source, Any]:
        """Return the source, and the probe with "fine-tune" spelled out."""
        if tunes_encoder(self.probe):
            return TunedSource(self.probe, self.featurizer, X, self.layers), self.probe
        default = BertLayerFeaturizer(verbose=self.verbose)
        featurizer = default if self.featurizer is None else self.featurizer
        if self.probe == FINE_TUNE:
            tuner = tuner_like(
                featurizer, is_regression(self.task), self.random_state, self.verbose
            )
            return DepthSource(tuner, X, self.layers, featurizer.cache, self.tolerance), tuner
        if self.featurizer == "precomputed":
            return ArraySource(X, self.layers), self.probe
        if reads_spans(featurizer):
            return SpanSource(featurizer, X, y, self.layers, cleanup), self.probe
        return TextSource(featurizer, X, self.layers), self.probe

    def _scoring_for(self, probe: Probe, target: Target) -> Scoring:
        scoring = self._make_scoring(self.scoring, self.refit, target)
        if tunes_encoder(probe.kind) and scoring.reads_features:
            raise ValueError(
                "DiscriminabilityScorer measures frozen features here, and a fine-tuning probe has "
                "none. Choose another scoring, or use GridSearchCV over the probe's layer."
            )
        if target.sample_weight is not None and not probe.has_solver:
            check_takes_weights(probe.kind)
        return scoring

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = self.featurizer == "precomputed"
        tags.input_tags.string = not tags.input_tags.three_d_array
        return tags


def _all_of(by_layer: _ByLayer) -> list[Candidate]:
    return [candidate for candidates in by_layer.values() for candidate in candidates]
