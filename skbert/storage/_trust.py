"""The types and functions that load without ``trusted``, beyond those that skops accepts."""

import inspect
from collections.abc import Iterable
from typing import Any

from sklearn import feature_selection, metrics, model_selection

import skbert
from skbert._process import PROCESS

_DATA = ("X", "y1", "y_true", "labels_true")
# Holders of plain numbers or of other estimators.
_HELPERS = (
    "builtins.object",
    "numpy.dtype",
    "numpy.number",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._search_successive_halving.HalvingGridSearchCV",
    "sklearn.model_selection._search_successive_halving.HalvingRandomSearchCV",
    "sklearn.model_selection._split._CVIterableWrapper",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.preprocessing._function_transformer._identity",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
)


def names_of(trusted: Any) -> set[str]:
    if trusted is None:
        return set()
    items = trusted if isinstance(trusted, list | tuple | set | frozenset) else [trusted]
    if not all(isinstance(item, str) or hasattr(item, "__qualname__") for item in items):
        raise TypeError(
            "trusted must be a list of classes, functions or their full names; got "
            f"{trusted!r:.60}. Without it, load names those that the file needs."
        )
    return {
        item if isinstance(item, str) else f"{item.__module__}.{item.__name__}" for item in items
    }


@PROCESS.memoize(1)
def built_in_names() -> frozenset[str]:
    ours = [f"skbert.{name}" for name in skbert.__all__ if name[0].isupper() and name != "Report"]
    splitters = [item for item in _public(model_selection) if hasattr(item, "get_n_splits")]
    arithmetic = filter(inspect.isfunction, [*_public(metrics), *_public(feature_selection)])
    measures = [f for f in arithmetic if next(iter(inspect.signature(f).parameters), "") in _DATA]
    behind_names = [metrics.get_scorer(name)._score_func for name in metrics.get_scorer_names()]
    return frozenset([*_HELPERS, *ours, *names_of([*splitters, *measures, *behind_names])])


def _public(module: Any) -> Iterable[Any]:
    return (vars(module)[name] for name in module.__all__ if name in vars(module))
