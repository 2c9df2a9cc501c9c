"""Distances between the rows of an array: fast ones in float32, and exact ones to check them."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

_VALUES_PER_CHUNK = 2**16
_BLOCK_ROWS = 768


class Points:
    """The rows of ``X`` under a metric.

    Both metrics are handled as squared Euclidean distances, for cosine between unit vectors.
    Values are divided by a power of two near the largest one, so that no square overflows.
    """

    def __init__(self, X: np.ndarray, metric: str = "euclidean") -> None:
        self.X = X
        self.is_cosine = metric == "cosine"
        largest = 1.0 if self.is_cosine else max(abs(float(X.min())), abs(float(X.max())))
        self._unit = float(np.ldexp(1.0, np.frexp(largest)[1] - 1))
        # As in scikit-learn, a zero vector is at cosine distance 1 from everything.
        self.is_zero = np.asarray(~X.any(axis=1)) if self.is_cosine else np.zeros(len(X), bool)

    def __len__(self) -> int:
        return len(self.X)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        vectors = self.X[rows].astype(np.float64, copy=False)
        if not self.is_cosine:
            vectors *= 1 / self._unit
            return vectors
        vectors /= np.where(self.is_zero[rows], 1, np.abs(vectors).max(axis=1))[:, None]
        return vectors / np.where(self.is_zero[rows], 1, np.sqrt(squared_norms(vectors)))[:, None]

    def centred(self, rows: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """Return rows minus a common centre, so that ``|x|² + |y|² - 2xy`` loses few digits."""
        result: np.ndarray = np.empty((len(rows), self.X.shape[1]), dtype)
        for chunk in self._chunks(len(rows)):
            np.subtract(self.vectors(rows[chunk]), self._centre, out=result[chunk])
        return result

    def rounding_error(self, dtype: type) -> float:
        """Return a bound on the error of ``|x|² + |y|² - 2xy``, relative to ``|x|² + |y|²``."""
        return float(np.finfo(dtype).eps) * (8 + 2 * self.X.shape[1] ** 0.5)

    def exact(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the squared distances of pairs of rows, from their differences in float64."""
        squares = np.zeros(len(left))
        differ = np.flatnonzero(self.first_copies[left] != self.first_copies[right])
        for chunk in self._chunks(len(differ)):
            pairs = differ[chunk]
            differences = self.vectors(left[pairs])
            differences -= self.vectors(right[pairs])
            squares[pairs] = squared_norms(differences)
        if self.is_cosine:
            # Round off the error of normalising, to keep parallel vectors at 0 and ties equal.
            fraction, exponent = np.frexp(np.where(squares < 1e-29, 0, squares))
            squares = np.ldexp(np.round(fraction * 2**36) / 2**36, exponent)
            squares[(self.is_zero[left] | self.is_zero[right]) & (left != right)] = 2
        return squares

    def set_zero_vector_distances(
        self, tile: np.ndarray, left: np.ndarray, right: np.ndarray
    ) -> None:
        if self.is_cosine:
            tile[self.is_zero[left]] = 2
            tile[:, self.is_zero[right]] = 2

    def distances(self, squares: np.ndarray) -> np.ndarray:
        return squares / 2 if self.is_cosine else np.sqrt(squares) * self._unit

    @cached_property
    def first_copies(self) -> np.ndarray:
        """For each row, the first row that is equal to it."""
        first_copies = np.arange(len(self))
        # Hash a few columns first, and compare whole rows only where those hashes collide.
        columns = self.X[:, :: max(1, self.X.shape[1] // 8)].astype(np.float64)
        keys = sum(column * (np.pi + place) for place, column in enumerate(columns.T))
        _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
        firsts: dict[int, int] = {}
        for row in np.flatnonzero(counts[groups] > 1).tolist():
            first = firsts.setdefault(hash((self.X[row] + 0).tobytes()), row)  # -0.0 + 0 is 0.0
            if first != row and np.array_equal(self.X[first], self.X[row]):
                first_copies[row] = first
        return first_copies

    @cached_property
    def _centre(self) -> np.ndarray:
        return self.vectors(np.arange(0, len(self), max(1, len(self) // 256))).mean(axis=0)

    def _chunks(self, n_rows: int) -> Iterator[slice]:
        step = max(1, _VALUES_PER_CHUNK // self.X.shape[1])
        return (slice(start, start + step) for start in range(0, n_rows, step))


def squared_norms(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors)


def class_blocks(sorted_codes: np.ndarray) -> list[slice]:
    """Cut rows sorted by class into blocks that fit the processor's cache, mixing few classes."""
    edges = [0]
    for end in [*np.flatnonzero(np.diff(sorted_codes)) + 1, len(sorted_codes)]:
        size = end - edges[-1]
        if size >= _BLOCK_ROWS // 2 or end == len(sorted_codes):
            edges.extend(np.linspace(edges[-1], end, -(-size // _BLOCK_ROWS) + 1, dtype=int)[1:])
    return [slice(int(start), int(end)) for start, end in pairwise(edges)]
