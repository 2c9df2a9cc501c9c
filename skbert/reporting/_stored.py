"""Migrate a pickled report of release 06cd16a, which had one class and a dict as its result."""

from typing import Any

from skbert.model_selection import Result, read_result
from skbert.reporting._evaluation import Evaluation, EvaluationReport
from skbert.reporting._searches import REPORTS


def upgrade_report(state: dict[str, Any]) -> tuple[type, dict[str, Any]]:
    """Return the class that the report has today, and its state."""
    plain, search = state["_result"], state["_search"]
    result: Result
    if "scores" in plain:
        added = {"scoring": next(iter(plain["scores"])), "baselines": {}, "unscored_labels": []}
        report_class, result = EvaluationReport, Evaluation.of(added | plain)
    else:
        result = read_result(plain if search is None else search.result())
        report_class = REPORTS[result.type]
    return report_class, state | {"_result": result, "_plain": result.to_plain() | plain}
