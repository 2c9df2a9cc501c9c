"""Turn a search's trials into ``cv_results_``, a choice and a summary."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from skbert.model_selection._evaluator import Scored, Trial
from skbert.model_selection._folds import Fold

# Scores that differ by this share of their size are equal. An error may have any unit.
ROUNDING = 1e-9


def tabulate(scored: list[Scored], selecting: str) -> dict[str, Any]:
    params, trials = [each.candidate.params for each in scored], [each.trials for each in scored]
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        seconds = np.array([[getattr(trial, name) for trial in row] for row in trials])
        results |= {f"mean_{name}": seconds.mean(axis=1), f"std_{name}": seconds.std(axis=1)}
    for name in params[0]:
        results[f"param_{name}"] = np.ma.array([each[name] for each in params], mask=False)
    results["params"] = params
    for name, metric in (
        {name: name for name in trials[0][0].scores} | {"score": selecting}
    ).items():
        scores = np.array([[trial.scores[metric] for trial in row] for row in trials], dtype=float)
        results |= {f"split{fold}_test_{name}": column for fold, column in enumerate(scores.T)}
        means = scores.mean(axis=1)
        results[f"mean_test_{name}"] = means
        results[f"std_test_{name}"] = scores.std(axis=1)
        ranks = stats.rankdata(-np.nan_to_num(means, nan=-np.inf), method="min")
        results[f"rank_test_{name}"] = ranks.astype(np.int32)
    return results


def best_of_each_layer(results: dict[str, Any], usual: str) -> np.ndarray:
    """Return a row for each layer. Where the selecting metric ties, the usual one decides."""
    layers = np.asarray(results["param_layer"])
    order = np.lexsort((results[f"rank_test_{usual}"], results["rank_test_score"], layers))
    return order[np.unique(layers[order], return_index=True)[1]]


def choose(
    results: dict[str, Any], rows: np.ndarray, tolerance: Any, n_folds: int, slack: float = 0
) -> int:
    """Return the row of the lowest layer within ``tolerance`` of the top score."""
    means = results["mean_test_score"][rows]
    if not np.isfinite(means).any():
        raise ValueError(
            "The selecting metric is NaN for every layer. Check that it is defined on every test "
            "fold; fewer folds or another scoring may help."
        )
    top = np.nanargmax(means)
    if tolerance == "one_se":
        tolerance = np.nan_to_num(_standard_errors(_by_fold(results, "score", n_folds))[rows[top]])
    return int(
        rows[np.argmax(means >= means[top] - tolerance - slack - ROUNDING * abs(means[top]))]
    )


def summarize(results: dict[str, Any], rows: np.ndarray, folds: list[Fold]) -> pd.DataFrame:
    table = pd.DataFrame([results["params"][row] for row in rows])
    if "run" in results:
        table["run"] = results["run"][rows]
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    for name in dict.fromkeys(["score", *metrics]):
        scores = _by_fold(results, name, len(folds))[rows]
        table[name], table[f"{name}_se"] = scores.mean(axis=1), _standard_errors(scores)
    table["tied_with_best"] = _tied_with_top(_by_fold(results, "score", len(folds))[rows], folds)
    return table


def out_of_fold(trials: list[Trial], folds: list[Fold], y: np.ndarray) -> np.ndarray:
    """Return each row's first prediction as a test row; rows never tested are masked."""
    predicted, tested = np.zeros_like(y), np.zeros(y.shape, dtype=bool)
    for trial, (_, test) in reversed(list(zip(trials, folds, strict=True))):
        predicted[test], tested[test] = trial.predicted, True
    return predicted if tested.all() else np.ma.array(predicted, mask=~tested)


def _tied_with_top(scores: np.ndarray, folds: list[Fold]) -> np.ndarray:
    """Apply a paired t-test at 5 %, with Nadeau and Bengio's correction for overlapping folds."""
    if len(folds) < 2:
        return np.ones(len(scores), dtype=bool)
    top = scores[np.nanargmax(scores.mean(axis=1))]
    gaps = top - scores
    overlap = sum(len(test) for _, test in folds) / sum(len(train) for train, _ in folds)
    errors = gaps.std(axis=1, ddof=1) * np.sqrt(1 / len(folds) + overlap)
    return gaps.mean(axis=1) <= stats.t.ppf(0.975, len(folds) - 1) * errors + ROUNDING * abs(
        top.mean()
    )


def _by_fold(results: dict[str, Any], name: str, n_folds: int) -> np.ndarray:
    return np.column_stack([results[f"split{fold}_test_{name}"] for fold in range(n_folds)])


def _standard_errors(scores: np.ndarray) -> np.ndarray:
    if scores.shape[1] < 2:
        return np.full(len(scores), np.nan)
    return scores.std(axis=1, ddof=1) / np.sqrt(scores.shape[1])
