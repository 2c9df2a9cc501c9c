"""Nearest neighbours that equal a float64 brute-force search, at float32 speed.

FAISS shortlists a few more candidates than are needed. Those within rounding error of the k-th
distance are measured again exactly. If a whole shortlist is that close, the row is searched again
in float64. Ties go to the row with the lower index.
"""

import os
import sys
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from skbert.metrics._points import Points, squared_norms
from skbert.metrics._shortlists import Shortlists

_EXTRA_CANDIDATES = 3
_BACKEND_VARIABLE = "SKBERT_NEIGHBORS"
_DISTANCES_AT_ONCE = 2**23


class Neighbors(NamedTuple):
    """Rows and distances, of shape (n, k), nearest first. A missing neighbour is -1 and inf."""

    rows: np.ndarray
    distances: np.ndarray


def find_neighbors(
    points: Points,
    codes: np.ndarray | None = None,
    *,
    k: int = 1,
    index: str = "exact",
    random_state: Any = None,
) -> list[Neighbors]:
    """Return the nearest other rows; with ``codes``, those of the same class and of the others."""
    searches = ("any",) if codes is None else ("same", "other")
    if codes is None:
        codes = np.zeros(len(points), dtype=np.intp)
    representatives = _representatives(points.first_copies * (codes.max() + 1) + codes, k + 1)
    rows = np.flatnonzero(representatives == np.arange(len(points)))
    rows = rows[np.argsort(codes[rows], kind="stable")]

    shortlists = None
    if uses_faiss(index):
        shortlists = Shortlists(points, rows, codes[rows], searches, k + _EXTRA_CANDIDATES)
        if index == "approximate":
            shortlists.scan_near_cells(check_random_state(random_state))
        else:
            shortlists.scan_all()
        norms = squared_norms(shortlists.vectors)

    found = []
    for search in searches:
        neighbors = Neighbors(np.full((len(points), k), -1), np.full((len(points), k), np.inf))
        needs_float64 = np.ones(len(rows), dtype=bool)
        if shortlists is not None:
            squares, positions = shortlists.result(search)
            bound = _distance_bound(squares[:, k - 1], norms, points.rounding_error(np.float32))
            close = (squares <= bound[:, None]) & (positions >= 0)
            needs_float64 = close[:, -1] if index == "exact" else positions[:, k - 1] < 0
            if search == "same":
                needs_float64 &= np.bincount(codes)[codes[rows]] > 1
            queries, ranks = np.nonzero(close & ~needs_float64[:, None])
            _keep_nearest(points, rows[queries], rows[positions[queries, ranks]], neighbors)
        _search_in_float64(points, rows[needs_float64], rows, codes, search, neighbors)
        found.append(
            Neighbors(neighbors.rows[representatives], neighbors.distances[representatives])
        )
    return found


def uses_faiss(index: str) -> bool:
    # On macOS, FAISS and torch each bring an OpenMP runtime, and together they can crash.
    may_clash = sys.platform == "darwin" and "torch" in sys.modules and index == "exact"
    backend = os.environ.get(_BACKEND_VARIABLE) or ("numpy" if may_clash else "faiss")
    if backend not in ("faiss", "numpy"):
        raise ValueError(f"{_BACKEND_VARIABLE} must be 'faiss' or 'numpy'; got {backend!r}.")
    if backend == "numpy" and index == "approximate":
        raise ValueError(f"index='approximate' needs FAISS; unset {_BACKEND_VARIABLE}.")
    return backend == "faiss"


def _representatives(groups: np.ndarray, n_kept: int) -> np.ndarray:
    """Map each row to itself, but duplicates after the first ``n_kept`` map to the last kept.

    Such a duplicate is never a nearest neighbour, and has its representative's neighbours.
    """
    order = np.argsort(groups, kind="stable")
    last_kept = np.searchsorted(groups[order], groups[order]) + n_kept - 1
    representatives = np.empty_like(order)
    representatives[order] = order[np.minimum(np.arange(len(order)), last_kept)]
    return representatives


def _distance_bound(kth_squares: np.ndarray, norms: np.ndarray, rounding: float) -> np.ndarray:
    """Return the largest computed squared distance that a true neighbour can have.

    Since |y|² <= 2|x|² + 2|x - y|², the error is bounded without knowing y. It counts twice: once
    for the neighbour, and once for the k-th candidate.
    """
    underflow = 1e-35
    return kth_squares + 2 * rounding * (3 * norms + 2 * np.abs(kth_squares)) + underflow


def _search_in_float64(
    points: Points,
    query_rows: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    search: str,
    neighbors: Neighbors,
) -> None:
    k = min(neighbors.rows.shape[1], len(rows))
    step = max(1, _DISTANCES_AT_ONCE // len(rows))
    for start in range(0, len(query_rows), step):
        queries = query_rows[start : start + step]
        left = points.centred(queries, np.float64)
        norms = squared_norms(left)
        squares = np.empty((len(queries), len(rows)))
        for first in range(0, len(rows), 2048):
            right = points.centred(rows[first : first + 2048], np.float64)
            squares[:, first : first + 2048] = squared_norms(right) - 2 * (left @ right.T)
        squares += norms[:, None]
        points.set_zero_vector_distances(squares, queries, rows)
        allowed = queries[:, None] != rows
        if search != "any":
            allowed &= (codes[queries, None] == codes[rows]) == (search == "same")
        squares[~allowed] = np.inf
        kth = np.partition(squares, k - 1, axis=1)[:, k - 1]
        close = squares <= _distance_bound(kth, norms, points.rounding_error(np.float64))[:, None]
        at_query, at_row = np.nonzero(close & allowed)
        _keep_nearest(points, queries[at_query], rows[at_row], neighbors)


def _keep_nearest(
    points: Points, queries: np.ndarray, candidates: np.ndarray, neighbors: Neighbors
) -> None:
    squares = points.exact(queries, candidates)
    order = np.lexsort((candidates, squares, queries))
    ranks = np.arange(len(order)) - np.searchsorted(queries[order], queries[order])
    is_kept = ranks < neighbors.rows.shape[1]
    kept, ranks = order[is_kept], ranks[is_kept]
    neighbors.rows[queries[kept], ranks] = candidates[kept]
    neighbors.distances[queries[kept], ranks] = points.distances(squares[kept])
