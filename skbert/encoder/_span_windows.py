"""Find the tokens of each span, and a window of its text that holds them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skbert.encoder._spec import ResolvedSpec
from skbert.encoder._windows import Window, uncut_windows
from skbert.text import Spans


class Part(NamedTuple):
    """The tokens of one row in one window, counted among those that are not special."""

    row: int
    first: int
    stop: int
    n_in_span: int  # more than these only if no window can hold the span


class SpanWindow(NamedTuple):
    window: Window
    parts: list[Part]


def place_spans(spans: Spans, spec: ResolvedSpec, pooling: str) -> list[SpanWindow]:
    """Return only the windows that are needed. A row's window depends on no other row."""
    order = np.argsort(spans.text_ids, kind="stable")
    rows_by_text = np.split(order, np.cumsum(np.bincount(spans.text_ids))[:-1])
    # Many tokenizers give a word the space before it, so a span's last space would reach the next.
    ends = spans.starts + np.array([len(word.rstrip()) for word in spans.words()])
    wholes = uncut_windows([(text,) for text in spans.texts], spec)
    placed: list[SpanWindow] = []
    without_token: list[int] = []
    for whole, rows in zip(wholes, rows_by_text, strict=True):
        content = np.flatnonzero(~whole.special)
        n_prefix = int(np.searchsorted(whole.offsets[content, 1], 0, side="right"))
        body = content[n_prefix:]
        firsts = np.searchsorted(whole.offsets[body, 1], spans.starts[rows], side="right")
        stops = np.searchsorted(whole.offsets[body, 0], ends[rows], side="left")
        without_token += rows[(firsts >= stops) | (spans.starts[rows] == ends[rows])].tolist()
        if without_token:
            continue
        firsts = stops - 1 if pooling == "last" else firsts
        stops = firsts + 1 if pooling == "first" else stops
        frame = np.delete(np.arange(len(whole.ids)), body)
        room = min(spec.max_length - len(frame), len(body))
        parts = defaultdict(list)
        for row, first, stop in zip(rows.tolist(), firsts.tolist(), stops.tolist(), strict=True):
            for low, high in _pieces(first, stop, room):
                start = _window_start(low, high, room, len(body))
                shift = n_prefix - start
                parts[start].append(Part(row, low + shift, high + shift, stop - first))
        for start, some in parts.items():
            kept = np.sort(np.concatenate([frame, body[start : start + room]]))
            placed.append(SpanWindow(whole.take(kept), some))
    spans.refuse(
        sorted(without_token),
        "holds no token, only {word!r:.40}, which is white space or dropped by the tokenizer. "
        "Correct its offsets, or leave it out.",
    )
    return placed


def _pieces(first: int, stop: int, room: int) -> Iterator[tuple[int, int]]:
    return ((low, min(low + room, stop)) for low in range(first, stop, room))


def _window_start(first: int, stop: int, room: int, n_tokens: int) -> int:
    """Windows start half a window apart, so that spans share them. Take the most central."""
    step, centred = max(room // 2, 1), (first + stop - room) // 2
    if centred >= n_tokens - room:
        return n_tokens - room
    start = min(max((centred + step // 2) // step * step, 0), n_tokens - room)
    return start if start <= first and stop <= start + room else max(centred, 0)
