"""Fitters: each fits a family of models that share work, such as a probe at each regularization."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array

from skbert.backends import resolve_device
from skbert.ensemble import scores_of
from skbert.model_selection._folds import Fold
from skbert.model_selection._probes import Probe, fit_weighted
from skbert.model_selection._recorded import recorded_model
from skbert.utils.private_api import take
from skbert.utils.target import Target

# Rows, columns, outputs and folds. With fewer, a step takes the host less than its launches would.
_MIN_PRODUCTS_ON_DEVICE = 2**25
_SOLVING_DEVICES = ("cuda",)  # MPS has no float64, which the solvers need


class FoldFit(NamedTuple):
    """A family on one fold: each fitted model with the test rows as it takes them, and the time."""

    models: list[tuple[Any, Any]]
    seconds: float

    @classmethod
    def of_raw_outputs(cls, outputs: Any, target: Target, seconds: float) -> "FoldFit":
        """For models that are too large to keep: pass only each one's ``raw_outputs``."""
        method = "predict" if target.is_regression else "decision_function"
        models = [
            (recorded_model({method: each}, target), np.arange(len(each))) for each in outputs
        ]
        return cls(models, seconds)


class Fitter(Protocol):
    """A fitter is sent to workers, so it holds only what it needs."""

    @property
    def nbytes(self) -> int: ...

    @property
    def fits_folds_together(self) -> bool: ...

    def fit_folds(self, target: Target, folds: list[Fold]) -> Iterator[FoldFit]: ...


class Family(NamedTuple):
    """The models of one fitter.

    The fitter is made only if a fold has to be fitted, since that may mean encoding the texts.
    ``key`` holds all that the models depend on, besides the data. Without it, no fold is stored.
    """

    make_fitter: Callable[[], Fitter]
    key: tuple[Any, ...] | None = None


def raw_outputs(model: Any, X: Any, target: Target) -> np.ndarray:
    """Return a column for each class, label or number: logits, margins or predicted values."""
    if target.is_regression:
        predicted = np.asarray(model.predict(X), dtype=np.float64)
        return predicted.reshape(len(predicted), -1)
    scores = scores_of(model, X, target.classes, is_multilabel=target.is_multilabel)
    return scores.astype(np.float32)


@dataclass(frozen=True)
class ProbeFitter:
    """A probe at each regularization. A ``transformer`` may learn, so each fold refits it."""

    probe: Probe
    X: Any
    transformer: Any = None
    device: str = "cpu"  # the featurizer's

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
        models = self._solve(X, target, [train for train, _ in folds])
        seconds = (time.perf_counter() - start) / len(folds)
        for fold, (_, test) in enumerate(folds):
            X_test = X[test]
            yield FoldFit([(row[fold], X_test) for row in models], seconds)

    def _solve(self, X: np.ndarray, target: Target, trains: list[np.ndarray]) -> list[list[Any]]:
        """Use the device where the problem is large enough to gain, and there is room for it."""
        n_outputs = 1 if target.is_regression else len(target.classes)
        is_large = X.size * n_outputs * len(trains) >= _MIN_PRODUCTS_ON_DEVICE
        if is_large and (device := resolve_device(self.device)).startswith(_SOLVING_DEVICES):
            import torch

            with suppress(torch.OutOfMemoryError):
                return self.probe.solve(torch.tensor(X, device=device), target, trains)
        return self.probe.solve(X, target, trains)

    def _fit_alone(self, target: Target, train: np.ndarray, test: np.ndarray) -> FoldFit:
        start, probe, target = time.perf_counter(), self.probe, target.take(train)
        X, X_test = take(self.X, train), take(self.X, test)
        if self.transformer is not None:
            transformer = clone(self.transformer)
            X, X_test = transformer.fit_transform(X, target.y), transformer.transform(X_test)
        if probe.has_solver and not sparse.issparse(X):
            solved = self._solve(_dense(X), target, [np.arange(len(target))])
            models, X_test = [row[0] for row in solved], _dense(X_test)
        else:
            blank = (probe.estimator(value, target) for value in probe.regularizations)
            models = [fit_weighted(probe.for_sparse(model), X, target) for model in blank]
        return FoldFit([(model, X_test) for model in models], time.perf_counter() - start)


def _dense(features: Any) -> np.ndarray:
    return check_array(features, dtype=[np.float64, np.float32], input_name="features")
