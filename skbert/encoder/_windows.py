"""Cut texts into the windows of tokens that the model will see."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from skbert.backends import Window, Windows
from skbert.text import Text
from skbert.utils.ragged import bounds_of, ranges, runs_within

if TYPE_CHECKING:
    from skbert.encoder._spec import ResolvedSpec

# The tokenizer needs hundreds of bytes for each token of one call.
CHARACTERS_PER_CALL = 200_000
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


@dataclass(frozen=True)
class TokenizedTexts:
    """Many texts in flat arrays. Iterating gives a ``Tokenized`` for each."""

    windows: Windows
    n_windows: np.ndarray
    too_long: np.ndarray

    @classmethod
    def of_windows(cls, windows: Windows) -> TokenizedTexts:
        """Make each window a text of its own."""
        return cls(windows, np.ones(len(windows), dtype=int), np.zeros(len(windows), dtype=bool))

    @cached_property
    def bounds(self) -> np.ndarray:
        """Each text's first window, and then the number of all windows."""
        return bounds_of(self.n_windows)

    @cached_property
    def n_tokens(self) -> np.ndarray:
        return np.diff(self.windows.bounds[self.bounds])

    def take(self, rows: np.ndarray) -> TokenizedTexts:
        windows = self.windows.take(ranges(self.bounds[rows], self.n_windows[rows]))
        return TokenizedTexts(windows, self.n_windows[rows], self.too_long[rows])

    def __iter__(self) -> Iterator[Tokenized]:
        windows = iter(self.windows)
        for count, too_long in zip(self.n_windows.tolist(), self.too_long.tolist(), strict=True):
            yield Tokenized(list(islice(windows, count)), too_long)


def make_windows(texts: Sequence[Text], spec: ResolvedSpec) -> TokenizedTexts:
    sizes = count_characters(texts)
    parts = [
        _tokenize(texts[run], sizes[run], spec) for run in runs_within(sizes, CHARACTERS_PER_CALL)
    ]
    if len(parts) == 1:
        return parts[0]
    return TokenizedTexts(
        Windows.join([part.windows for part in parts]),
        np.concatenate([part.n_windows for part in parts]),
        np.concatenate([part.too_long for part in parts]),
    )


def uncut_windows(texts: Sequence[Text], spec: ResolvedSpec) -> Iterator[Window]:
    """Yield all the tokens of each text, however many."""
    for run in runs_within(count_characters(texts), CHARACTERS_PER_CALL):
        yield from _whole_windows(texts[run], spec)


def count_characters(texts: Sequence[Text]) -> np.ndarray:
    """Count one more for each text, so that empty ones fill a batch too."""
    return 1 + np.fromiter(map(len, map("".join, texts)), np.int64, len(texts))


def _tokenize(texts: Sequence[Text], sizes: np.ndarray, spec: ResolvedSpec) -> TokenizedTexts:
    starts, is_cut = list(texts), np.zeros(len(texts), dtype=bool)
    for row in np.flatnonzero(sizes > _TRUNCATION_MARGIN).tolist():
        starts[row] = tuple(_text_to_read(part, spec) for part in texts[row])
        is_cut[row] = starts[row] != texts[row]
    wholes = _whole_windows(starts, spec)
    is_split = wholes.lengths > spec.max_length
    if not is_split.any():
        return TokenizedTexts(wholes, np.ones(len(texts), dtype=int), is_cut)
    by_text = [
        _split(whole, start, spec) if split else [whole]
        for whole, start, split in zip(wholes, starts, is_split, strict=True)
    ]
    windows = Windows.of(list(chain.from_iterable(by_text)))
    return TokenizedTexts(windows, np.array(list(map(len, by_text))), is_cut | is_split)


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


def _whole_windows(texts: Sequence[Text], spec: ResolvedSpec) -> Windows:
    columns = [[spec.prefix + part for part in column] for column in zip(*texts, strict=True)]
    if spec.lowercase:
        columns = [[part.lower() for part in column] for column in columns]
    has_offsets = spec.pooling is None
    windows = spec.tokenizer.windows(columns, offsets=has_offsets, segments=spec.reads_segments)
    if has_offsets and spec.prefix:
        windows.tokens.offsets[:] = np.maximum(windows.tokens.offsets - len(spec.prefix), 0)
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
