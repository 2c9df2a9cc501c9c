"""The rows of a fit or a prediction, and how they are cut into batches."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from skorch.dataset import Dataset

_BATCHES_SORTED = 16
_RUN_LENGTH = 2


@dataclass(frozen=True)
class Batch:
    """What skorch calls X. ``share`` is this batch's part of the rows of its optimiser step."""

    inputs: np.ndarray
    weights: np.ndarray
    share: float
    ends_step: bool

    def __len__(self) -> int:
        return len(self.inputs)


class Rows(Dataset):
    """``X`` is a matrix, or an array of objects for ragged input. ``strata`` stratify a split."""

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        strata: np.ndarray | None = None,
    ) -> None:
        super().__init__(X, y, length=len(X))
        self.weights = np.ones(len(X)) if weights is None else weights
        self.strata = np.zeros(len(X), dtype=int) if strata is None else strata

    def take(self, rows: np.ndarray) -> Self:
        """Return some rows, with weights that average 1, so that their scale does not matter."""
        part = copy.copy(self)
        inputs = self.X if len(rows) == len(self) else self.X[rows]
        Rows.__init__(part, inputs, self.y[rows], self.weights[rows], self.strata[rows])
        part.weights = part.normalized_weights()
        return part

    def normalized_weights(self) -> np.ndarray:
        return self.weights / self.weights.mean()

    def used(self) -> np.ndarray:
        """Return the positions of the rows that have any weight."""
        return np.flatnonzero(self.weights.reshape(len(self), -1).any(axis=1))

    def split(self, fraction: float | None, seed: int) -> tuple[Self, Self | None]:
        """Drop the rows of weight 0, and hold out ``fraction`` of each stratum."""
        rows = self.used()
        if fraction is None:
            return self.take(rows), None
        shuffled = np.random.default_rng(seed).permutation(rows)
        shuffled = shuffled[np.argsort(self.strata[shuffled], kind="stable")]
        # The first of each stratum stays, so that training sees every class.
        spare = shuffled[1:][np.diff(self.strata[shuffled]) == 0]
        n_held = min(max(round(fraction * len(rows)), 1), len(spare))
        if n_held == 0:
            raise ValueError(
                f"{len(rows)} rows are too few to hold any out. Set early_stopping=False."
            )
        held = np.sort(spare[((np.arange(n_held) + 0.5) * len(spare) / n_held).astype(int)])
        return self.take(np.setdiff1d(rows, held)), self.take(held)

    @property
    def labelled(self) -> "Rows":
        return self

    def lengths(self) -> np.ndarray:
        return np.array([text.n_tokens for text in self.X])

    def token_ids(self) -> np.ndarray:
        return token_ids(self.X)

    def batches(self, size: int, rng: np.random.Generator | None) -> list[np.ndarray]:
        order = np.arange(len(self)) if rng is None else rng.permutation(len(self))
        return np.split(order, range(size, len(self), size))

    def batches_by_length(self, size: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Sort a few batches at a time: there is little padding, and batches still vary."""
        lengths, found = self.lengths(), []
        for some in self.batches(size * _BATCHES_SORTED, rng):
            ordered = some[np.argsort(lengths[some], kind="stable")]
            found += np.split(ordered, range(size, len(some), size))
        return [found[k] for k in rng.permutation(len(found))]

    def batches_by_class(self, size: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Keep rows of a class together in short runs, so that each has a positive pair."""
        order, runs = rng.permutation(len(self)), []
        for stratum in np.unique(self.strata):
            members = order[self.strata[order] == stratum]
            runs += np.array_split(members, max(len(members) // _RUN_LENGTH, 1))
        order = np.concatenate([runs[k] for k in rng.permutation(len(runs))])
        return np.split(order, range(size, len(self), size))

    def weights_of(self, rows: np.ndarray, *, training: bool) -> np.ndarray:
        return self.weights[rows]


@dataclass(frozen=True)
class Loader:
    """``batches`` returns the positions of each batch's rows, for the current epoch."""

    rows: Rows
    batches: Callable[[], list[np.ndarray]]
    accumulate: int = 1
    training: bool = False

    def __len__(self) -> int:
        return len(self.batches())

    def __iter__(self) -> Iterator[tuple[Batch, Any]]:
        batches = self.batches()
        for first in range(0, len(batches), self.accumulate):
            step = batches[first : first + self.accumulate]
            n_rows = sum(map(len, step))
            for rows in step:
                weights = self.rows.weights_of(rows, training=self.training)
                batch = Batch(self.rows.X[rows], weights, len(rows) / n_rows, rows is step[-1])
                yield batch, None if self.rows.y is None else torch.from_numpy(self.rows.y[rows])


def token_ids(inputs: np.ndarray) -> np.ndarray:
    """Return the distinct tokens of rows that are each a text, or a task's number and its texts."""
    texts = (text for row in inputs for text in (row[1:] if isinstance(row, tuple) else [row]))
    return np.unique(np.concatenate([window.ids for text in texts for window in text.windows]))
