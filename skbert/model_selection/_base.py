"""What both searches share: reading the target, the attributes of the winner, and predicting."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._folds import in_time_order
from skbert.model_selection._results import SearchResult
from skbert.model_selection._scoring import Scoring, make_scoring, read_for_scoring
from skbert.model_selection._training_rows import remember_training_rows
from skbert.text import Inputs
from skbert.utils.choices import check_choice
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.per_class import never_predicted, score_each_class
from skbert.utils.progress import check_verbose
from skbert.utils.target import MULTILABEL, REGRESSION, TASKS, Target
from skbert.utils.warnings import recording_warnings, warn


def _winner_has(method: str) -> Callable[["BaseSearch"], bool]:
    def check(search: "BaseSearch") -> bool:
        if hasattr(search, "best_estimator_"):
            return hasattr(search.best_estimator_, method)
        return search._will_have(method)

    return check


class BaseSearch(MetaEstimatorMixin, VersionedEstimator):
    """A subclass is a dataclass of its parameters, and supplies ``_search`` and ``_typed_result``.

    Fitted attributes hold plain values, so that a pickle names no private class.
    """

    task: str
    cv: Any
    scoring: Any
    positive: Any
    class_weight: Any
    tolerance: Any
    verbose: bool | str
    baselines_: dict[str, float]

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, time: Any = None, sample_weight: Any = None
    ) -> Self:
        """Score the candidates on the folds, choose one, and fit it on all rows.

        Parameters
        ----------
        X : list, array, Series or table
            What the featurizer takes, such as texts in one column or pairs in two.
        y : array-like of shape (n,) or (n, k)
        groups : array-like of shape (n,), optional
            Rows of one group stay on one side of each fold.
        time : array-like of shape (n,), optional
            A date or a number for each row. Every fold then tests on later rows than it trains on.
        sample_weight : array-like of shape (n,), optional
            Weighs the losses and the scores. Only the ratios between the weights matter.
        """
        with self._fitting(X, time) as cv:
            self._search(X, y, cv, groups, sample_weight)
        return self

    def result(self) -> dict[str, Any]:
        """Return all that was measured as plain data, which JSON can hold. It has no texts.

        :func:`skbert.report` takes it. A score that is not defined is None.
        """
        check_is_fitted(self, "best_params_")
        return self._typed_result().to_plain()

    def predict(self, X: Any) -> np.ndarray:
        """Predict with ``best_estimator_``."""
        return self._winner().predict(X)

    @available_if(_winner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of ``classes_``; with several labels, of each label."""
        return self._winner().predict_proba(X)

    @available_if(_winner_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the logits or margins of ``best_estimator_``."""
        return self._winner().decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score ``best_estimator_`` in the selecting metric."""
        model, X = self._as_scored(X)
        model, target = read_for_scoring(model, y, _n_rows(X), self.task, sample_weight)
        scoring = Scoring(**self._scoring)
        scores = scoring.of_model(model, X, target)[0] | scoring.of_features(X, target)
        return float(scores[scoring.selecting])

    def _search(self, X: Any, y: Any, cv: Any, groups: Any, sample_weight: Any) -> None:
        raise NotImplementedError

    def _typed_result(self) -> SearchResult:
        raise NotImplementedError

    def _as_scored(self, X: Any) -> tuple[Any, Any]:
        """Return the model and the rows that a scorer is called with."""
        return self._winner(), X

    def _will_have(self, method: str) -> bool:
        """Tell before the fit whether the winner will have a method for probabilities or logits."""
        return is_classifier(self)

    def _check_parameters(self) -> None:
        check_choice("task", self.task, TASKS)
        check_verbose(self.verbose)

    @contextmanager
    def _fitting(self, X: Any, time: Any) -> Iterator[Any]:
        """Yield the ``cv`` to split with."""
        with recording_warnings() as raised:
            self._check_parameters()
            yield self.cv if time is None else in_time_order(self.cv, time, _n_rows(X))
        self._warnings, self._is_by_time = raised, time is not None

    def _read_target(self, X: Any, y: Any, sample_weight: Any) -> tuple[Target, Any]:
        """Return the target and the class weights, both with weights of the order of 1."""
        target = Target.read(y, _n_rows(X), self.task, sample_weight).with_relative_weights()
        return target, target.relative_class_weight(self.class_weight)

    def _make_scoring(self, asked: Any, refit: Any, target: Target) -> Scoring:
        scoring = make_scoring(asked, refit, target, self.positive)
        if target.sample_weight is not None:
            scoring.warn_of_ignored_weights()
        return scoring

    def _keep_choice(self, results: dict[str, Any], index: int, evaluator: Evaluator) -> None:
        for name in ("best_estimator_", "refit_time_", "classes_"):
            self.__dict__.pop(name, None)
        self.cv_results_, self.n_splits_ = results, len(evaluator.folds)
        self.best_index_, self.best_params_ = index, results["params"][index]
        self.best_score_ = float(results["mean_test_score"][index])
        self._scoring = vars(evaluator.scoring.only(evaluator.scoring.selecting))
        if not evaluator.target.is_regression:
            self.classes_ = evaluator.target.names

    def _keep_predictions(
        self, predicted: np.ndarray, target: Target, proba: Any = None, is_answered: Any = None
    ) -> None:
        """Keep the out-of-fold predictions, and score each class. The rest is of tested rows."""
        self.cv_predictions_, self._per_class = target.as_given(predicted), []
        if target.is_regression:
            return
        is_tested = ~np.ma.getmaskarray(predicted).reshape(len(target), -1)[:, 0]
        tested, predicted = target.take(is_tested), np.ma.getdata(predicted)[is_tested]
        self._per_class = score_each_class(
            tested.y, predicted, target.names, tested.weights, proba, is_answered
        )
        metric = self._scoring["selecting"]
        if missed := never_predicted(self._per_class, metric, is_multilabel=target.is_multilabel):
            warn(missed)

    def _keep_model(self, model: Any, inputs: Inputs, evaluator: Evaluator, cache: Any) -> None:
        evaluator.scoring.note_on(model)
        if inputs.are_texts:
            remember_training_rows(model, inputs.digests, cache)
        self.best_estimator_ = model

    def _common_result(self) -> dict[str, Any]:
        predicted = self.cv_predictions_
        has_several = predicted.ndim == 2 or any(isinstance(row, list) for row in predicted)
        return {
            "n_rows": len(predicted),
            "task": MULTILABEL if has_several and is_classifier(self) else self.task,
            "classes": getattr(self, "classes_", None),
            "cv": self.n_splits_,
            "by_time": self._is_by_time,
            "scoring": self._scoring["selecting"],
            "tolerance": self.tolerance,
            "best_layer": self.best_params_["layer"],
            "best_score": self.best_score_,
            "best_params": self.best_params_,
            "baselines": self.baselines_,
            "per_class": self._per_class,
            "warnings": self._warnings,
            "cv_predictions": predicted,
        }

    def _winner(self) -> Any:
        advice = "Call fit" + ", with refit=True" * hasattr(self, "refit")
        check_is_fitted(self, "best_estimator_", msg=f"This %(name)s has no model. {advice}.")
        return self.best_estimator_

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


def _n_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)
