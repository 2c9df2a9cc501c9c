"""The board as the plain rows of the leaderboard."""

import math
from typing import Any

from skbert.model_search._board import FAILED, SCORED, Board, Entry


def table_of(board: Board, error_score: float = math.nan) -> list[dict[str, Any]]:
    """Return a row an entry: the scored ones by their paired gap to the top, then the rest."""
    scored = board.ranking()
    top = scored[0]
    rest = [e for e in board.entries.values() if e.kind in board.kinds and not e.n_folds]
    rows = [_row(entry) for entry in (*scored, *rest)]
    for row in rows:
        if row["status"].startswith(FAILED):
            row["score"] = error_score
    fastest = math.inf
    for row, entry in zip(rows, scored, strict=False):
        row |= {
            "std_error": board.error(entry),
            "n_scored": len(set(board.rows_of(entry.n_folds).tolist())),
            "gap_to_best": board.gap(top, entry),
            "tied_with_best": board.is_within(entry, top),
            "on_frontier": entry.latency_ms < fastest and entry.status == SCORED,
        }
        fastest = entry.latency_ms if row["on_frontier"] else fastest
    return rows


def _row(entry: Entry) -> dict[str, Any]:
    return {
        "name": entry.name,
        "kind": entry.kind,
        "model": entry.model and entry.model.source,
        "layer": entry.layer,
        "score": entry.score,
        "std_error": math.nan,
        "n_scored": 0,
        "gap_to_best": math.nan,
        "tied_with_best": False,
        "latency_ms": entry.latency_ms,
        "size_mb": entry.size_mb,
        "fit_seconds": entry.fit_seconds,
        "on_frontier": False,
        "status": entry.status,
    }
