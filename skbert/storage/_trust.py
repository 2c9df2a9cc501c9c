"""The types and functions that load without ``trusted``, beyond those that skops accepts."""

import inspect
from collections.abc import Iterable
from typing import Any

from sklearn import feature_selection, metrics, model_selection

import skbert
from skbert.utils.private_api import SKLEARN_HELPERS, metric_of
from skbert.utils.process import PROCESS

# A function whose first parameter has one of these names only computes a score from arrays.
_DATA_PARAMETERS = ("X", "y1", "y_true", "labels_true")
_HELPERS = ("builtins.object", "numpy.dtype", "numpy.number", *SKLEARN_HELPERS)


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
    functions = filter(inspect.isfunction, [*_public(metrics), *_public(feature_selection)])
    measures = [
        f for f in functions if next(iter(inspect.signature(f).parameters), "") in _DATA_PARAMETERS
    ]
    named_metrics = [metric_of(metrics.get_scorer(name)) for name in metrics.get_scorer_names()]
    return frozenset([*_HELPERS, *ours, *names_of([*splitters, *measures, *named_metrics])])


def _public(module: Any) -> Iterable[Any]:
    return (vars(module)[name] for name in module.__all__ if name in vars(module))
