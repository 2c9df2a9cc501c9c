"""Overhear what a model's text steps give, as it predicts.

The off-topic detector needs the model's own vectors. They lie deep inside scikit-learn's Pipelines
and unions, and computing them a second time would double the latency.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Reading(NamedTuple):
    """The row that a text ``step`` gave for each text. N-grams measure ``distances`` too."""

    step: Any
    vectors: Any
    distances: Any = None

    @property
    def is_tuned(self) -> bool:
        return hasattr(self.step, "save_pretrained")


_heard: ContextVar[list[Reading] | None] = ContextVar("skbert_readings", default=None)


@contextmanager
def listening() -> Iterator[list[Reading]]:
    """Yield a list that gets the readings made in this block, in their order."""
    readings: list[Reading] = []
    token = _heard.set(readings)
    try:
        yield readings
    finally:
        _heard.reset(token)


def is_heard() -> bool:
    return _heard.get() is not None


def tell(reading: Reading) -> None:
    if (readings := _heard.get()) is not None:
        readings.append(reading)


def readings_of(model: Any, X: Any) -> list[Reading]:
    with listening() as readings:
        model.predict(X)
    return readings
