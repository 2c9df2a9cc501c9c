"""The k-means cells of the approximate neighbour search."""

from collections.abc import Iterator

import numpy as np

_ROWS_PER_CELL = 200
_SAMPLES_PER_CELL = 16
_ROWS_PER_BLOCK = 2048
_DISTANCES_KEPT = 2**26


class Cells:
    """k-means centres, with distance penalties that keep each cell under about twice the mean size.

    Without them, in many dimensions, the centres nearest the data's mean would get most rows.
    """

    def __init__(self, vectors: np.ndarray, random: np.random.RandomState) -> None:
        import faiss

        self._pairwise = faiss.pairwise_distances
        self._vectors = vectors
        self._kept: dict[int, np.ndarray] = {}
        n_rows, width = vectors.shape
        n_cells = max(1, min(n_rows // _ROWS_PER_CELL, int(1.6 * n_rows**0.5)))
        options = {"niter": 3, "min_points_per_centroid": 1, "max_points_per_centroid": 32}
        kmeans = faiss.Kmeans(width, n_cells, seed=int(random.randint(2**31 - 1)), **options)
        kmeans.train(vectors)
        self._centres = np.asarray(kmeans.centroids)
        self._penalties = np.zeros(n_cells, np.float32)
        sample = self._pairwise(
            vectors[random.randint(n_rows, size=_SAMPLES_PER_CELL * n_cells)], self._centres
        )
        if n_cells > 1:
            step = np.median(np.diff(faiss.kmin(sample, 2)[0]))
            for _ in range(30):
                sizes = np.bincount((sample + self._penalties).argmin(axis=1), minlength=n_cells)
                self._penalties += step * np.log(np.maximum(sizes / (2 * _SAMPLES_PER_CELL), 1))

    def __len__(self) -> int:
        return len(self._centres)

    def distances(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the first row of each block, and its rows' penalized distances to the centres."""
        for start in range(0, len(self._vectors), _ROWS_PER_BLOCK):
            distances = self._kept.get(start)
            if distances is None:
                block = self._vectors[start : start + _ROWS_PER_BLOCK]
                distances = self._pairwise(block, self._centres) + self._penalties
                if start * len(self) < _DISTANCES_KEPT:
                    self._kept[start] = distances
            yield start, distances
