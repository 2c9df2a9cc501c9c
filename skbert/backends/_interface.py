"""The interface of a runner, which takes token ids through the blocks of a model."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from skbert.backends._windows import Windows

if TYPE_CHECKING:
    from torch import Tensor

# Receives a layer's number and its states, of shape (tokens, d). The next block overwrites them.
Emit = Callable[[int, "Tensor"], None]


class Runner(Protocol):
    depth: int
    can_resume: bool
    pads: bool

    def run(
        self, windows: Windows, start: int, stop: int, resumed: Tensor | None, emit: Emit
    ) -> None:
        """Emit layers ``start`` to ``stop``. ``resumed`` is layer ``start``, unless that is 0."""
