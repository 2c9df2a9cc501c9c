"""Every use of another library's private names.

Any release of those libraries may change them. ``tests/utils/test_private_api.py`` has a test for
each one, and fails if another module uses such a name. The imports are inside the functions, so
that this module loads nothing heavy.
"""

import sys
import threading
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

# scikit-learn's helpers that only hold numbers or other estimators, so a saved model may name them.
SKLEARN_HELPERS = (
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


def take(X: Any, indices: Any, axis: int = 0) -> Any:
    """Select rows, or columns, of a list, an array, a sparse matrix or a table."""
    from sklearn.utils import _safe_indexing

    return _safe_indexing(X, indices, axis=axis)


def response_methods(scorer: Any) -> list[str]:
    """Return the methods that a scorer asks a model for, in order. A plain function has none."""
    if not _is_metric_scorer(scorer):
        return []
    methods = scorer._response_method
    return [methods] if isinstance(methods, str) else list(methods)


def metric_of(scorer: Any) -> Callable[..., Any] | None:
    """Return the metric inside a scorer from ``get_scorer`` or ``make_scorer``."""
    return scorer._score_func if _is_metric_scorer(scorer) else None


def set_positive_class(scorer: Any, label: Any) -> None:
    scorer._kwargs["pos_label"] = label


def _is_metric_scorer(scorer: Any) -> bool:
    from sklearn.metrics._scorer import _BaseScorer

    return isinstance(scorer, _BaseScorer)


def is_metadata_request(item: Any) -> bool:
    from sklearn.utils._metadata_requests import MetadataRequest, MethodMetadataRequest

    return isinstance(item, MetadataRequest | MethodMetadataRequest)


def was_fitted_on_several_labels(linear_model: Any) -> bool:
    """Only ``RidgeClassifier`` takes several labels a row, and only its binarizer records that."""
    binarizer = getattr(linear_model, "_label_binarizer", None)
    return binarizer is not None and binarizer.y_type_.startswith("multilabel")


def boosted_trees(booster: Any) -> tuple[list[list[Any]], Any]:
    """Return a ``HistGradientBoosting…`` model's arrays of nodes by output, and its intercepts."""
    by_output = zip(*booster._predictors, strict=True)
    trees = [[tree.nodes for tree in of_output] for of_output in by_output]
    return trees, booster._baseline_prediction.ravel()


def output_setting(transformer: Any) -> str | None:
    """Return what ``set_output(transform=…)`` was given, if it was called."""
    return getattr(transformer, "_sklearn_output_config", {}).get("transform")


def import_skops() -> Any:
    """Return ``skops.io``, without importing torch and Dask for it.

    As it loads, it walks through all of scikit-learn's packages, of which three only adapt another
    array library. It skips a package whose import fails.
    """
    adapters = [f"sklearn.externals.array_api_compat.{name}" for name in ("cupy", "dask", "torch")]
    hidden = [] if "skops.io" in sys.modules else [n for n in adapters if n not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        return import_module("skops.io")
    finally:
        for name in hidden:
            del sys.modules[name]


def skops_protocol() -> int:
    from skops.io._protocol import PROTOCOL

    return PROTOCOL


def sparse_rows(gradient: Any) -> tuple[Any, Any]:
    """Return a sparse gradient's row numbers and values, without the cost of ``coalesce``."""
    return gradient._indices()[0], gradient._values()


def active_warning_filters() -> Any:
    """Return the list of filters in force. From Python 3.14, a context can have its own."""
    return getattr(warnings, "_get_filters", lambda: warnings.filters)()


def allow_worker_growth(n_bytes: int) -> None:
    """joblib restarts a worker that grows by 300 MB after its first task, and has no setting."""
    from joblib.externals.loky import process_executor

    allowed = getattr(process_executor, "_MAX_MEMORY_LEAK_SIZE", 0)
    process_executor._MAX_MEMORY_LEAK_SIZE = max(allowed, n_bytes)


def is_pickling_for_worker() -> bool:
    """joblib has no hook for this, but its process pool pickles tasks in a thread of this name."""
    return threading.current_thread().name == "QueueFeederThread"


def dask_backend_without_scatter(client: Any) -> Any:
    """Return joblib's Dask backend, changed so that tasks' arguments stay with the scheduler."""
    from joblib._dask import DaskDistributedBackend

    class Backend(DaskDistributedBackend):
        def start_call(self) -> None:
            super().start_call()
            self.call_data_futures = _NothingScattered()

    return Backend(client=client)


class _NothingScattered(dict[Any, Any]):
    """Tells joblib that each argument has been sent already, and that it stands for itself."""

    async def __getitem__(self, argument: Any) -> Any:
        return argument
