"""Rows of different lengths that lie end to end in one array."""

from itertools import pairwise

import numpy as np


def bounds_of(lengths: np.ndarray | list[int]) -> np.ndarray:
    """Return where each row starts, and then where the last one ends."""
    bounds = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def ranges(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """Return ``arange(start, start + length)`` for each row, end to end."""
    bounds = bounds_of(lengths)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)


def runs_within(lengths: np.ndarray | list[int], budget: int) -> list[slice]:
    """Cut the rows into runs whose lengths add up to at most ``budget``, or of a single row."""
    bounds, cuts = bounds_of(lengths), [0]
    while cuts[-1] < len(lengths):
        end = int(np.searchsorted(bounds, bounds[cuts[-1]] + budget, side="right")) - 1
        cuts.append(max(end, cuts[-1] + 1))
    return [slice(start, stop) for start, stop in pairwise(cuts)]
