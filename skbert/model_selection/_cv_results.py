"""The candidates' scores as scikit-learn's ``cv_results_``, and back from its plain form."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from skbert.model_selection._candidate import Candidate, Status
from skbert.model_selection._fold_results import CVResult, FoldResult


def tabulate(
    candidates: list[Candidate], n_folds: int, error_score: float = np.nan
) -> dict[str, Any]:
    """Return a row for each candidate. A fold without a score is NaN, or ``error_score``."""
    scored = next(each.result for each in candidates if each.n_folds)
    is_missing = np.arange(n_folds) >= np.array([[each.n_folds] for each in candidates])
    folds = [fold for each in candidates if each.n_folds for fold in each.result.folds]
    results: dict[str, Any] = {}

    def add_summary(name: str, values: list[float], if_failed: float = np.nan) -> np.ndarray:
        table = np.full(is_missing.shape, np.nan)
        table[[each.status is Status.FAILED for each in candidates]] = if_failed
        table[~is_missing] = values
        rows = [row[: each.n_folds or 1] for row, each in zip(table, candidates, strict=True)]
        results[f"mean_{name}"] = np.array([row.mean() for row in rows])
        results[f"std_{name}"] = np.array([row.std() for row in rows])
        return table

    add_summary("fit_time", [fold.fit_time for fold in folds])
    add_summary("score_time", [fold.score_time for fold in folds])
    for name in dict.fromkeys(name for each in candidates for name in each.params):
        results[f"param_{name}"] = _as_masked([each.params.get(name) for each in candidates])
    results["params"] = [each.params for each in candidates]
    metrics = {name: name for name in scored.folds[0].scores} | {"score": scored.metric}
    for name, metric in metrics.items():
        table = add_summary(f"test_{name}", [fold.scores[metric] for fold in folds], error_score)
        results |= {f"split{fold}_test_{name}": column for fold, column in enumerate(table.T)}
        results[f"rank_test_{name}"] = ranks_of(results[f"mean_test_{name}"])
    return results


def ranks_of(scores: Any) -> np.ndarray:
    return stats.rankdata(-np.nan_to_num(scores, nan=-np.inf), method="min").astype(np.int32)


def summarize(results: dict[str, Any], rows: list[int], n_folds: int) -> pd.DataFrame:
    """Return some rows as a table, with each metric beside its standard error over the folds."""
    table = pd.DataFrame([results["params"][row] for row in rows])
    if "run" in results:
        table["run"] = results["run"][rows]
    for name in dict.fromkeys(["score", *_metrics_in(results)]):
        table[name] = results[f"mean_test_{name}"][rows]
        table[f"{name}_se"] = results[f"std_test_{name}"][rows] / np.sqrt((n_folds - 1) or np.nan)
    return table


def read_cv_results(plain: dict[str, Any]) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for key, values in plain.items():
        start = key.partition("_")[0]
        if start in ("param", "params"):
            results[key] = _as_masked(values) if start == "param" else values
        else:
            results[key] = np.array(values, {"rank": np.int32, "run": str}.get(start, float))
    return results


def result_in_row(results: dict[str, Any], row: int, n_folds: int, metric: str) -> CVResult:
    """Return what a row of ``cv_results_`` tells of a candidate: its scores, but no outputs."""
    names = _metrics_in(results)
    scores = [{n: results[f"split{k}_test_{n}"][row] for n in names} for k in range(n_folds)]
    return CVResult([FoldResult(each, {}, np.nan, np.nan) for each in scores], metric)


def _metrics_in(results: dict[str, Any]) -> list[str]:
    return [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]


def _as_masked(values: list[Any]) -> np.ndarray:
    """Mask the candidates that have no such parameter."""
    filler = next((value for value in values if value is not None), 0)
    filled = [filler if value is None else value for value in values]
    cells: Any = filled if np.isscalar(filler) else np.fromiter(filled, object)
    return np.ma.array(cells, mask=[value is None for value in values])
