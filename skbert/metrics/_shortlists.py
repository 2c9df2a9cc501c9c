"""Candidates for each row's nearest neighbours, found by FAISS in float32.

Rows come sorted by class. A search names the rows that count as neighbours: "any", those of the
"same" class, or those of an "other" class.
"""

import numpy as np
from scipy import sparse

from skbert.metrics._points import Points, class_blocks

_ROWS_A_CELL = 200
_CELLS_PROBED = 8
_LARGEST_CLASS_SCANNED_WHOLE = 2000
_QUERIES_A_TILE = 2048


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
        """Compare all pairs. Each tile above the diagonal serves its rows and its columns."""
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
                    self._offer(np.ascontiguousarray(tile.T), members, queries)
                self._offer(tile, queries, members)

    def scan_near_cells(self, random: np.random.RandomState) -> None:
        """Search an inverted file: k-means cells, of which each row visits the nearest few.

        A cell meets all its visitors in one matrix product. ``IndexIVFFlat`` would meet them one
        by one, and could not tell classes apart.
        """
        centres = self._cluster(random)
        cell_of = self._faiss.knn(self.vectors, centres, 1)[1][:, 0]
        # A small class is spread too thinly over the cells, and is cheap to scan whole.
        class_sizes = np.bincount(self._codes)
        scanned_whole = ("same" in self._heaps) & (class_sizes <= _LARGEST_CLASS_SCANNED_WHOLE)
        for code in np.flatnonzero(scanned_whole & (class_sizes > 1)):
            self.scan_all(slice(*np.searchsorted(self._codes, [code, code + 1])))
        visits, n_cells = self._choose_cells(centres, cell_of, scanned_whole), len(centres)
        members_of = _group(np.arange(len(cell_of)), cell_of, n_cells)
        for members, visitors in zip(members_of, _group(*visits, n_cells), strict=True):
            vectors = self.vectors[members]
            for start in range(0, len(visitors), _QUERIES_A_TILE):
                queries = visitors[start : start + _QUERIES_A_TILE]
                tile = self._tile(self.vectors[queries], vectors, queries, members)
                _, at_query, at_member = np.intersect1d(queries, members, True, True)
                tile[at_query, at_member] = np.inf
                self._offer(tile, queries, members)

    def _cluster(self, random: np.random.RandomState) -> np.ndarray:
        n_rows, width = self.vectors.shape
        n_cells = max(1, min(n_rows // _ROWS_A_CELL, int(1.6 * n_rows**0.5)))
        seed = int(random.randint(2**31 - 1))
        kmeans = self._faiss.Kmeans(
            width,
            n_cells,
            niter=4,
            seed=seed,
            min_points_per_centroid=1,
            max_points_per_centroid=32,
        )
        kmeans.train(self.vectors)
        return kmeans.centroids

    def _choose_cells(
        self, centres: np.ndarray, cell_of: np.ndarray, scanned_whole: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Pair each row with the nearest cells that hold rows of the kind it searches for."""
        sizes = np.bincount(cell_of, minlength=len(centres))
        counts = sparse.csr_array(
            (np.ones(len(cell_of), np.int32), (self._codes, cell_of)),
            shape=(len(scanned_whole), len(centres)),
        )
        visitors, cells = [], []
        for start in range(0, len(cell_of), _QUERIES_A_TILE):
            block = slice(start, start + _QUERIES_A_TILE)
            codes = self._codes[block]
            distances = self._faiss.pairwise_distances(self.vectors[block], centres)
            own = counts[codes].toarray()
            holds = {"any": sizes > 0, "other": own < sizes}
            holds["same"] = (own > 0) & ~scanned_whole[codes, None]
            chosen = np.zeros(distances.shape, dtype=bool)
            for search in self._heaps:
                offered = np.where(holds[search], distances, np.inf)
                nearest = self._faiss.kmin(offered, _CELLS_PROBED)[1]
                rows, ranks = np.nonzero(nearest >= 0)
                chosen[rows, nearest[rows, ranks]] = True
            rows, columns = np.nonzero(chosen)
            visitors.append(start + rows)
            cells.append(columns)
        return np.concatenate(visitors), np.concatenate(cells)

    def _tile(
        self, left: np.ndarray, right: np.ndarray, queries: np.ndarray, members: np.ndarray
    ) -> np.ndarray:
        tile = self._faiss.pairwise_distances(left, right)
        self._points.adjust_for_voids(tile, self._rows[queries], self._rows[members])
        return tile

    def _offer(self, tile: np.ndarray, queries: np.ndarray, members: np.ndarray) -> None:
        own, theirs = self._codes[queries], self._codes[members]
        if "any" in self._heaps:
            tiles = {"any": tile}
        elif own[-1] < theirs[0] or theirs[-1] < own[0]:
            tiles = {"other": tile}
        elif own[0] == own[-1] == theirs[0] == theirs[-1]:
            tiles = {"same": tile}
        else:
            same = own[:, None] == theirs
            tiles = {"same": np.where(same, tile, np.inf), "other": np.where(same, np.inf, tile)}
        for search, distances in tiles.items():
            self._heaps[search].add_result_subset(queries, distances, members)


def _group(values: np.ndarray, groups: np.ndarray, n_groups: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(groups, minlength=n_groups))
    return np.split(values[np.argsort(groups, kind="stable")], ends[:-1])
