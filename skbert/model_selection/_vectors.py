"""The frozen vectors of a model search's rows: what they cost, and which ones are in memory."""

import copy
import time
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skbert.backends import resolve_device
from skbert.model_selection._context import SearchContext
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._latency import measure_latencies

_MAX_BYTES = 2**30
_CHARACTERS_TIMED = 4000
_ROWS_PER_CHUNK = 1024
# An encoder is timed with only as many blocks as take about this long for one call.
_SECONDS_FOR_LATENCY, _SECONDS_FOR_PASS = 0.15, 0.8


class Vectors:
    """A layer's array has a row for each text, and then one for each of the labels' texts."""

    def __init__(self, context: SearchContext) -> None:
        self._context = context
        self._held: dict[tuple[Encoder, int], np.ndarray] = {}

    def holds(self, encoder: Encoder, layer: int) -> bool:
        return (encoder, layer) in self._held

    def get(self, encoder: Encoder, layer: int, others: list[int] | None = None) -> np.ndarray:
        """If it takes a pass, also keep those of the ``others`` that fit, the deepest first."""
        if not self.holds(encoder, layer):
            room = _MAX_BYTES // (4 * len(self._context.inputs) * encoder.checkpoint.width)
            others = sorted(set(others or ()) - {layer}, reverse=True)
            # Every second layer first, so that a few of them cover the range.
            layers = [layer, *others[1::2], *others[::2]][: max(1, room)]
            while self._held and len(self._held) + len(layers) > room:
                del self._held[next(iter(self._held))]
            self._held |= {(encoder, k): X for k, X in self._encode(encoder, layers).items()}
        self._held[encoder, layer] = self._held.pop((encoder, layer))  # the last to be evicted
        return self._held[encoder, layer]

    def _encode(self, encoder: Encoder, layers: list[int]) -> dict[int, np.ndarray]:
        """Work in chunks, to stop in time."""
        context, n_rows, names = self._context, len(self._context.inputs), self._context.label_texts
        featurizer = clone(encoder.featurizer).set_params(layer=layers).fit(context.inputs.X)
        width = len(featurizer.get_feature_names_out()) // len(layers)
        vectors = {layer: np.empty((n_rows + len(names), width), np.float32) for layer in layers}
        per_second = n_rows / max(encoder.pass_seconds(max(layers)), 1e-9)
        size = int(np.clip(per_second * context.budget.limit / 50, 1, _ROWS_PER_CHUNK))
        chunks = np.split(context.shuffled, range(size, n_rows, size))
        start, seconds = context.budget.elapsed, context.spare_seconds()
        for rows in chunks + [slice(n_rows, None)] * bool(names):
            if context.budget.elapsed - start > seconds:
                raise TimeoutError
            X = names if isinstance(rows, slice) else context.inputs.take(rows)
            stack = np.asarray(featurizer.transform(X))
            for position, layer in enumerate(layers):
                vectors[layer][rows] = stack[:, position]
        return vectors


def measure_encoder(context: SearchContext, encoder: Encoder, make_probe: Any) -> np.ndarray:
    """Time a pass over a few texts, and return each layer's latency. All blocks cost the same.

    The pass runs on the encoder's device, but the latency is always that of one CPU thread.
    ``make_probe`` returns a fitted linear model for vectors of a given width.
    """
    X, n_times_longer = context.text_to_time(encoder)
    sample, share = context.texts_to_time(encoder, _CHARACTERS_TIMED)
    featurizer = clone(encoder.featurizer).set_params(cache=None).fit(X)

    def at(layer: int, device: str = featurizer.device) -> Any:
        return copy.copy(featurizer).set_params(layer=layer, device=device)

    def depth_for(rows: Any, seconds: float, device: str = featurizer.device) -> int:
        least = min(encoder.top, 1)
        return int(np.clip(seconds / _seconds(at(least, device), rows), least, encoder.top))

    def stand_in(layer: int) -> Pipeline:
        probe = make_probe(len(at(layer).get_feature_names_out()))
        return Pipeline([("features", at(layer, "cpu")), ("probe", probe)])

    for device in {"cpu", resolve_device(featurizer.device)}:
        at(encoder.top, device).transform(context.shortest_row)  # loads the weights
    depth = depth_for(X, _SECONDS_FOR_LATENCY, "cpu")
    least, most = measure_latencies([stand_in(0), stand_in(depth)], X, context.runtime)
    latencies = least + max(most - least, 0) / max(depth, 1) * np.arange(encoder.top + 1)
    depth = depth_for(sample, _SECONDS_FOR_PASS)
    least, most = (_seconds(at(layer), sample) / share for layer in (0, depth))
    encoder.seconds_without_blocks = least
    encoder.seconds_per_block = max(most - least, 1e-9) / max(depth, 1)
    return n_times_longer * latencies


def _seconds(featurizer: Any, X: Any) -> float:
    start = time.perf_counter()
    featurizer.transform(X)
    return time.perf_counter() - start
