"""The search over encoders, layers and kinds of model, within a limit on time."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, UndefinedMetricWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skbert.backends import resolve_device
from skbert.cache import check_cache
from skbert.ensemble import check_described_labels, texts_of_labels
from skbert.exceptions import BaselineWarning, DataWarning, InputError, TruncationWarning
from skbert.export import require_extra
from skbert.model_selection._abstention import HeldOut, add_rule, check_target_accuracy
from skbert.model_selection._base import BaseSearch
from skbert.model_selection._budget import Budget
from skbert.model_selection._candidate import Candidate
from skbert.model_selection._context import SearchContext
from skbert.model_selection._cv_results import ranks_of, tabulate
from skbert.model_selection._encoders import Encoder, read_encoders
from skbert.model_selection._evaluator import ABSENT_LABEL, Evaluator
from skbert.model_selection._fold_cache import FoldCache
from skbert.model_selection._folds import split, without_leaks
from skbert.model_selection._guessing import (
    compare_with_guessing,
    perfect_score,
    score_fixed_answer,
)
from skbert.model_selection._importance import column_summary
from skbert.model_selection._latency import ONNX, RUNTIMES
from skbert.model_selection._leaderboard import Leaderboard
from skbert.model_selection._out_of_fold import OutOfFoldScores
from skbert.model_selection._plan import score_candidates
from skbert.model_selection._probes import make_probe
from skbert.model_selection._progress import Progress
from skbert.model_selection._results import ModelSearchResult, rule_of
from skbert.model_selection._table import SearchTable, describe_columns
from skbert.model_selection._time_folds import TimeFolds
from skbert.model_selection._winner import (
    check_something_can_win,
    prepare_for_serving,
    refit_winner,
    warn_of_failures,
)
from skbert.model_selection.kinds import KINDS, Columns
from skbert.text import Inputs, Text, is_table, read_texts, read_unlabelled, texts_of_table
from skbert.utils.choices import check_choice
from skbert.utils.confidence import Threshold, answered_rows, threshold_for
from skbert.utils.target import Target
from skbert.utils.warnings import Ignored, ignoring, warn

# Up to this many rows, counting right answers is too noisy to tell close contenders apart.
_MAX_ROWS_FOR_LOG_LOSS = 2000
_MIN_UNLABELLED_PER_ROW = 0.1
# Each fold of each candidate would raise these. The winner's refit raises them once.
REPEATED_WARNINGS: tuple[Ignored, ...] = (
    ConvergenceWarning,
    DataWarning,
    TruncationWarning,
    UndefinedMetricWarning,
    "The number of unique classes",
    ABSENT_LABEL,
)


@dataclass(eq=False, repr=False)
class ModelSearchCV(BaseSearch):
    """Find the best model for some texts in the time given, and fit it.

    It compares n-grams, each frozen layer, encoders side by side, fine-tuned depths, blends and
    distilled students, on the same folds. Of the candidates that tie with the top score, the
    fastest wins. With at most 2,000 rows a score is a noisy guide, so the log loss decides among
    close contenders.

    Parameters
    ----------
    models : "auto" or list, default="auto"
        Hub names, folders or :class:`BertLayerFeaturizer` s, the cheapest first. "auto" is a short
        list that suits the texts' language. A featurizer keeps a ``device`` or a ``cache`` of its
        own. A model that does not exist is an error, before any work.
    text : str, list of str or None, default=None
        With it, ``X`` is a table. These columns are read as one document, in this order, and every
        other column is a feature. The fitted model finds the same columns by name.
    kinds : "all" or list of str, default="all"
        Any of "ngrams", "frozen", "joined", "tuned", "blend" and "distilled". "all" includes the
        last only if ``fit`` gets at least one unlabelled text for every ten rows. If it is named
        and there are none, it makes texts up.
    task : {"classification", "multilabel", "regression"}, default="classification"
        Lists of names or a 0/1 matrix as ``y`` make a classification multilabel.
    time_limit : float or None, default=600
        Seconds for all of ``fit``, with the refit and without downloads. With None every candidate
        is scored on every fold, and ties go to the model with the fewest operations.
    max_latency_ms : float or None, default=None
        The winner must answer one text of median length in this time, on one thread. With
        distillation, slower candidates are still scored, as teachers.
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
        Read two columns, and encode each row as one sequence. With ``text``, its last column is
        the second text.
    long_texts : {"auto", "truncate", "chunk"}, default="auto"
        "auto" lets the search choose how much of a long text each encoder reads. The others are as
        in :class:`BertLayerFeaturizer`. N-grams always read the whole text.
    max_length : int or None, default=None
        The tokens that an encoder reads at once. With None, that is the encoder's own length, or
        one that ``long_texts="auto"`` chooses.
    label_names : "auto", dict or None, default="auto"
        A text's similarity to each label's name is used as evidence, where the folds show that it
        helps. A dict gives descriptions for some or all labels. None uses no names.
    calibrate : bool, default=True
        Fit a temperature on out-of-fold scores; with several labels, a threshold for each too.
    target_accuracy : float or None, default=None
        The winner's ``abstain_reason`` calls an answer "uncertain" unless it is confident enough
        for this accuracy. With None it only points out texts that are off topic.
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
    cv_results_ : dict of arrays
        scikit-learn's keys, with the rows of ``leaderboard()``. A fold that a candidate was not
        scored on is NaN, and ``rank_test_score`` follows ``gap_to_best``.
    best_index_ : int
        The winner's row.
    best_name_ : str
        The winner's name in ``leaderboard()``.
    best_estimator_ : estimator
        The winner, fitted on all rows.
    best_params_ : dict
        ``kind``, ``model``, ``layer``, and the C, alpha or blend weight that were chosen.
    best_score_ : float
        The best of many scores is a little optimistic.
    baselines_ : dict of float
        The score of always guessing the "majority", or the "mean"; and that of the top candidate's
        predictions when they are "shuffled" among the rows.
    cv_predictions_ : ndarray
        The winner's out-of-fold predictions; masked for rows that its folds did not test.
    cv_probabilities_ : ndarray of shape (n, n_classes)
        The winner's out-of-fold probabilities. Rows that its folds did not test have those of the
        best candidate that did, or else NaN. Not set for regression.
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
    _state_version = 4

    models: Any = "auto"
    _: KW_ONLY
    text: Any = None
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
    long_texts: str = "auto"
    max_length: int | None = None
    label_names: Any = "auto"
    calibrate: bool = True
    target_accuracy: float | None = None
    error_score: Any = np.nan
    cache: Any = "auto"
    device: str = "auto"
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool | str = "auto"

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Score the candidates on the folds, choose one, and fit it on all rows.

        Parameters
        ----------
        X : list, array, Series or table
            Texts in one column, or pairs in two; or with ``text``, any table.
        y, groups, time, sample_weight : as in ``LayerSearchCV.fit``
        unlabelled : list, array, Series or table, optional
            More texts, which the best candidate answers so that a fast student can learn from it.
            A table needs only the columns in ``text``. Copies of texts in ``X`` are left out.
        """
        with self._fitting(X, time) as cv:
            self._search(X, y, cv, groups, sample_weight, unlabelled)
        return self

    def leaderboard(self) -> pd.DataFrame:
        """Return a row for each candidate, the best first.

        ``score`` is on the ``n_scored`` rows that the candidate was tested on. The order follows
        ``gap_to_best``, which is on the rows that it shares with the top one, and it is
        ``tied_with_best`` if that gap is within one paired standard error, or a part of one if it
        has fewer folds than the others. ``on_frontier`` means that every better candidate is
        slower. ``log_loss`` is given where it takes part in the choice. ``status`` says why one has
        no score. For a table with features, ``uses_columns`` says whether it reads those too.
        """
        check_is_fitted(self, "best_estimator_")
        return pd.DataFrame(self._table).astype({"layer": "Int64"})

    def column_summary(self) -> pd.DataFrame:
        """Return how a table's texts and each of its other columns were read, and what they add.

        ``importance`` is the fall in the held-out score when a column is shuffled among the rows,
        and ``std_error`` is that of the fall. They are the winner's if it uses the columns, and
        otherwise those of the best candidate that does.
        """
        check_is_fitted(self, "best_estimator_")
        return pd.DataFrame(self._column_summary)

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
        """Return the least confidence at which predictions reach ``accuracy``.

        It has a margin for the number of held-out rows, so that it holds about nine times in ten.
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

    def abstain_reason(self, X: Any) -> np.ndarray:
        """Return for each row "off_topic", "uncertain", or "" if its prediction can be used."""
        return self._abstaining().abstain_reason(X)

    def off_topic_score(self, X: Any) -> np.ndarray:
        """Return each row's distance from the training texts. 0 is typical; over 1, off topic."""
        return self._abstaining().off_topic_score(X)

    def _abstaining(self) -> Any:
        if not hasattr(self._winner(), "abstain_reason"):
            raise ValueError("This winner has no rule for abstaining. Fit it with calibrate=True.")
        return self._winner()

    def _search(
        self, X: Any, y: Any, cv: Any, groups: Any, sample_weight: Any, unlabelled: Any = None
    ) -> None:
        budget = Budget(self.time_limit)
        progress = Progress(self.verbose, budget)
        with config_context(transform_output="default"), progress.never_silent():
            context, spares = self._prepare(
                X, y, cv, groups, sample_weight, unlabelled, budget, progress
            )
            with ignoring(*REPEATED_WARNINGS):
                fixed, context.perfect_score = score_fixed_answer(context), perfect_score(context)
                for encoder in () if self.models == "auto" else context.encoders:
                    encoder.open(context.inputs.X, budget)
                score_candidates(context, spares)
                check_something_can_win(context)
                baselines, beats_guessing = compare_with_guessing(context, fixed)
                progress.doing = "measuring how much each column matters"
                columns = column_summary(context)
                context.leaderboard.table()  # now, so that its time is not taken from the refit's
            winner, fitted = refit_winner(context, beats_guessing=beats_guessing)
            warn_of_failures(context)
            with ignoring(*REPEATED_WARNINGS):
                self._keep(context, winner, fitted)
        self.baselines_, self._is_informative = baselines, beats_guessing
        self._column_summary = columns
        if not beats_guessing:
            message = (
                "The search found nothing: no model is clearly better than guessing, which scores "
                "{score:.3f}. Check that the labels belong to the texts, or add rows."
            )
            warn(BaselineWarning(message, winner=fixed.name, score=max(baselines.values())))
        self._seconds = budget.elapsed

    def _typed_result(self) -> ModelSearchResult:
        own = {
            "model": self.best_params_["model"],
            "revision": self._revision,
            "time_limit": self.time_limit,
            "max_latency_ms": self.max_latency_ms,
            "runtime": self.runtime,
            "seconds": self._seconds,
            "n_candidates": sum(row["n_scored"] > 0 for row in self._table),
            "best_name": self.best_name_,
            "best_description": self._description,
            "beats_guessing": self._is_informative,
            "leaderboard": self._table,
            "held_out": self._held_out,
            **rule_of(self.best_estimator_),
            "column_summary": self._column_summary,
        }
        return ModelSearchResult.of(self._common_result() | own)

    def _check_parameters(self) -> None:
        super()._check_parameters()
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
        if not self._kinds() or not all(kind in tuple(KINDS) for kind in self._kinds()):
            raise ValueError(f"kinds must be 'all', or some of {tuple(KINDS)}; got {self.kinds!r}.")
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError(f"scoring must be one name or one scorer; got {self.scoring!r:.60}.")
        if not (self.error_score == "raise" or isinstance(self.error_score, Real)):
            raise ValueError(f"error_score must be 'raise' or a number; got {self.error_score!r}.")
        check_choice("long_texts", self.long_texts, ("auto", "truncate", "chunk"))
        if self.label_names is not None:
            texts_of_labels(self.label_names, [])
        if not (self.max_length is None or isinstance(self.max_length, Integral)):
            raise ValueError(f"max_length must be a whole number or None; got {self.max_length!r}.")
        check_target_accuracy(self.target_accuracy, is_regression=not is_classifier(self))
        if self.target_accuracy is not None and not self.calibrate:
            message = "{option} needs calibrated probabilities. Leave it out, or calibrate them."
            raise InputError(message, option="target_accuracy")
        check_choice("runtime", self.runtime, RUNTIMES)
        if self.runtime == ONNX:
            require_extra()
        check_cache(self.cache)

    def _kinds(self) -> tuple[str, ...]:
        if isinstance(self.kinds, list | tuple | set):
            return tuple(sorted(self.kinds, key=str))
        return tuple(KINDS) if self.kinds == "all" else (self.kinds,)

    def _prepare(
        self,
        X: Any,
        y: Any,
        cv: Any,
        groups: Any,
        sample_weight: Any,
        unlabelled: Any,
        budget: Budget,
        progress: Progress,
    ) -> tuple[SearchContext, list[Encoder]]:
        """Return the context, and the encoders to fall back on."""
        table = None if self.text is None else SearchTable.read(X, y, self.text, pairs=self.pairs)
        inputs = table.inputs() if table else Inputs.of(X, read_texts(X, pairs=self.pairs))
        target, class_weight = self._read_target(inputs, y, sample_weight)
        if table:
            for sentence in describe_columns(table.summary):
                progress.say(sentence)
            table.warn_of_columns(target, is_by_time=isinstance(cv, TimeFolds))
        # Balanced weights give up accuracy on purpose, so accuracy would choose against them.
        default = "balanced_accuracy" if class_weight == "balanced" else None
        default = "f1_macro" if target.is_multilabel else default
        asked = default if self.scoring is None else self.scoring
        scoring = self._make_scoring(asked, True, target)
        if scoring.reads_features:
            raise ValueError(
                "DiscriminabilityScorer measures a layer's vectors, and n-grams and blends have "
                "none. Choose another scoring, or use LayerSearchCV."
            )
        resolve_device(self.device)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        folds = split(cv, X, target, groups, seed)
        folds = without_leaks(folds, cv, target, groups, seed, inputs.digests)
        if groups is None:  # a duplicate is no new evidence, for a standard error or a calibration
            groups = pd.factorize(inputs.digests)[0]
        else:
            groups = np.array([repr(group) for group in np.asarray(groups, dtype=object).tolist()])
        shared = {"pairs": self.pairs, "cache": self.cache, "device": self.device}
        shared |= {"long_texts": self.long_texts, "max_length": self.max_length}
        encoders, spares = read_encoders(self.models, inputs.texts, **shared)
        stored = FoldCache(self.cache).given(inputs.texts)
        _, more = read_unlabelled(unlabelled, partial(self._read_texts, table), inputs.digests)
        kinds = tuple(kind for kind in KINDS if kind in self._kinds())
        if self.kinds == "all" and len(more) < _MIN_UNLABELLED_PER_ROW * len(inputs):
            kinds = tuple(kind for kind in kinds if not KINDS[kind].learns_from_unlabelled)
        distils = any(KINDS[kind].learns_from_unlabelled for kind in kinds)
        if more and not distils:
            reason = "they are too few" if self.kinds == "all" else "none of these kinds distils"
            progress.say(f"The {len(more):,} unlabelled text(s) are not used, because {reason}.")
        max_latency_ms, tolerance = self.max_latency_ms or math.inf, float(self.tolerance)
        is_small = len(inputs) <= _MAX_ROWS_FOR_LOG_LOSS and not target.is_regression
        uses_log_loss = is_small and scoring.needs_only_predictions
        context = SearchContext(
            inputs,
            groups,
            Evaluator(target, folds, scoring, self.n_jobs, fold_cache=stored),
            Leaderboard(
                kinds, max_latency_ms, tolerance, budget.is_limited, uses_log_loss, distils
            ),
            budget,
            encoders,
            class_weight,
            calibrate=bool(self.calibrate),
            runtime=self.runtime,
            seed=int(seed),
            progress=progress,
            raises=self.error_score == "raise",
            label_names=self.label_names,
            label_texts=self._label_texts(target),
            table=table,
            unlabelled=more,
        )
        return context, spares

    def _read_texts(self, table: SearchTable | None, X: Any) -> list[Text]:
        X = texts_of_table(X, table.text, pairs=self.pairs) if table and is_table(X) else X
        return read_texts(X, pairs=self.pairs)

    def _label_texts(self, target: Target) -> list[str]:
        """Return a text for each label, or none where names can tell nothing."""
        # Only calibration would restore each of several labels' rates after the names are added.
        is_unsuited = (
            self.pairs or target.is_regression or (target.is_multilabel and not self.calibrate)
        )
        if self.label_names is None or is_unsuited:
            if isinstance(self.label_names, Mapping):
                raise ValueError(
                    "label_names describes classes of single texts, and several labels need "
                    "calibrate=True. Leave it out."
                )
            return []
        check_described_labels(self.label_names, target.names)
        texts = texts_of_labels(self.label_names, target.names)
        return texts if any(character.isalpha() for text in texts for character in text) else []

    def _keep(self, context: SearchContext, winner: Candidate, fitted: Any) -> None:
        evaluator, target, listed = context.evaluator, context.target, context.leaderboard.listed()
        error_score = np.nan if context.raises else self.error_score
        self._table = context.leaderboard.table(error_score)
        results = tabulate(listed, context.n_folds, error_score)
        results["rank_test_score"] = ranks_of([-row["gap_to_best"] for row in self._table])
        self._keep_choice(results, listed.index(winner), evaluator)
        self._keep_model(fitted, context.inputs, evaluator, self.cache)
        kind, built = context.kinds[winner.kind], (c for c in listed if c.estimator is not None)
        self._estimators = {each.name: context.kinds[each.kind].build(each) for each in built}
        self.best_name_, self._description = winner.name, kind.describe(winner.params)
        self._description += Columns.describe(winner.params)
        self._revision, held = winner.encoder.checkpoint.revision, _held_out_of(winner, context)
        X = context.table.frame if context.table else context.inputs.X
        add_rule(fitted, X, target, held, self.target_accuracy)
        prepare_for_serving(fitted)
        self._held_out, is_answered = held.judged, None
        self.__dict__.pop("cv_probabilities_", None)
        if held.proba is not None:
            self.cv_probabilities_ = _probabilities_of_all_rows(held, context)
            is_answered = answered_rows(held.judged, getattr(fitted, "min_confidence", None))
        predicted = winner.result.predictions(evaluator.folds, target)
        self._keep_predictions(predicted, target, held.proba, is_answered)

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 2 and "best_estimator_" in state:
            state |= {"_per_class": [], "_description": ""}
        if version < 3 and "best_estimator_" in state:
            state |= {"_is_by_time": False, "_column_summary": []}
        if version < 4 and "best_estimator_" in state:
            state["cv_probabilities_"] = None


def _held_out_of(candidate: Candidate, context: SearchContext) -> HeldOut:
    # A candidate's own result skips a calibration that changes no prediction.
    calibrator = context.kinds[candidate.kind].calibrator
    scores = OutOfFoldScores(candidate.result.raw, calibrator, context.evaluator, context.groups)
    return HeldOut.of(scores, context.evaluator, candidate.tuned_distances)


def _probabilities_of_all_rows(held: HeldOut, context: SearchContext) -> np.ndarray:
    board, target = context.leaderboard, context.target
    found = np.full((len(target), len(target.classes)), np.nan, np.float32)
    most = max(each.n_folds for each in board.scored())
    if most > len(held.folds):
        other = _held_out_of(board.best([c for c in board.scored() if c.n_folds == most]), context)
        found[other.judged["rows"]] = other.proba
    found[held.judged["rows"]] = held.proba
    return found
