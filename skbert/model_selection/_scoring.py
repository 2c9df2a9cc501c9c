"""The metrics that a search records, and the one that selects."""

import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import class_likelihood_ratios, get_scorer, r2_score
from sklearn.utils.metaestimators import available_if

from skbert.exceptions import InputError, SkbertWarning
from skbert.metrics import DiscriminabilityScorer
from skbert.model_selection._folds import Fold, some_fold_lacks_a_class
from skbert.model_selection._probes import Probe
from skbert.utils.label_lists import as_matrix, label_names_of
from skbert.utils.private_api import metric_of, response_methods, set_positive_class
from skbert.utils.target import Target, find_positive
from skbert.utils.warnings import ignoring, warn

_OF_ONE_CLASS = {"f1", "precision", "recall", "jaccard", "average_precision"}
_OF_ONE_CLASS |= {"neg_brier_score", "d2_brier_score"}
_RATIOS = {"positive_likelihood_ratio": (0, 1), "negative_likelihood_ratio": (1, -1)}


@dataclass(frozen=True)
class Scoring:
    """The task's usual metrics, of which ``usual`` is the first, and the user's ``scorers``."""

    usual: str
    scorers: dict[str, Any]
    selecting: str
    positive: Any = None

    def of_features(self, X: Any, target: Target) -> dict[str, float]:
        """Return the scores that no model changes."""
        return {
            name: scorer.score(X, target.y)
            for name, scorer in self.scorers.items()
            if isinstance(scorer, DiscriminabilityScorer)
        }

    def of_model(self, model: Any, X: Any, target: Target) -> tuple[dict[str, float], np.ndarray]:
        """Return the other scores, and the predictions."""
        y, weights, predicted = target.y, target.sample_weight, np.asarray(model.predict(X))
        scores = _usual_scores(target, predicted)
        for name, scorer in self.scorers.items():
            if self.positive is not None and (ratio := _RATIOS.get(_function_name(scorer))):
                # scikit-learn's scorers of these always take the second class for the positive one.
                position, sign = ratio
                flags = y == self.positive, predicted == self.positive
                options = {"sample_weight": weights, "replace_undefined_by": 1.0}
                scores[name] = sign * class_likelihood_ratios(*flags, **options)[position]
            elif not isinstance(scorer, DiscriminabilityScorer):
                weighted = weights is not None and _takes_weights(scorer)
                scores[name] = scorer(model, X, y, **{"sample_weight": weights} if weighted else {})
        return scores, predicted

    @property
    def of_outputs(self) -> dict[str, Any]:
        """scikit-learn's own scorers, which ask a model only for its outputs."""
        return {k: v for k, v in self.scorers.items() if response_methods(v)}

    @property
    def key(self) -> str | None:
        """A text that identifies these metrics, unless one of them is the user's own code."""
        functions = (metric_of(scorer) or scorer for scorer in self.scorers.values())
        is_known = all(
            isinstance(function, DiscriminabilityScorer)
            or getattr(function, "__module__", "").startswith("sklearn.metrics.")
            for function in functions
        )
        return repr(self) if is_known else None

    def split(self) -> tuple["Scoring", "Scoring"]:
        """Return the part that can be pooled over the folds, and the part that cannot."""
        others = {k: v for k, v in self.scorers.items() if k not in self.of_outputs}
        return replace(self, scorers=self.of_outputs), replace(self, scorers=others)

    def try_selecting(self, model: Any, X: Any, target: Target) -> float:
        """Return the selecting metric, or NaN where these rows do not define it."""
        with ignoring(Warning), np.errstate(all="ignore"), suppress(ValueError):
            return self.of_model(model, X, target)[0][self.selecting]
        return np.nan

    @property
    def needs_only_predictions(self) -> bool:
        return all(response_methods(s) == ["predict"] for s in self.scorers.values())

    @property
    def reads_features(self) -> bool:
        return any(isinstance(scorer, DiscriminabilityScorer) for scorer in self.scorers.values())

    @property
    def comparable(self) -> str:
        """The metric in which models without a dense layer, the baselines, can be compared."""
        is_of_features = isinstance(self.scorers.get(self.selecting), DiscriminabilityScorer)
        return self.usual if is_of_features else self.selecting

    def only(self, name: str) -> "Scoring":
        return replace(
            self, scorers={k: v for k, v in self.scorers.items() if k == name}, selecting=name
        )

    def note_on(self, model: Any) -> None:
        """Tell a search's winner what chose it, so that ``evaluate`` can lead with that metric."""
        model.scoring_ = self.comparable
        if self.positive is not None:
            model.positive_class_ = self.positive

    def warn_of_ignored_weights(self) -> None:
        for name, scorer in self.scorers.items():
            if not _takes_weights(scorer):
                message = f"The scorer {name!r} takes no sample_weight, so it counts rows equally."
                warn(SkbertWarning(message))

    def check(self, probe: Probe, target: Target, folds: list[Fold]) -> None:
        """Fail now, not after the encoding, on a fold that cannot be scored."""
        names = list(self.of_outputs)  # for those, a blank model will do
        if not (names and probe.has_solver):
            return
        if some_fold_lacks_a_class(target, folds):
            folds = [(np.arange(len(target)), np.concatenate([test for _, test in folds]))]
        blank = np.zeros((len(target), 1))
        with ignoring(Warning):
            models = probe.solve(blank, target, [train for train, _ in folds])[0]
            for name, (model, (_, test)) in product(names, zip(models, folds, strict=True)):
                try:
                    self.scorers[name](model, blank[test], target.y[test])
                except AttributeError as error:
                    raise InputError(
                        "The scorer {scorer!r} needs outputs, such as probabilities, that "
                        "{option:{probe!r}} does not give. Change one of the two.",
                        scorer=name,
                        option="probe",
                        probe=probe.kind,
                    ) from error
                except ValueError as error:
                    raise ValueError(
                        f"The scorer {name!r} does not fit these labels, or a fold lacks a class. "
                        f"Choose another scoring or fewer folds. The cause: {error}"
                    ) from error


