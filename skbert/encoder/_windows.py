"""Cut texts into the windows of tokens that the model will see."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from skbert.backends import Window
from skbert.text import Text

if TYPE_CHECKING:
    from skbert.encoder._spec import ResolvedSpec

_CHARACTERS_PER_CALL = 200_000
# Truncation reads no further than this, however few tokens it has found.
_MAX_CHARACTERS_READ = 1_000_000
# Cutting a word in two changes its own tokens only: WordPiece makes at most 100 of them.
_TRUNCATION_MARGIN = 128


@dataclass(frozen=True, slots=True)
class Tokenized:
    windows: list[Window]
    too_long: bool

    @property
    def n_tokens(self) -> int:
        return sum(len(window.ids) for window in self.windows)


def make_windows(texts: Sequence[Text], spec: ResolvedSpec) -> list[Tokenized]:
    tokenized = []
    for group in _groups(texts):
        starts = [tuple(_text_to_read(part, spec) for part in text) for text in group]
        for text, start, whole in zip(group, starts, _whole_windows(starts, spec), strict=True):
            if len(whole.ids) <= spec.max_length:
                tokenized.append(Tokenized([whole], too_long=start != text))
            else:
                tokenized.append(Tokenized(_split(whole, start, spec), too_long=True))
    return tokenized


def uncut_windows(texts: Sequence[Text], spec: ResolvedSpec) -> Iterator[Window]:
    """Yield all the tokens of each text, however many."""
    for group in _groups(texts):
        yield from _whole_windows(group, spec)


def _groups(texts: Sequence[Text]) -> Iterator[Sequence[Text]]:
    """Limit the texts in each call, because the tokenizer needs hundreds of bytes a token."""
    start = size = 0
    for end, text in enumerate(texts, start=1):
        size += 1 + sum(map(len, text))
        if size >= _CHARACTERS_PER_CALL or end == len(texts):
            yield texts[start:end]
            start, size = end, 0


def _text_to_read(text: str, spec: ResolvedSpec) -> str:
    """Return enough of the start of a text to truncate it as if all of it had been read."""
    if spec.is_chunked:
        return text
    enough = spec.max_length + _TRUNCATION_MARGIN
    size = 16 * enough
    while size < min(len(text), _MAX_CHARACTERS_READ):
        if len(spec.tokenizer.plain_ids([text[:size]])[0]) >= enough:
            return text[:size]
        size *= 4
    return text[:_MAX_CHARACTERS_READ]


def _whole_windows(texts: Sequence[Text], spec: ResolvedSpec) -> list[Window]:
    columns = [[spec.prefix + part for part in column] for column in zip(*texts, strict=True)]
    if spec.lowercase:
        columns = [[part.lower() for part in column] for column in columns]
    has_offsets = spec.pooling is None
    windows = spec.tokenizer.windows(columns, offsets=has_offsets, segments=spec.asks_for_segments)
    if has_offsets and spec.prefix:
        return [w._replace(offsets=np.maximum(w.offsets - len(spec.prefix), 0)) for w in windows]
    return windows


def _split(whole: Window, text: Text, spec: ResolvedSpec) -> list[Window]:
    """Cut a sequence that is too long; each window keeps the special tokens and the prefix."""
    content = np.flatnonzero(~whole.special)
    parts = [content]
    if len(text) == 2:
        parts = np.split(content, [len(spec.tokenizer.plain_ids([spec.prefix + text[0]])[0])])
    n_prefix = spec.n_prefix_tokens
    frame = np.concatenate([np.flatnonzero(whole.special), *(part[:n_prefix] for part in parts)])
    parts = [part[n_prefix:] for part in parts]
    room = spec.max_length - len(frame)
    pieces = _chunks(parts, room) if spec.is_chunked else [_truncate(parts, room)]
    return [whole.take(np.sort(np.concatenate([frame, *piece]))) for piece in pieces]


def _truncate(parts: list[np.ndarray], room: int) -> list[np.ndarray]:
    """Truncate; of a pair, the longer text loses tokens first, as in transformers."""
    if len(parts) == 1:
        return [parts[0][:room]]
    shorter, longer = sorted(parts, key=len)
    shorter = shorter[: room // 2]
    return [shorter, longer[: room - len(shorter)]]


def _chunks(parts: list[np.ndarray], room: int) -> list[list[np.ndarray]]:
    if len(parts) == 1:
        return [[piece] for piece in _pieces(parts[0], room)]
    shorter, longer = sorted(parts, key=len)
    if len(shorter) <= room // 2:
        return [[shorter, piece] for piece in _pieces(longer, room - len(shorter))]
    # Both are long: walk through them side by side.
    n_windows = -(-(len(shorter) + len(longer)) // room)
    while -(-len(shorter) // n_windows) + -(-len(longer) // n_windows) > room:
        n_windows += 1
    sides = (np.array_split(part, n_windows) for part in parts)
    return [list(pieces) for pieces in zip(*sides, strict=True)]


def _pieces(part: np.ndarray, room: int) -> list[np.ndarray]:
    return [part[start : start + room] for start in range(0, len(part), room)]
