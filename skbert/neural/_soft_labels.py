"""A teacher's probabilities or values for unlabelled texts, kept in a temporary file."""

import hashlib
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skbert.ensemble import proba_of
from skbert.text import Text
from skbert.utils.target import Target

_TEXTS_AT_ONCE = 512
_CHARACTERS_AT_ONCE = 100_000


class RowsOnDisk:
    """A float32 matrix that grows by rows. Its file has no name, so no crash leaves it behind."""

    def __init__(self, width: int) -> None:
        self._file, self.shape = tempfile.TemporaryFile(), (0, width)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self.shape[0]

    def append(self, rows: np.ndarray) -> None:
        self._file.write(rows.astype(np.float32).tobytes())
        self._file.flush()
        self.shape = len(self) + len(rows), self.shape[1]

    def __getitem__(self, rows: Any) -> np.ndarray:
        # A map that stayed open would count every page that was read as this process's memory.
        return np.array(np.memmap(self._file, np.float32, "r", shape=self.shape)[rows])

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker may be on another machine, so it gets an array."""
        return np.asarray, (self[:],)


@dataclass(frozen=True)
class SoftLabels:
    """``values`` has a row for each of ``texts``. ``convert`` is applied to those that are read."""

    texts: list[Text]
    values: Any
    is_made_up: bool = False
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray

    def __len__(self) -> int:
        return len(self.texts)

    def first(self, n_texts: int) -> Self:
        return self if n_texts >= len(self) else replace(self, texts=self.texts[:n_texts])

    def digest(self) -> str:
        found = hashlib.blake2b()
        for rows in chunks_of(self.texts):
            found.update(ascii(self.texts[rows]).encode() + self.values[rows].tobytes())
        return found.hexdigest()


def chunks_of(texts: list[Text]) -> Iterator[slice]:
    """Yield runs of texts that a teacher reads in a short time and in little memory."""
    start = 0
    while start < len(texts):
        sizes = np.cumsum([sum(map(len, text)) for text in texts[start : start + _TEXTS_AT_ONCE]])
        size = max(int(np.searchsorted(sizes, _CHARACTERS_AT_ONCE, side="right")), 1)
        yield slice(start, start := start + size)


def answers_of(teacher: Any, X: Any, target: Target) -> np.ndarray:
    """Return a column for each of the teacher's classes in sorted order, or each label or value."""
    found = teacher.predict(X) if target.is_regression else proba_of(teacher, X)
    found, width = np.asarray(found, np.float64).reshape(len(found), -1), target.n_outputs
    if target.is_single_label:
        known, needed = np.asarray(teacher.classes_).tolist(), target.classes.tolist()
        if set(known) != set(needed):
            raise ValueError(
                f"The teacher knows the classes {known!s:.100}, but y has {needed!s:.100}. Fit "
                "the teacher on the same classes."
            )
        found = found[:, np.argsort(known)]
    if found.shape[1] != width or not np.isfinite(found).all():
        raise ValueError(
            f"The teacher must give {width} finite number(s) for each text, one for each column "
            "of y. Fit it on the same target."
        )
    return found
