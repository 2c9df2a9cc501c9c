"""A search's recommendation, a model's scores and its predictions: as data, as text, as a page."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skbert.reporting._predictions import predict_table
from skbert.reporting._report import Report

if TYPE_CHECKING:
    from skbert.reporting._evaluation import evaluate
    from skbert.reporting._searches import report

__all__ = ["Report", "evaluate", "predict_table", "report"]
# These import the searches, which a program that only predicts has no use for.
_LATE = {"evaluate": "_evaluation", "report": "_searches"}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LATE[name]}"), name)
