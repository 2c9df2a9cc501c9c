"""What a search compares, and the work that its candidates share."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from skbert.ensemble import fit_with_weights, taking_labels_of
from skbert.model_selection._folds import Fold
from skbert.model_selection._probes import Probe, fit_weighted
from skbert.utils.private_api import take
from skbert.utils.target import Target


@dataclass(frozen=True)
class Candidate:
    """A model to be scored. Those of one ``name`` differ only in strength: one can be chosen."""

    name: str
    params: dict[str, Any]
    cost: dict[str, float]
    features: Any
    probe: Probe
    strength: Any = None

    def build(self, target: Target, *, is_sparse: bool = False) -> Pipeline:
        """Return the plain, unfitted estimator that this stands for."""
        model = self.probe.estimator(self.strength, target, is_sparse=is_sparse)
        return clone(Pipeline([("features", self.features), ("probe", model)]))

    def fit(self, X: Any, target: Target, wrap: Any = None, inputs: Any = None) -> Pipeline:
        """Fit it on all rows. ``wrap`` takes the unfitted probe, and returns what stands for it.

        ``inputs`` are the features of ``X``, where they are known already.
        """
        features = self.build(target)["features"]
        if inputs is None:
            inputs = X if features == "passthrough" else features.fit_transform(X, target.y)
        else:
            features.fit(X, target.y)
        model = self.build(target, is_sparse=sparse.issparse(inputs))["probe"]
        model = taking_labels_of(target, model if wrap is None else wrap(model))
        model = fit_with_weights(model, inputs, target.as_given(target.y), target.sample_weight)
        return Pipeline([("features", features), ("probe", model)])


class FoldFit(NamedTuple):
    """Each candidate's model, the test rows as those models take them, and the seconds spent."""

    models: list[Any]
    X_test: Any
    seconds: float


class Fitter(Protocol):
    """Fits all of a family's candidates. It is sent to workers, so it holds only what it needs."""

    @property
    def nbytes(self) -> int: ...

    @property
    def fits_folds_together(self) -> bool: ...

    def fit_folds(self, target: Target, folds: list[Fold]) -> Iterator[FoldFit]: ...


class Family(NamedTuple):
    """Candidates that share work. With ``may_fail``, a failure is recorded and not raised."""

    candidates: list[Candidate]
    fitter: Fitter
    may_fail: bool = False


@dataclass(frozen=True)
class ProbeFitter:
    """A probe at each of its strengths. A ``transformer`` may learn, so each fold refits it."""

    probe: Probe
    X: Any
    transformer: Any = None

    @property
    def nbytes(self) -> int:
        return self.X.nbytes if isinstance(self.X, np.ndarray) else 0

    @property
    def fits_folds_together(self) -> bool:
        return self.probe.has_solver and self.transformer is None

    def fit_folds(self, target: Target, folds: list[Fold]) -> Iterator[FoldFit]:
        if not self.fits_folds_together:
            yield from (self._fit_alone(target, train, test) for train, test in folds)
            return
        start, X = time.perf_counter(), _dense(self.X)
        models = self.probe.solve(X, target, [train for train, _ in folds])
        seconds = (time.perf_counter() - start) / len(folds)
        for fold, (_, test) in enumerate(folds):
            yield FoldFit([row[fold] for row in models], X[test], seconds)

    def _fit_alone(self, target: Target, train: np.ndarray, test: np.ndarray) -> FoldFit:
        start, probe, target = time.perf_counter(), self.probe, target.take(train)
        X, X_test = take(self.X, train), take(self.X, test)
        if self.transformer is not None:
            transformer = clone(self.transformer)
            X, X_test = transformer.fit_transform(X, target.y), transformer.transform(X_test)
        if probe.has_solver and not sparse.issparse(X):
            solved = probe.solve(_dense(X), target, [np.arange(len(target))])
            models, X_test = [row[0] for row in solved], _dense(X_test)
        else:
            blank = (probe.estimator(value, target, is_sparse=True) for value in probe.strengths)
            models = [fit_weighted(model, X, target) for model in blank]
        return FoldFit(models, X_test, time.perf_counter() - start)


def _dense(features: Any) -> np.ndarray:
    return check_array(features, dtype=[np.float64, np.float32], input_name="features")