def _usual_scores(target: Target, predicted: np.ndarray) -> dict[str, float]:
    y, weights = target.y, target.weights
    if target.is_regression:
        return {"r2": r2_score(y, predicted, sample_weight=target.sample_weight)}
    # Counted here: scikit-learn's checks of the labels would take longer than a ridge fit.
    right = (predicted == y).reshape(len(y), -1).all(axis=1)
    scores = {"accuracy": float(weights @ right / weights.sum())}
    if target.is_multilabel:
        hits, sizes = weights @ (y * predicted == 1), weights @ (y * 1.0 + predicted)
        return scores | {"f1_macro": float(np.mean(2 * hits / np.where(sizes > 0, sizes, 1)))}
    totals = np.bincount(target.codes, weights)
    recalls = np.bincount(target.codes, weights * right)[totals > 0] / totals[totals > 0]
    chance = 1 / len(recalls)
    adjusted = (recalls.mean() - chance) / (1 - chance) if chance < 1 else np.nan
    return scores | {"balanced_accuracy": recalls.mean(), "adjusted_balanced_accuracy": adjusted}


def make_scoring(scoring: Any, refit: Any, target: Target, positive: Any = None) -> Scoring:
    usual = ["accuracy", "balanced_accuracy", "adjusted_balanced_accuracy"]
    if not target.is_single_label:
        usual = ["r2"] if target.is_regression else ["accuracy", "f1_macro"]
    if scoring is None:
        named = {}
    elif isinstance(scoring, dict):
        named = dict(scoring)
    elif isinstance(scoring, list | tuple | set) and all(isinstance(s, str) for s in scoring):
        named = {name: name for name in scoring}
    else:
        named = {scoring if isinstance(scoring, str) else "score": scoring}
    choices = list(dict.fromkeys([*named, *usual]))
    if isinstance(refit, str) and refit in choices:
        selecting = refit
    elif isinstance(refit, bool | np.bool_) and (len(named) < 2 or not refit):
        selecting = choices[0]
    else:
        raise ValueError(
            f"refit must name the metric that selects, one of {choices}, or with a single metric "
            f"be True or False; got {refit!r}."
        )
    if "score" in named and selecting != "score":
        raise ValueError("The name 'score' is kept for the metric that selects. Choose another.")
    scorers = {
        name: _read_scorer(scorer)
        for name, scorer in named.items()
        if not (name in usual and scorer == name)
    }
    if positive is not None:
        positive = find_positive(positive, target.classes if target.is_single_label else None)
        for name, scorer in scorers.items():
            if isinstance(named[name], str) and named[name] in _OF_ONE_CLASS:
                set_positive_class(scorer, positive)  # get_scorer gave a copy
    return Scoring(usual[0], scorers, selecting, positive)


def read_for_scoring(
    model: Any, y: Any, n_rows: int, task: str, sample_weight: Any
) -> tuple[Any, Target]:
    """Return a fitted model and ``y`` as scorers take them, which is never as lists of names."""
    names = label_names_of(model)
    target = Target.read(y, n_rows, task, sample_weight, may_be_constant=True, label_names=names)
    return model if names is None else _WithMatrices(model, target.label_names), target


class _WithMatrices(ClassifierMixin, BaseEstimator):
    """A label that the model never saw has a column too, and is never predicted."""

    def __init__(self, model: Any, names: Any) -> None:
        self.model, self.names = model, names
        self.classes_ = np.tile([0, 1], (len(names), 1))

    def predict(self, X: Any) -> np.ndarray:
        return as_matrix(self.model.predict(X), self.names)

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._padded(self.model.predict_proba(X), 0.0)

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        return self._padded(self.model.decision_function(X), -1e30)

    def _padded(self, values: np.ndarray, never: float) -> np.ndarray:
        n_unseen = len(self.names) - values.shape[1]
        return np.pad(values, [(0, 0), (0, n_unseen)], constant_values=never)


def _read_scorer(scorer: Any) -> Any:
    is_metric = inspect.isfunction(scorer) and scorer.__module__.startswith("sklearn.metrics")
    if is_metric or not (isinstance(scorer, str) or callable(scorer)):
        raise ValueError(
            "scoring must be a scorer's name, a function of (estimator, X, y), or a list or dict "
            f"of those; got {scorer!r}. Wrap a metric in sklearn.metrics.make_scorer."
        )
    return get_scorer(scorer)


def _function_name(scorer: Any) -> str:
    return getattr(metric_of(scorer), "__name__", "")


def _takes_weights(scorer: Any) -> bool:
    return "sample_weight" in inspect.signature(metric_of(scorer) or scorer).parameters
