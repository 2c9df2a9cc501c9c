"""Candidates for each row's nearest neighbours, found by FAISS in float32.

Rows come sorted by class. A search names the rows that count as neighbours: "any", those of the
"same" class, or those of an "other" class.
"""

import numpy as np
from scipy import sparse

from skbert.metrics._cells import Cells
from skbert.metrics._points import Points, class_blocks

_CELLS_PROBED = {"any": 8, "same": 4, "other": 6}
_HUBS_PER_CLASS = 256
_LARGEST_CLASS_SCANNED_WHOLE = 2000
_QUERIES_PER_TILE = 2048


class Shortlists:
    """For each search, a FAISS heap of the ``length`` nearest positions in ``rows``."""

    def __init__(
        self,
        points: Points,
        rows: np.ndarray,
        codes: np.ndarray,
        searches: tuple[str, ...],
        length: int,
    ) -> None:
        import faiss  # late: it is slow to load, and on macOS it can clash with torch

        self._faiss = faiss
        self._points, self._rows, self._codes = points, rows, codes
        self.vectors = points.centred(rows)
        self._heaps = {search: faiss.ResultHeap(len(rows), length) for search in searches}

    def result(self, search: str) -> tuple[np.ndarray, np.ndarray]:
        """Return squared distances and positions, nearest first; a missing one is inf and -1."""
        heap = self._heaps[search]
        heap.finalize()
        return np.where(heap.I < 0, np.inf, heap.D), heap.I

    def scan_all(self, span: slice | None = None) -> None:
        """Compare all pairs. Distances are symmetric, so only the upper tiles are computed."""
        positions = np.arange(len(self._rows))[span or slice(None)]
        vectors = self.vectors[span or slice(None)]
        blocks = class_blocks(self._codes[positions])
        for index, left in enumerate(blocks):
            for right in blocks[index:]:
                queries, members = positions[left], positions[right]
                tile = self._tile(vectors[left], vectors[right], queries, members)
                if left == right:
                    np.fill_diagonal(tile, np.inf)
                else:
                    self._add_to_heaps(np.ascontiguousarray(tile.T), members, queries)
                self._add_to_heaps(tile, queries, members)

    def scan_near_cells(self, random: np.random.RandomState) -> None:
        """Search an inverted file: k-means cells, of which each row visits the nearest few.

        All queries of a cell are compared with its members in one matrix product. ``IndexIVFFlat``
        would take the queries one by one, and could not tell classes apart.
        """
        cells = Cells(self.vectors, random)
        cell_of = np.concatenate([d.argmin(axis=1) for _, d in cells.distances()])
        # A small class is spread too thinly over the cells, and is cheap to scan whole.
        class_sizes = np.bincount(self._codes)
        scanned_whole = ("same" in self._heaps) & (class_sizes <= _LARGEST_CLASS_SCANNED_WHOLE)
        for code in np.flatnonzero(scanned_whole & (class_sizes > 1)):
            self.scan_all(slice(*np.searchsorted(self._codes, [code, code + 1])))
        visits, n_cells = self._choose_cells(cells, cell_of, scanned_whole), len(cells)
        members_of = _group(np.arange(len(cell_of)), cell_of, n_cells)
        for members, visitors in zip(members_of, _group(*visits, n_cells), strict=True):
            vectors = self.vectors[members]
            for start in range(0, len(visitors), _QUERIES_PER_TILE):
                queries = visitors[start : start + _QUERIES_PER_TILE]
                tile = self._tile(self.vectors[queries], vectors, queries, members)
                _, at_query, at_member = np.intersect1d(queries, members, True, True)
                tile[at_query, at_member] = np.inf
                self._add_to_heaps(tile, queries, members)
                if "any" not in self._heaps:  # in k-NN, a pair added twice would vote twice
                    self._add_to_heaps(np.ascontiguousarray(tile.T), members, queries)
        if "other" in self._heaps:
            for code in np.flatnonzero(~scanned_whole):
                self._scan_hubs(np.flatnonzero(self._codes == code))

    def _scan_hubs(self, rows: np.ndarray) -> None:
        """Compare a class with its hubs: the rows of other classes that are most often nearest."""
        found = self._heaps["other"].I[rows]
        candidates, votes = np.unique(found[found >= 0], return_counts=True)
        hubs = np.sort(candidates[np.argsort(-votes, kind="stable")[:_HUBS_PER_CLASS]])
        vectors = self.vectors[hubs]
        for queries in np.array_split(rows, -(-len(rows) // _QUERIES_PER_TILE)):
            tile = self._tile(self.vectors[queries[0] : queries[-1] + 1], vectors, queries, hubs)
            self._heaps["other"].add_result_subset(queries, tile, hubs)

    def _choose_cells(
        self, cells: Cells, cell_of: np.ndarray, scanned_whole: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Pair each row with the nearest cells that hold rows of the kind it searches for."""
        sizes = np.bincount(cell_of, minlength=len(cells))
        counts = sparse.csr_array(
            (np.ones(len(cell_of), np.int32), (self._codes, cell_of)),
            shape=(len(scanned_whole), len(cells)),
        )
        visitors, visited = [], []
        for start, distances in cells.distances():
            codes = self._codes[start : start + len(distances)]
            own = counts[codes].toarray()
            holds = {"any": sizes > 0, "other": own < sizes}
            holds["same"] = (own > 0) & ~scanned_whole[codes, None]
            chosen = np.zeros(distances.shape, dtype=bool)
            for search in self._heaps:
                offered = np.where(holds[search], distances, np.inf)
                nearest = self._faiss.kmin(offered, _CELLS_PROBED["any"])[1]
                # Large classes need fewer cells: both searches share them, and hubs are scanned.
                nearest[~scanned_whole[codes], _CELLS_PROBED[search] :] = -1
                rows, ranks = np.nonzero(nearest >= 0)
                chosen[rows, nearest[rows, ranks]] = True
            rows, columns = np.nonzero(chosen)
            visitors.append(start + rows)
            visited.append(columns)
        return np.concatenate(visitors), np.concatenate(visited)

    def _tile(
        self, left: np.ndarray, right: np.ndarray, queries: np.ndarray, members: np.ndarray
    ) -> np.ndarray:
        tile = self._faiss.pairwise_distances(left, right)
        self._points.set_zero_vector_distances(tile, self._rows[queries], self._rows[members])
        return tile

    def _add_to_heaps(self, tile: np.ndarray, queries: np.ndarray, members: np.ndarray) -> None:
        own, theirs = self._codes[queries], self._codes[members]
        if "any" in self._heaps:
            tiles = {"any": tile}
        elif own[-1] < theirs[0] or theirs[-1] < own[0]:
            tiles = {"other": tile}
        elif own[0] == own[-1] == theirs[0] == theirs[-1]:
            tiles = {"same": tile}
        else:
            tiles = {"same": np.full_like(tile, np.inf), "other": tile.copy()}
            shared = np.intersect1d(own, theirs)
            edges = [
                np.searchsorted(c, shared, s) for c in (own, theirs) for s in ("left", "right")
            ]
            for top, bottom, left, right in zip(*edges, strict=True):
                tiles["same"][top:bottom, left:right] = tile[top:bottom, left:right]
                tiles["other"][top:bottom, left:right] = np.inf
        for search, distances in tiles.items():
            self._heaps[search].add_result_subset(queries, distances, members)


def _group(values: np.ndarray, groups: np.ndarray, n_groups: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(groups, minlength=n_groups))
    return np.split(values[np.argsort(groups, kind="stable")], ends[:-1])
