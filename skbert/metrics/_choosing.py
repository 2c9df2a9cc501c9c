"""Find each row's nearest with another label, and a few rows that stand for all the others."""

import numpy as np

from skbert.metrics._neighbors import find_neighbors
from skbert.metrics._points import Points

_MAX_ROWS_SEARCHED_EXACTLY = 30_000


def nearest_of_other_classes(
    vectors: np.ndarray, codes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's neighbour and its cosine distance. Without ``codes``, any row may be it."""
    index = "exact" if len(vectors) <= _MAX_ROWS_SEARCHED_EXACTLY else "approximate"
    found = find_neighbors(Points(vectors, "cosine"), codes, index=index, random_state=0)[-1]
    return found.rows[:, 0], found.distances[:, 0]


def representatives_of(vectors: np.ndarray, n: int, seed: int) -> np.ndarray:
    """Cluster the rows, and return for each of ``n`` centres the nearest row that is still free."""
    import faiss

    clusters = faiss.Kmeans(vectors.shape[1], n, niter=10, seed=seed, min_points_per_centroid=1)
    clusters.train(vectors)
    chosen: dict[int, None] = {}
    centres = np.asarray(clusters.centroids)
    for near in faiss.knn(centres, vectors, min(n, 16))[1].tolist():
        free = (row for some in (near, range(len(vectors))) for row in some if row not in chosen)
        chosen[next(free)] = None
    return np.array(list(chosen))
