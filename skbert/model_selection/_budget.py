"""The time that a search has, and has used."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """Counts the seconds of a search, less those of its downloads."""

    def __init__(self, limit: float | None) -> None:
        self.limit = math.inf if limit is None else float(limit)
        self.limit_needed = math.inf  # the least limit that would admit one more candidate
        self._start = time.monotonic()

    @property
    def is_limited(self) -> bool:
        return math.isfinite(self.limit)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    @property
    def left(self) -> float:
        return self.limit - self.elapsed

    def note_need(self, limit: float) -> None:
        self.limit_needed = min(self.limit_needed, limit)

    @contextmanager
    def paused(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._start += time.monotonic() - start
