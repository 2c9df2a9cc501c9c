"""A search's result as plain data, which JSON can hold, and back."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from skbert import exceptions
from skbert._label_lists import as_matrix
from skbert._target import MULTILABEL, Target
from skbert.exceptions import CacheWarning, CheckpointWarning, SkbertWarning


def to_plain(value: Any) -> Any:
    """NaN, and what is masked, become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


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
        return target.as_given(np.ma.array(flags, mask=untested))
    y, cells = target.y, np.array(plain, dtype=object)
    untested = np.equal(cells, np.array(None))
    predicted = np.where(untested, y, cells).astype(y.dtype)
    return np.ma.array(predicted, mask=untested) if untested.any() else predicted


@contextmanager
def recording_warnings() -> Iterator[list[dict[str, Any]]]:
    """List the warnings that are shown, but for those about this machine's disks."""
    records: list[dict[str, Any]] = []

    def show(message: Any, category: type, *place: Any, **more: Any) -> None:
        record = {"category": category.__name__, "message": str(message)}
        if getattr(message, "template", None):
            record |= {"template": message.template, "fields": to_plain(message.fields)}
        if record not in records and not issubclass(category, CacheWarning | CheckpointWarning):
            records.append(record)
        show_as_usual(message, category, *place, **more)

    with warnings.catch_warnings():
        show_as_usual: Any = warnings.showwarning
        warnings.showwarning = show
        yield records


def warn_again(records: list[dict[str, Any]]) -> None:
    for record in records:
        category = getattr(exceptions, record["category"], SkbertWarning)
        text = record.get("template", record["message"])
        warnings.warn(category(text, **record.get("fields", {})), stacklevel=4)
