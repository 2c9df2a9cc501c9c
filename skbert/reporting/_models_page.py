"""The page of a search over models, and that of one model on new rows."""

from typing import Any

import numpy as np

from skbert import plot
from skbert.reporting._html import (
    N_EXAMPLES,
    as_sets,
    confusion,
    fill_page,
    largest_errors,
    shown_rows,
    target_of,
)
from skbert.reporting._models import heading, result_table
from skbert.reporting._reproduction import write_code


def render_page(result: dict[str, Any], search: Any, X: Any, y: Any) -> str:
    displays: dict[str, Any] = {}
    board, held = result.get("leaderboard", []), result["held_out"]
    if board:
        options = {"chosen": result["best_name"], "score_name": result["scoring"]}
        displays["leaderboard"] = plot.LeaderboardDisplay(board, **options)
    if held:
        rows, weights = (held["confidence"], held["is_right"]), held["weights"]
        displays["reliability"] = plot.ReliabilityDisplay(*rows, weights=weights)
        displays["coverage"] = plot.CoverageDisplay(*rows, weights=weights)
    return fill_page(
        "models.html",
        result,
        X,
        displays,
        heading=heading(result),
        predictor="The winner, on rows that it was not trained on"
        if board
        else "The model, on these rows",
        table=result_table(result),
        unscored=[row for row in board if not row["n_scored"]],
        code=search and write_code(search, result, X, y),
        **({} if y is None else _mistakes(result, X, y)),
    )


def _mistakes(result: dict[str, Any], X: Any, y: Any) -> dict[str, Any]:
    target = target_of(result, y)
    labels: Any = target.y
    predicted, held = result["cv_predictions"], result["held_out"]
    if target.is_regression and labels.ndim == 2:
        return {}
    if target.is_multilabel:
        labels, predicted = (as_sets(rows, target) for rows in (labels.tolist(), predicted))
    rows, unit = shown_rows(X, labels, predicted)
    tested, found = rows[rows.predicted.notna()], {"unit": unit}
    if target.is_regression:
        return found | largest_errors(tested)
    if target.is_single_label:
        found |= confusion(tested, sorted({*tested.label, *tested.predicted}))
    if held:
        judged = rows.iloc[held["rows"]].assign(**{k: held[k] for k in ("confidence", "of_label")})
        wrong = judged[~np.array(held["is_right"])].sort_values("of_label", kind="stable")
        wrong = wrong[(wrong.text == "") | ~wrong.text.duplicated()]
        found |= {"examples": wrong[:N_EXAMPLES].to_dict("records")}
    return found
