import math
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, UndefinedMetricWarning
from sklearn.utils import ClassifierTags, RegressorTags, Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skbert.backends import resolve_device
from skbert.cache import check_cache
from skbert.exceptions import BaselineWarning, DataWarning, TruncationWarning
from skbert.export import require_extra
from skbert.model_search import _finish
from skbert.model_search._bench import Bench
from skbert.model_search._board import KINDS, Board
from skbert.model_search._clock import Clock
from skbert.model_search._encoders import read_models
from skbert.model_search._latency import ONNX, RUNTIMES
from skbert.model_search._plan import Plan
from skbert.model_search._table import table_of
from skbert.model_selection import (
    Evaluator,
    Journal,
    Scoring,
    make_probe,
    make_scoring,
    out_of_fold,
    read_for_scoring,
    remember_training_rows,
    split,
    task_of,
    without_leaks,
)
from skbert.text import digests_of, read_texts
from skbert.utils.choices import check_choice
from skbert.utils.confidence import Threshold, threshold_for
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.per_class import never_predicted
from skbert.utils.plain import to_plain
from skbert.utils.progress import check_verbose
from skbert.utils.target import REGRESSION, Target
from skbert.utils.warnings import Ignored, ignoring, recording_warnings, warn

# Each fold of each candidate would raise these. The winner's refit raises them once.
_REPEATED: tuple[Ignored, ...] = (
    ConvergenceWarning,
    DataWarning,
    TruncationWarning,
    UndefinedMetricWarning,
    "The number of unique classes",
)


@dataclass(eq=False, repr=False)
class ModelSearchCV(VersionedEstimator):
    """Find the best model for some texts in the time given, and fit it.

    It compares n-grams, each frozen layer, fine-tuned depths and blends, over several encoders, on
    the same folds. Of the candidates that tie with the top score, the fastest wins.

    Parameters
    ----------
    models : "auto" or list, default="auto"
        Hub names, folders or :class:`BertLayerFeaturizer` s, the cheapest first. "auto" is a short
        list that suits the texts' language. A featurizer keeps a ``device`` or a ``cache`` of its
        own. A model that does not exist is an error, before any work.
    kinds : "all" or list of str, default="all"
        Any of "ngrams", "frozen", "blend" and "tuned".
    task : {"classification", "multilabel", "regression"}, default="classification"
        Lists of names or a 0/1 matrix as ``y`` make a classification multilabel.
    time_limit : float or None, default=600
        Seconds for all of ``fit``, with the refit and without downloads. With None every candidate
        is scored on every fold, and ties go to the model with the fewest operations.
    max_latency_ms : float or None, default=None
        The winner must answer one text of median length in this time, on one thread.
    runtime : {"python", "onnx"}, default="python"
        What you will ship, and so what ``latency_ms`` and ``size_mb`` describe: the estimator, or
        its float32 folder from :func:`export_onnx`.
    tolerance : float, default=0.0
        Also count a candidate as tied if it is within this much of the top score.
    scoring : str, callable or None, default=None
        None is accuracy; balanced accuracy with ``class_weight="balanced"``; macro F1 for several
        labels a row; and R² for regression. A callable gets
        a model and rows to predict; they stand for a candidate's recorded outputs, not for texts.
    positive : label or None, default=None
        The one of two classes that scorers such as "f1" and "average_precision" are about.
    cv : int, splitter or iterable of splits, default=5
        As in :class:`LayerSearchCV`. Short of time, a candidate gets only the first folds.
    class_weight : "balanced", dict or None, default=None
        The predicted class has the largest product of weight and probability. The probabilities
        still reflect the true class rates.
    pairs : bool, default=False
        Read two columns, and encode each row as one sequence.
    calibrate : bool, default=True
        Fit a temperature on out-of-fold scores; with several labels, a threshold for each too.
    error_score : "raise" or float, default=np.nan
        A candidate that fails is a row with this score, which cannot win. A ``FitFailedWarning``
        and the recommendation give the cause. With "raise", the error ends the search.
    cache : "auto", "user", path or None, default="auto"
        Keeps vectors and finished folds. With a folder, a search that was killed carries on.
    device : str, default="auto"
    n_jobs : int or None, default=None
        joblib workers for the folds.
    random_state : int, RandomState or None, default=0
        Seeds the folds and the fine-tuning.
    verbose : bool or "auto", default="auto"
        Print each score as it comes. "auto" does so on a terminal or in a notebook.

    Attributes
    ----------
    best_name_ : str
        The winner's name in ``leaderboard()``.
    best_estimator_ : estimator
        The winner, fitted on all rows.
    best_params_ : dict
        ``kind``, ``model``, ``layer``, and the strength or the weights that were chosen.
    best_score_ : float
        The best of many scores is a little optimistic.
    baselines_ : dict of float
        The score of always guessing the "majority", or the "mean"; and that of the top candidate's
        predictions when they are "shuffled" among the rows.
    cv_predictions_ : ndarray
        The winner's out-of-fold predictions; masked for rows that its folds did not test.
    classes_ : ndarray
    n_splits_ : int

    Examples
    --------
    >>> from skbert import ModelSearchCV
    >>> from skbert.datasets import load_demo
    >>> search = ModelSearchCV(["google/bert_uncased_L-2_H-128_A-2"], kinds=["ngrams", "frozen"])
    >>> search = search.fit(*load_demo(return_X_y=True))
    >>> len(search.leaderboard()), search.predict(["What time does the pool open?"]).shape
    (4, (1,))
    """

    __module__ = "skbert"
    _state_version = 2

    models: Any = "auto"
    _: KW_ONLY
    kinds: Any = "all"
    task: str = "classification"
    time_limit: float | None = 600
    max_latency_ms: float | None = None
    runtime: str = "python"
    tolerance: float = 0.0
    scoring: Any = None
    positive: Any = None
    cv: Any = 5
    class_weight: Any = None
    pairs: bool = False
    calibrate: bool = True
    error_score: Any = np.nan
    cache: Any = "auto"
    device: str = "auto"
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool | str = "auto"

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Score candidates until the time is up, choose one, and fit it on all rows.

        Parameters
        ----------
        X : list, array, Series or table
            Strings in one column, or in two with ``pairs=True``.
        y : array-like of shape (n,) or (n, k)
        groups : array-like of shape (n,), optional
            Rows of one group stay on one side of each fold.
        sample_weight : array-like of shape (n,), optional
            Weighs the losses and the scores. Only the ratios between the weights matter.
        """
        self._check_parameters()
        clock = Clock(self.time_limit)
        with recording_warnings() as raised, config_context(transform_output="default"):
            bench = self._prepare(X, y, groups, sample_weight, clock)
            shared = {"pairs": self.pairs, "cache": self.cache, "device": self.device}
            models, spares = read_models(self.models, bench.texts, **shared)
            with ignoring(*_REPEATED):
                guess = _finish.score_guessing(bench.board)
                for model in () if self.models == "auto" else models:
                    model.open(X, clock)
                Plan(bench, models, spares).run()
                _finish.check_something_won(bench)
                shuffled, luck = _finish.score_shuffled(bench.board)
                is_informative = _finish.beats_guessing(bench.board, guess, shuffled, luck)
                table_of(bench.board)  # now, so that its time is not taken from the refit's
            winner, fitted = _finish.refit_winner(bench, is_informative=is_informative)
            with ignoring(*_REPEATED):
                self._keep(bench, winner, fitted)
            _finish.warn_of_failures(bench)
            metric, is_multilabel = self._scoring["selecting"], bench.target.is_multilabel
            if missed := never_predicted(self._per_class, metric, is_multilabel=is_multilabel):
                warn(missed)
            self.baselines_ = {guess.name: guess.score, "shuffled": shuffled}
            self._is_informative = is_informative
            if not is_informative:
                message = (
                    "The search found nothing: no model is clearly better than guessing, "
                    "which scores {score:.3f}. Check that the labels belong to the "
                    "texts, or add rows."
                )
                warn(
                    BaselineWarning(message, winner=guess.name, score=max(guess.score, shuffled)),
                    stacklevel=2,
                )
        self._warnings, self._seconds = raised, clock.elapsed
        return self

    def leaderboard(self) -> pd.DataFrame:
        """Return a row for each candidate, the best first.

        ``score`` is on the ``n_scored`` rows that the candidate was tested on. The order follows
        ``gap_to_best``, which is on the rows that it shares with the top one, and it is
        ``tied_with_best`` if that gap is within one paired standard error. ``on_frontier`` means
        that every better candidate is slower. ``status`` says why one has no score.
        """
        check_is_fitted(self, "best_estimator_")
        return pd.DataFrame(self._table).astype({"layer": "Int64"})

    def candidate(self, name: str) -> Any:
        """Return a row of the leaderboard as a plain, unfitted estimator."""
        check_is_fitted(self, "best_estimator_")
        if name not in self._estimators:
            status = {row["name"]: row["status"] for row in self._table}.get(name)
            close = get_close_matches(str(name), self._estimators, cutoff=0)
            reason = f"is {status}" if status else f"is not on the leaderboard. Try one of {close}"
            raise ValueError(f"The candidate {name!r} {reason.removesuffix('.')}.")
        return clone(self._estimators[name])

    @available_if(is_classifier)
    def threshold(self, accuracy: float = 0.95) -> Threshold:
        """Return the least confidence at which held-out predictions reach ``accuracy``.

        The confidence is the predicted class's probability; with several labels a row, that of
        exactly the predicted set.

        Returns
        -------
        confidence, coverage : float
            A named tuple. ``coverage`` is the share of rows that reach the confidence. If no
            confidence is enough, they are infinity and 0.
        """
        check_is_fitted(self, "best_estimator_")
        if not (isinstance(accuracy, Real) and 0 < accuracy <= 1):
            raise ValueError(f"accuracy must be above 0 and at most 1; got {accuracy!r}.")
        held = self._held_out
        return threshold_for(accuracy, held["confidence"], held["is_right"], held["weights"])

    def result(self) -> dict[str, Any]:
        """Return all that was measured as plain data, which :func:`skbert.report` takes."""
        check_is_fitted(self, "best_estimator_")
        found = {
            "n_rows": len(self.cv_predictions_),
            "task": task_of(self),
            "classes": getattr(self, "classes_", None),
            "model": self.best_params_["model"],
            "revision": self._revision,
            "cv": self.n_splits_,
            "scoring": self._scoring["selecting"],
            "tolerance": self.tolerance,
            "time_limit": self.time_limit,
            "max_latency_ms": self.max_latency_ms,
            "runtime": self.runtime,
            "seconds": self._seconds,
            "n_candidates": sum(row["n_scored"] > 0 for row in self._table),
            "best_name": self.best_name_,
            "best_layer": self.best_params_["layer"],
            "best_score": self.best_score_,
            "best_params": self.best_params_,
            "baselines": self.baselines_,
            "beats_guessing": self._is_informative,
            "leaderboard": self._table,
            "per_class": self._per_class,
            "warnings": self._warnings,
            "cv_predictions": self.cv_predictions_,
            "held_out": self._held_out,
        }
        return to_plain(found)

    def predict(self, X: Any) -> np.ndarray:
        """Predict with ``best_estimator_``."""
        return self._winner().predict(X)

    @available_if(is_classifier)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of ``classes_``; with several labels, of each label."""
        return self._winner().predict_proba(X)

    @available_if(is_classifier)
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the winner's logits."""
        return self._winner().decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score ``best_estimator_`` in the selecting metric."""
        model, n_rows = self._winner(), len(read_texts(X, pairs=self.pairs))
        model, target = read_for_scoring(model, y, n_rows, self.task, sample_weight)
        scoring = Scoring(**self._scoring)
        return float(scoring.of_model(model, X, target)[0][scoring.selecting])

    def _winner(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _check_parameters(self) -> None:
        # This refuses a class_weight that does not suit the task.
        make_probe("ridge", self.task, None, None, self.class_weight)
        for name in ("pairs", "calibrate"):
            check_choice(name, getattr(self, name), (True, False))
        for name in ("time_limit", "max_latency_ms"):
            value = getattr(self, name)
            if value is not None and (
                isinstance(value, bool) or not (isinstance(value, Real) and float(value) > 0)
            ):
                raise ValueError(f"{name} must be a number above 0, or None; got {value!r}.")
        if not (isinstance(self.tolerance, Real) and self.tolerance >= 0):
            raise ValueError(f"tolerance must be a number, 0 or more; got {self.tolerance!r}.")
        if not self._kinds() or not all(kind in KINDS for kind in self._kinds()):
            raise ValueError(f"kinds must be 'all', or some of {KINDS}; got {self.kinds!r}.")
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError(f"scoring must be one name or one scorer; got {self.scoring!r:.60}.")
        if not (self.error_score == "raise" or isinstance(self.error_score, Real)):
            raise ValueError(f"error_score must be 'raise' or a number; got {self.error_score!r}.")
        check_choice("runtime", self.runtime, RUNTIMES)
        if self.runtime == ONNX:
            require_extra()
        check_cache(self.cache)
        check_verbose(self.verbose)

    def _kinds(self) -> tuple[str, ...]:
        if isinstance(self.kinds, list | tuple | set):
            return tuple(sorted(self.kinds, key=str))
        return KINDS if self.kinds == "all" else (self.kinds,)

    def _prepare(self, X: Any, y: Any, groups: Any, sample_weight: Any, clock: Clock) -> Bench:
        texts = read_texts(X, pairs=self.pairs)
        target = Target.read(y, len(texts), self.task, sample_weight).with_relative_weights()
        class_weight = target.relative_class_weight(self.class_weight)
        # Balanced weights give up accuracy on purpose, so accuracy would choose against them.
        default = "balanced_accuracy" if class_weight == "balanced" else None
        default = "f1_macro" if target.is_multilabel else default
        asked = default if self.scoring is None else self.scoring
        scoring = make_scoring(asked, True, target, self.positive)
        if scoring.reads_features:
            raise ValueError(
                "DiscriminabilityScorer measures a layer's vectors, and n-grams and blends have "
                "none. Choose another scoring, or use LayerSearchCV."
            )
        if sample_weight is not None:
            scoring.warn_of_ignored_weights()
        resolve_device(self.device)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        digests = digests_of(texts)
        folds = split(self.cv, X, target, groups, seed)
        folds = without_leaks(folds, self.cv, target, groups, seed, digests)
        if groups is None:  # a duplicate is no new evidence, for a standard error or a calibration
            groups = pd.factorize(digests)[0]
        else:
            groups = np.array([repr(group) for group in np.asarray(groups, dtype=object).tolist()])
        board = Board(
            Evaluator(target, folds, scoring, self.n_jobs),
            groups,
            tuple(kind for kind in KINDS if kind in self._kinds()),
            bool(self.calibrate),
            self.max_latency_ms or math.inf,
            float(self.tolerance),
            is_timed=math.isfinite(clock.limit),
            class_weights=target.weight_of_each_class(class_weight),
        )
        journal = Journal.of_rows(self.cache, texts, target)
        return Bench(
            X,
            texts,
            board,
            clock,
            journal,
            class_weight,
            int(seed),
            self.verbose,
            self.runtime,
            raises=self.error_score == "raise",
        )

    def _keep(self, bench: Bench, winner: Any, fitted: Any) -> None:
        """Set the fitted attributes, as plain values, so that a pickle names no private class."""
        board, target = bench.board, bench.target
        self._table = table_of(board, np.nan if bench.raises else self.error_score)
        listed = (board.entries[row["name"]] for row in self._table)
        self._estimators = {e.name: board.build(e) for e in listed if e.estimator is not None}
        self._scoring, self._revision = (
            vars(board.evaluator.scoring),
            winner.model.checkpoint.revision,
        )
        self._held_out, self._per_class = (
            ({}, []) if target.is_regression else _finish.held_out_results(board, winner)
        )
        board.evaluator.scoring.note_on(fitted)
        remember_training_rows(fitted, digests_of(bench.texts), self.cache)
        self.best_name_, self.best_estimator_, self.best_score_ = winner.name, fitted, winner.score
        where = {"kind": winner.kind, "model": winner.model.source, "layer": winner.layer}
        self.best_params_, self.n_splits_ = where | winner.params, bench.n_folds
        folds = board.evaluator.folds[: winner.n_folds]
        self.cv_predictions_ = target.as_given(out_of_fold(winner.scored.trials, folds, target.y))
        self.__dict__.pop("classes_", None)
        if not target.is_regression:
            self.classes_ = target.names

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 2 and "best_estimator_" in state:
            state["_per_class"] = []

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        if self.task == REGRESSION:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_label=True)
        return tags
