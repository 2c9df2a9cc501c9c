"""Callbacks that time a fit's steps, and end one that cannot finish in time."""

import time
from typing import Any

from skorch.callbacks import Callback

# A fit's duration is estimated only after this share of its steps.
_MIN_SHARE_DONE = 0.15


class Stopwatch(Callback):
    """Records the seconds and the tokens of each training batch."""

    def on_train_begin(self, net: Any, **data: Any) -> None:
        self.laps_: list[tuple[float, int]] = []
        self._start = time.perf_counter()

    def on_batch_end(self, net: Any, batch: Any, **step: Any) -> None:
        now = time.perf_counter()
        self.laps_.append((now - self._start, sum(text.n_tokens for text in batch[0].inputs)))
        self._start = now


class Deadline(Callback):
    """Raises TimeoutError once the fit would end after ``end``, a value of ``time.time()``."""

    reads_losses = False

    def __init__(self, end: float) -> None:
        self.end = end

    def on_train_begin(self, net: Any, **data: Any) -> None:
        self._start = time.time()

    def on_batch_end(self, net: Any, **step: Any) -> None:
        now, done = time.time(), net.updater_.n_done / net.recipe.n_steps
        expected = now if done < _MIN_SHARE_DONE else self._start + (now - self._start) / done
        if expected > self.end:
            raise TimeoutError("The fit cannot end in time.")
