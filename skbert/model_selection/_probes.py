"""The models fitted on each layer: two with solvers of our own, and any other estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    RegressorMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.linear_model import RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from skbert.ensemble import fit_with_weights
from skbert.linear import Float64Ridge, logistic_folds, logistic_label_folds, ridge_folds
from skbert.utils.sklearn_versions import logistic_regression
from skbert.utils.target import Target, is_regression, weigh_classes

_DEFAULT_GRIDS = {"C": (0.001, 0.003, 0.01, 0.03, 0.1), "alpha": (0.1, 1.0, 10.0, 100.0, 1000.0)}


@dataclass(frozen=True)
class Probe:
    """``kind`` is "logistic", "ridge" or an estimator, whose only regularization is None."""

    kind: Any
    regularizations: Sequence[Any]
    class_weight: Any = None

    def params(self, regularization: Any) -> dict[str, Any]:
        if not self.has_solver:
            return {}
        return {"C" if self.kind == "logistic" else "alpha": regularization}

    @property
    def has_solver(self) -> bool:
        return isinstance(self.kind, str)

    def at_layer(self, layer: int) -> "Probe":
        is_tuned = tunes_encoder(self.kind)
        return replace(self, kind=clone(self.kind).set_params(layer=layer)) if is_tuned else self

    def estimator(self, regularization: Any, target: Target) -> Any:
        """Return the scikit-learn model that the solver stands for."""
        if not self.has_solver:
            return clone(self.kind)
        if target.is_regression:
            return Float64Ridge(regularization)
        if self.kind == "ridge":
            return RidgeClassifier(regularization, class_weight=self.class_weight)
        logistic = logistic_regression(
            regularization, class_weight=self.class_weight, tol=1e-5, max_iter=5000
        )
        return Pipeline(
            [
                ("scaler", StandardScaler()),
                ("logistic", OneVsRestClassifier(logistic) if target.is_multilabel else logistic),
            ]
        )

    def for_sparse(self, estimator: Any) -> Any:
        """Sparse features cannot be centred."""
        is_scaled = self.kind == "logistic"
        return estimator.set_params(scaler__with_mean=False) if is_scaled else estimator

    def solve(self, X: Any, target: Target, trains: list[np.ndarray]) -> list[list[Any]]:
        """Return the fitted models, by regularization and then by fold. X may be a tensor."""
        counts = np.array([np.bincount(train, minlength=len(X)) for train in trains], dtype=float)
        y, classes, codes, weights = target.y, target.classes, target.codes, counts * target.weights
        if target.is_regression:
            solutions = ridge_folds(X, target.columns(), weights, self.regularizations)
            return [[_Regressor(s if y.ndim == 2 else s[0]) for s in row] for row in solutions]
        model = _LogisticClassifier if self.kind == "logistic" else _Classifier
        if target.is_multilabel:
            solutions = self._solve_labels(X, y, counts, weights)
            return [[model(s, classes, multilabel=True) for s in row] for row in solutions]

        # As in scikit-learn, a fold that lacks a class gets a model without that class.
        present = np.array(
            [np.bincount(codes[rows], minlength=len(classes)) > 0 for rows in trains]
        )
        weights = self._with_class_weight(y, counts, weights)
        models: list[list[Any]] = [[None] * len(trains) for _ in self.regularizations]
        if self.kind == "ridge":  # its classes are independent, so all folds share the work
            columns = np.unique(np.concatenate([_output_columns(known) for known in present]))
            signs = np.where(codes[:, None] == columns, 1.0, -1.0)
            shared = ridge_folds(X, signs, weights, self.regularizations)
        for known in np.unique(present, axis=0):
            folds, own = np.flatnonzero((present == known).all(axis=1)), _output_columns(known)
            if self.kind == "ridge":
                solutions = shared[
                    np.ix_(np.arange(len(shared)), folds, np.searchsorted(columns, own))
                ]
            else:
                Y = codes[:, None] == own
                solutions = logistic_folds(
                    X, Y, counts[folds], weights[folds], self.regularizations
                )
            for row, of_row in zip(models, solutions, strict=True):
                for fold, solution in zip(folds, of_row, strict=True):
                    row[fold] = model(solution, classes[known])
        return models

    def _solve_labels(
        self, X: Any, Y: np.ndarray, counts: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        if self.kind == "ridge":
            weights = self._with_class_weight(Y, counts, weights)
            return ridge_folds(X, 2.0 * Y - 1, weights, self.regularizations)

        def weights_of(label: int) -> np.ndarray:
            return self._with_class_weight(Y[:, label], counts, weights)

        return logistic_label_folds(X, Y, counts, weights_of, self.regularizations)

    def _with_class_weight(
        self, y: np.ndarray, counts: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        if self.class_weight is None:
            return weights
        if self.kind == "logistic":  # it balances the classes' weights, and ridge their rows
            return np.array([weigh_classes(self.class_weight, y.ravel(), one) for one in weights])
        result = weights.copy()
        for fold_counts, fold_weights in zip(counts, result, strict=True):
            rows = np.repeat(np.arange(len(y)), fold_counts.astype(int))
            fold_weights[rows] *= compute_sample_weight(self.class_weight, y[rows])
        return result


def _output_columns(is_known: np.ndarray) -> np.ndarray:
    """Two classes need only the second one's output."""
    columns = np.flatnonzero(is_known)
    return columns if len(columns) > 2 else columns[1:]


