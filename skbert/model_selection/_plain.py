"""Read a search's result back from plain data."""

from typing import Any

import numpy as np

from skbert.utils.label_lists import as_matrix
from skbert.utils.target import MULTILABEL, Target


def read_cv_results(plain: dict[str, Any]) -> dict[str, Any]:
    types = {"param": None, "rank": np.int32, "run": str}
    results: dict[str, Any] = {}
    for key, values in plain.items():
        kind = key.partition("_")[0]
        results[key] = values if key == "params" else np.array(values, types.get(kind, float))
        if kind == "param":
            results[key] = np.ma.array(results[key], mask=False)
    return results


def task_of(search: Any) -> str:
    """Return a fitted search's task, which is "multilabel" whenever ``y`` had several labels."""
    predicted = search.cv_predictions_
    has_several = predicted.ndim == 2 or any(isinstance(row, list) for row in predicted)
    return MULTILABEL if has_several and hasattr(search, "classes_") else search.task


def read_predictions(plain: list[Any], target: Target) -> np.ndarray:
    if target.label_names is not None:
        flags = as_matrix(np.fromiter((row or [] for row in plain), object), target.label_names)
        untested = np.repeat([[row is None] for row in plain], flags.shape[1], axis=1)
        return np.ma.array(flags, mask=untested)
    y, cells = target.y, np.array(plain, dtype=object)
    untested = np.equal(cells, np.array(None))
    predicted = np.where(untested, y, cells).astype(y.dtype)
    return np.ma.array(predicted, mask=untested) if untested.any() else predicted
