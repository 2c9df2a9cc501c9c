"""The interface of a runner, which takes token ids through the blocks of a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

# Receives a layer's number and its states, of shape (tokens, d). The next block overwrites them.
Emit = Callable[[int, "Tensor"], None]


class Window(NamedTuple):
    """One sequence for the model. Every field has an entry for each token."""

    ids: np.ndarray
    segments: np.ndarray
    special: np.ndarray
    offsets: np.ndarray

    def take(self, keep: np.ndarray) -> Window:
        return Window(*(field[keep] for field in self))


class Runner(Protocol):
    depth: int
    can_resume: bool
    pads: bool

    def run(
        self, windows: Sequence[Window], start: int, stop: int, resumed: Tensor | None, emit: Emit
    ) -> None:
        """Emit layers ``start`` to ``stop``. ``resumed`` is layer ``start``, unless that is 0."""
