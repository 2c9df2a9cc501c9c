"""What every way of running a model takes, and gives."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from torch import Tensor

# Receives a layer's number and its states, of shape (tokens, d). The next block overwrites them.
Emit = Callable[[int, Tensor], None]


class Tokens(Protocol):
    """One sequence: each token's id, and its segment."""

    @property
    def ids(self) -> np.ndarray: ...

    @property
    def segments(self) -> np.ndarray: ...


class Runner(Protocol):
    depth: int
    can_resume: bool
    pads: bool

    def run(
        self, windows: Sequence[Tokens], start: int, stop: int, resumed: Tensor | None, emit: Emit
    ) -> None:
        """Emit layers ``start`` to ``stop``. ``resumed`` is layer ``start``, unless that is 0."""
