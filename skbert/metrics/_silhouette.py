"""The silhouette from float32 tiles of the distance matrix. Symmetry saves half of the tiles."""

from collections.abc import Iterator

import numpy as np

from skbert.metrics._points import Points, class_blocks, squared_norms

_SUMS_AT_ONCE = 2**24
# A squared distance below this share of a row's squared norm has lost too many digits.
_CANCELLATION_LIMIT = {np.float32: 0.1, np.float64: 1e-9}


def silhouettes(points: Points, codes: np.ndarray) -> np.ndarray:
    order = np.argsort(codes, kind="stable")
    codes = codes[order]
    sizes = np.bincount(codes)
    values = np.zeros(len(codes))
    for strip, sums in _sums_by_class(points, order, codes):
        own = np.arange(len(sums)), codes[strip]
        within = sums[own] / np.maximum(sizes[codes[strip]] - 1, 1)
        sums /= sizes
        sums[own] = np.inf
        between = sums.min(axis=1)
        larger = np.maximum(within, between)
        defined = (larger > 0) & (sizes[codes[strip]] > 1)
        values[order[strip]] = defined * (between - within) / np.where(defined, larger, 1)
    return values


def _sums_by_class(
    points: Points, order: np.ndarray, codes: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield strips of rows, with the sums of their distances to each class.

    There is one strip, unless thousands of classes would make the sums as large as the matrix.
    """
    vectors = points.centred(order)
    norms = squared_norms(vectors)
    blocks = class_blocks(codes)
    n_classes = codes[-1] + 1
    step = max(1, len(blocks) * _SUMS_AT_ONCE // (len(codes) * n_classes))
    for first in range(0, len(blocks), step):
        inside = blocks[first : first + step]
        strip = slice(inside[0].start, inside[-1].stop)
        sums = np.zeros((strip.stop - strip.start, n_classes))
        for left in inside:
            doubled = -2 * vectors[left]
            for right in blocks:
                if strip.start <= right.start < left.start:
                    continue
                if left == right:  # NumPy computes half of a product with its own transpose
                    tile = -2 * (vectors[left] @ vectors[left].T)
                else:
                    tile = doubled @ vectors[right].T
                tile += norms[left, None]
                tile += norms[right]
                tile = _to_distances(tile, norms[left], points, order[left], order[right])
                _add(sums[left.start - strip.start :], tile, codes[right])
                if left.start < right.start < strip.stop:
                    _add(sums[right.start - strip.start :], tile.T, codes[left])
        yield strip, sums


def _add(sums: np.ndarray, tile: np.ndarray, codes: np.ndarray) -> None:
    classes = np.arange(codes[0], codes[-1] + 1)
    membership = (codes[:, None] == classes).astype(tile.dtype)
    sums[: len(tile), codes[0] : codes[-1] + 1] += tile @ membership


def _to_distances(
    tile: np.ndarray, norms: np.ndarray, points: Points, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Recompute a tile's small squared distances, and return distances up to a common factor."""
    points.set_zero_vector_distances(tile, left, right)
    on_diagonal = left[0] == right[0]
    if on_diagonal:
        np.fill_diagonal(tile, np.inf)
    limits = _CANCELLATION_LIMIT[tile.dtype.type] * norms + 1e-30
    rows = np.flatnonzero(tile.min(axis=1) < limits)
    near = tile[rows] < limits[rows, None]
    if tile.dtype == np.float32 and np.count_nonzero(near) > tile.size // 200:
        # With this many near pairs, it is cheaper to recompute the whole tile in float64.
        ours, theirs = points.vectors(left), points.vectors(right)
        centre = ours.mean(axis=0)
        ours, theirs = ours - centre, theirs - centre
        norms = squared_norms(ours)
        tile = norms[:, None] + squared_norms(theirs) - 2 * (ours @ theirs.T)
        return _to_distances(tile, norms, points, left, right)
    at_row, columns = np.nonzero(near)
    tile[rows[at_row], columns] = points.exact(left[rows[at_row]], right[columns])
    if on_diagonal:
        np.fill_diagonal(tile, 0)
    return tile if points.is_cosine else np.sqrt(tile, out=tile)