def tunes_encoder(probe: Any) -> bool:
    """Tell a fine-tuning estimator, which takes the texts themselves, from a probe of features."""
    return hasattr(probe, "save_pretrained") and hasattr(probe, "layer")


def make_probe(probe: Any, task: str, Cs: Any, alphas: Any, class_weight: Any) -> Probe:
    is_named, is_numeric = isinstance(probe, str), is_regression(task)
    if probe not in ("logistic", "ridge") if is_named else not hasattr(probe, "fit"):
        raise ValueError(
            f"probe must be 'fine-tune', 'logistic', 'ridge' or an estimator; got {probe!r}."
        )
    if is_numeric and probe == "logistic":
        raise ValueError("A logistic probe cannot do task='regression'. Set probe='ridge'.")
    if hasattr(probe, "__sklearn_tags__") and (is_classifier if is_numeric else is_regressor)(
        probe
    ):
        raise ValueError(f"The probe {probe!r} does not do task={task!r}. Change one of the two.")
    if class_weight is not None:
        if is_numeric:
            raise ValueError("class_weight is for classification; use sample_weight in fit.")
        if not (isinstance(class_weight, dict) or class_weight == "balanced"):
            raise ValueError(f"class_weight must be 'balanced' or a dict; got {class_weight!r}.")
        if isinstance(class_weight, dict) and not all(w >= 0 for w in class_weight.values()):
            raise ValueError(f"class_weight must not be negative; got {class_weight!r}.")
    regularizations: Sequence[Any] = [None]
    for kind, name, values in (("logistic", "C", Cs), ("ridge", "alpha", alphas)):
        if probe == kind:
            regularizations = _read_grid(name, values)
        elif values is not None:
            raise ValueError(f"{name}s is for probe={kind!r}, but probe is {probe!r}.")
    if not is_named and class_weight is not None:
        probe = clone(probe)
        last = _last_step(probe)
        if "class_weight" not in last.get_params():
            raise ValueError(
                f"The probe {type(last).__name__} takes no class_weight. Set it inside."
            )
        last.set_params(class_weight=class_weight)
    return Probe(probe, regularizations, class_weight)


def _read_grid(name: str, values: Any) -> list[float]:
    listed = np.atleast_1d(_DEFAULT_GRIDS[name] if values is None else values).tolist()
    if not listed or not all(
        isinstance(value, int | float) and 0 < value < np.inf for value in listed
    ):
        raise ValueError(f"{name}s must be None or positive numbers; got {values!r}.")
    return list(dict.fromkeys(map(float, listed)))


def check_takes_weights(model: Any) -> None:
    last = _last_step(model)
    if isinstance(last, OneVsRestClassifier):
        last = last.estimator
    elif hasattr(last, "param_grid") or hasattr(last, "param_distributions"):
        last = last.estimator  # a search hands the weights on
    if not has_fit_parameter(last, "sample_weight"):
        raise ValueError(f"The probe {type(last).__name__} takes no sample_weight.")


def fit_weighted(model: Any, X: Any, target: Target) -> Any:
    return fit_with_weights(model, X, target.y, target.sample_weight)


def _last_step(model: Any) -> Any:
    return _last_step(model[-1]) if isinstance(model, Pipeline) else model


class _Solved(BaseEstimator):
    """A solver's result in the shape of a fitted model, so that any scorer can use it."""

    def __init__(self, solution: np.ndarray, classes: Any = None, multilabel: bool = False) -> None:
        self.solution, self.classes, self.multilabel = solution, classes, multilabel
        self.coef_, self.intercept_ = solution[..., :-1], solution[..., -1]
        if classes is not None:
            self.classes_ = classes

    def _outputs(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T + self.intercept_


class _Regressor(RegressorMixin, _Solved):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._outputs(X)


class _Classifier(ClassifierMixin, _Solved):
    def decision_function(self, X: np.ndarray) -> np.ndarray:
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict(self, X: np.ndarray) -> np.ndarray:
        outputs = self.decision_function(X)
        if self.multilabel:
            return (outputs > 0).astype(int)
        return self.classes_[(outputs > 0).astype(int) if outputs.ndim == 1 else outputs.argmax(1)]


class _LogisticClassifier(_Classifier):
    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        outputs = self.decision_function(X)
        if outputs.ndim == 1:
            return special.expit(np.column_stack([-outputs, outputs]))
        return special.expit(outputs) if self.multilabel else special.softmax(outputs, axis=1)
