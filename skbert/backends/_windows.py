"""The sequences of tokens that a model reads: one alone, and many in flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skbert.utils.ragged import bounds_of, ranges


class Window(NamedTuple):
    """One sequence for the model. Every field has an entry for each token."""

    ids: np.ndarray
    segments: np.ndarray
    special: np.ndarray
    offsets: np.ndarray

    def take(self, keep: np.ndarray | slice) -> "Window":
        return Window(*[field[keep] for field in self])


@dataclass(frozen=True)
class Windows:
    """``tokens`` has the tokens of all windows end to end, and ``lengths`` cuts them apart."""

    tokens: Window
    lengths: np.ndarray

    @classmethod
    def of(cls, windows: Sequence[Window]) -> "Windows":
        tokens = Window(*map(np.concatenate, zip(*windows, strict=True)))
        return cls(tokens, np.array([len(window.ids) for window in windows]))

    @classmethod
    def join(cls, parts: Sequence["Windows"]) -> "Windows":
        tokens = cls.of([part.tokens for part in parts]).tokens
        return cls(tokens, np.concatenate([part.lengths for part in parts]))

    @cached_property
    def bounds(self) -> np.ndarray:
        return bounds_of(self.lengths)

    @cached_property
    def places(self) -> np.ndarray:
        """Each token's position in its own window."""
        return ranges(0, self.lengths)

    def take(self, rows: np.ndarray | slice) -> "Windows":
        lengths = self.lengths[rows]
        return Windows(self.tokens.take(ranges(self.bounds[:-1][rows], lengths)), lengths)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Add up, for each window, a whole number or a flag that every token has."""
        return np.diff(bounds_of(values)[self.bounds])

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Window]:
        return (self.tokens.take(slice(*ends)) for ends in pairwise(self.bounds.tolist()))
