"""A search's recommendation, a model's scores and its predictions: as data, as text, as a page."""

from skbert.reporting._evaluation import evaluate
from skbert.reporting._predictions import predict_table
from skbert.reporting._report import Report
from skbert.reporting._searches import report

__all__ = ["Report", "evaluate", "predict_table", "report"]
