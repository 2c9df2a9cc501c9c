"""What a search found, as plain values that JSON can hold."""

import math
import os
from typing import Any, NamedTuple

import pandas as pd


class Findings(NamedTuple):
    layers: list[dict[str, Any]]
    best_params: dict[str, Any]
    baselines: dict[str, float | None]
    n_candidates: int
    predictions: list[Any]
    warnings: list[str]


def summarize(search: Any, warnings: list[str]) -> Findings:
    return Findings(
        layers=[without_nan(row) for row in search.summary().to_dict("records")],
        best_params=search.best_params_,
        baselines=without_nan(search.baselines_),
        n_candidates=len(search.cv_results_["params"]),
        predictions=search.cv_predictions_.tolist(),
        warnings=warnings,
    )


def describe(
    findings: Findings, table: pd.DataFrame, featurizer: Any, options: dict[str, Any]
) -> dict[str, Any]:
    """Return the object that --json prints, less its words."""
    is_regression = options["task"] == "regression"
    (best,) = (row for row in findings.layers if row["chosen"])
    return {
        "n_rows": len(table),
        "n_rows_left_out": table.attrs["n_rows"] - len(table),
        "task": options["task"],
        "classes": None if is_regression else [str(c) for c in sorted(set(table.label))],
        "columns": table.attrs["columns"],
        "model": os.fspath(featurizer.model),
        "revision": featurizer.revision_,
        "n_blocks": featurizer.n_layers_ - 1,
        "probe": options["probe"],
        "cv": options["cv"],
        "scoring": options["scoring"] or ("r2" if is_regression else "accuracy"),
        "tolerance": options["tolerance"],
        "n_candidates": findings.n_candidates,
        "best_layer": best["layer"],
        "best_score": best["score"],
        "best_params": findings.best_params,
        "baselines": findings.baselines,
        "layers": findings.layers,
    }


def without_nan(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }
