"""Time the answer to one text, on one thread."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from skbert.export import trial_export
from skbert.utils.target import Target

RUNTIMES = PYTHON, ONNX = "python", "onnx"
_MIN_ROUNDS, _MAX_ROUNDS = 3, 15
_SECONDS_PER_MODEL = 0.05


def measure_latencies(models: list[Any], X: Any, runtime: str) -> list[float]:
    """Return median milliseconds. The models take turns, so that a busy moment hits them all."""
    models = models if runtime == PYTHON else [trial_export(model) for model in models]
    seconds: list[list[float]] = []
    with _one_thread():
        for model in reversed(models):  # the deepest first, so that the encoder loads once
            model.predict(X)
        while len(seconds) < _MIN_ROUNDS or (
            len(seconds) < _MAX_ROUNDS and np.sum(seconds) < _SECONDS_PER_MODEL * len(models)
        ):
            seconds.append([_timed(model, X) for model in models])
    return (1000 * np.median(seconds, axis=0)).tolist()


def least_labels(target: Target) -> np.ndarray:
    """Return the shortest ``y`` that gives a model the outputs that the real one has."""
    if target.is_single_label:
        return target.classes
    return np.stack([np.zeros_like(target.y[0]), np.ones_like(target.y[0])])


def _timed(model: Any, X: Any) -> float:
    start = time.perf_counter()
    model.predict(X)
    return time.perf_counter() - start


@contextmanager
def _one_thread() -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    try:
        with threadpool_limits(1):
            torch.set_num_threads(1)
            yield
    finally:
        torch.set_num_threads(before)
