"""The states of spans, pooled from those of their windows' tokens.

The cache holds tokens and not spans, so a text that it has serves any span and any pooling.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skbert.encoder._encoder import Encoder
from skbert.encoder._forward import on_checked_device
from skbert.encoder._span_windows import Part, place_spans
from skbert.text import Spans

SPAN_POOLINGS = ("mean", "first", "last", "max")


class SpanBatch(NamedTuple):
    """The positions of some rows, and their states as (rows, n_layers, d)."""

    rows: np.ndarray
    states: np.ndarray


def encode_spans(
    encoder: Encoder, spans: Spans, layers: Sequence[int], pooling: str
) -> Iterator[SpanBatch]:
    """Yield each row once, in no particular order. Only one batch is in memory at a time."""
    placed = place_spans(spans, encoder.spec, pooling)
    placed.sort(key=lambda each: -len(each.window.ids))  # similar lengths make efficient batches
    spec = on_checked_device(encoder.spec, [(text,) for text in spans.texts], max(layers))
    encoder = replace(encoder, spec=spec)
    parts_by_window = (each.parts for each in placed)
    unfinished: dict[int, tuple[np.ndarray, int]] = {}
    for batch in encoder.encode_windows([each.window for each in placed], layers):
        rows, states = [], []
        for tokens in batch:
            for part in next(parts_by_window):
                state = _pool(tokens[part.first : part.stop], part, pooling, unfinished)
                if state is not None:
                    rows.append(part.row)
                    states.append(state)
        if rows:
            yield SpanBatch(np.array(rows), np.stack(states))


def _pool(
    tokens: np.ndarray, part: Part, pooling: str, unfinished: dict[int, tuple[np.ndarray, int]]
) -> np.ndarray | None:
    """Return the span's state, or None while some of its tokens are in windows yet to come."""
    if part.n_in_span == 1:
        return tokens[0]
    join = np.maximum if pooling == "max" else np.add
    state, count = join.reduce(tokens), len(tokens)
    if part.row in unfinished:
        earlier, n_earlier = unfinished.pop(part.row)
        state, count = join(state, earlier), count + n_earlier
    if count < part.n_in_span:
        unfinished[part.row] = state, count
        return None
    return state if pooling == "max" else state / count
