"""Folds that test on later rows than they train on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from skbert.exceptions import DataWarning, InputError
from skbert.text import name_row
from skbert.utils.dates import read_times
from skbert.utils.warnings import warn

# A fold that trained on less would say little about the final model, which learns from all rows.
_LEAST_SHARE_TRAINED = 0.5
_ADVICE = "Convert the column with pandas.to_datetime, and give that a format or dayfirst."


@dataclass(frozen=True)
class TimeFolds:
    """Cuts the later half of the rows into blocks, and trains on all that came before each.

    ``ranks`` numbers the distinct times in order, and is -1 for a row without a time. The latest
    block comes first, because a candidate may be scored on only the first folds.
    """

    n_folds: int
    ranks: np.ndarray

    @classmethod
    def read(cls, time: Any, n_folds: int, n_rows: int) -> Self:
        if np.shape(time) != (n_rows,):
            raise ValueError(
                f"time needs a date or a number for each of the {n_rows} rows, as table['date'] "
                f"has; got {time!r:.60}."
            )
        ranks = pd.factorize(read_times(time, partial(name_row, time), _ADVICE), sort=True)[0]
        if ranks.max() < 1:
            message = "The rows have fewer than two distinct times. Check {option}."
            raise InputError(message, option="time")
        if rows := np.flatnonzero(ranks < 0).tolist():
            message = (
                "{n} row(s) have no time (the first is {place}), so they are in no fold. The final "
                "model learns from them too."
            )
            warn(DataWarning(message, n=len(rows), rows=rows, place=f"row {rows[0]}"))
        return cls(n_folds, ranks)

    def split(self, X: Any, y: Any, groups: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Cut only between distinct times. Earlier rows of a tested group sit that fold out."""
        ranks, n_before = self.ranks, np.cumsum(np.bincount(self.ranks[self.ranks >= 0]))
        wanted = n_before[-1] * np.linspace(_LEAST_SHARE_TRAINED, 1, self.n_folds, endpoint=False)
        starts = np.unique([1 + abs(n_before[:-1] - size).argmin() for size in wanted])[::-1]
        for start, stop in zip(starts, [len(n_before), *starts], strict=False):
            train, test = (ranks >= 0) & (ranks < start), (ranks >= start) & (ranks < stop)
            if groups is not None:
                train &= ~pd.Index(groups).isin(pd.Index(groups)[test])
            if not train.any():
                message = (
                    "Every earlier row shares its group with a row that is tested, so none is left "
                    "to train on. Leave out the groups or {option}."
                )
                raise InputError(message, option="time")
            yield np.flatnonzero(train), np.flatnonzero(test)
