"""A student's rows: the labelled ones, and unlabelled texts with a teacher's outputs as targets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skbert.training._rows import Rows, token_ids

_TEXTS_AT_ONCE = 256
Reader = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class _Joined:
    """Is indexed like one array. The rows after ``first`` are made only when they are asked for."""

    first: np.ndarray
    read_more: Reader
    n_more: int

    def __len__(self) -> int:
        return len(self.first) + self.n_more

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), *self.first.shape[1:]), self.first.dtype)
        is_first = rows < len(self.first)
        found[is_first] = self.first[rows[is_first]]
        if not is_first.all():
            found[~is_first] = self.read_more(rows[~is_first] - len(self.first))
        return found


class SoftRows(Rows):
    """Tokenises each batch's unlabelled texts anew, so that it holds only a few numbers for each.

    ``targets`` are those of the ``labelled`` rows, with a column for each output.
    """

    def __init__(
        self, labelled: Rows, targets: np.ndarray, tokenize: Reader, teach: Reader, n_more: int
    ) -> None:
        X: Any = _Joined(labelled.X, tokenize, n_more)
        y: Any = _Joined(targets.astype(np.float32), teach, n_more)
        weights: Any = _Joined(labelled.weights, lambda rows: np.ones(1), n_more)
        super().__init__(X, y, weights)
        self._labelled = labelled
        self._lengths, self._ids = np.empty(len(X), np.int32), np.zeros(0, np.int32)
        for rows in self.batches(_TEXTS_AT_ONCE, None):
            texts = X[rows]
            self._lengths[rows] = [text.n_tokens for text in texts]
            self._ids = np.union1d(self._ids, token_ids(texts))

    @property
    def labelled(self) -> Rows:
        return self._labelled

    def lengths(self) -> np.ndarray:
        return self._lengths

    def token_ids(self) -> np.ndarray:
        return self._ids
