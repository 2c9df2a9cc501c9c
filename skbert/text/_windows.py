"""Cut texts into the windows of tokens that the model will see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from skbert.exceptions import InputError, TruncationWarning
from skbert.text._reading import Text
from skbert.utils.warnings import warn

_CHARACTERS_PER_CALL = 200_000
# Truncation reads no further than this, however few tokens it has found.
_MAX_CHARACTERS_READ = 1_000_000
# Cutting a word in two changes its own tokens only: WordPiece makes at most 100 of them.
_TRUNCATION_MARGIN = 128


class Tokenizer(Protocol):
    has_offsets: bool
    unknown_id: int | None
    vocabulary_size: int

    def __call__(self, *columns: list[str], **options: Any) -> Any: ...

    def plain_ids(self, texts: list[str]) -> list[list[int]]: ...


class Window(NamedTuple):
    """One sequence for the model. Every field has an entry for each token."""

    ids: np.ndarray
    segments: np.ndarray
    special: np.ndarray
    offsets: np.ndarray

    def take(self, keep: np.ndarray) -> "Window":
        return Window(*(field[keep] for field in self))


@dataclass(frozen=True, slots=True)
class Tokenized:
    windows: list[Window]
    too_long: bool

    @property
    def n_tokens(self) -> int:
        return sum(len(window.ids) for window in self.windows)


class WindowRules(NamedTuple):
    tokenizer: Tokenizer
    prefix: str
    max_length: int
    long_texts: str
    with_offsets: bool = False
    asks_for_segments: bool = False


def report_long_texts(
    texts: Sequence[Text],
    too_long: np.ndarray,
    max_length: int,
    long_texts: str,
    is_length_chosen: bool,
) -> None:
    """Truncation to a length that the user chose is no surprise, and needs no warning."""
    is_expected = long_texts == "chunk" or (long_texts == "truncate" and is_length_chosen)
    if is_expected or not too_long.any():
        return
    rows = np.flatnonzero(too_long).tolist()
    facts = f"{len(rows)} of {len(too_long)} texts are longer than {max_length} tokens"
    fields = {"rows": rows, "max_length": max_length, "option": "long_texts"}
    if long_texts == "error":
        raise InputError(
            facts + "; the first is in row {rows[0]} and begins {text!r}. Shorten them, or set "
            "long_texts to 'chunk' or 'truncate'.",
            text=texts[rows[0]][0][:40],
            **fields,
        )
    advice = "To use all of each text, split them, or set {option:'chunk'} on the estimator."
    warn(TruncationWarning(f"{facts} and were truncated. {advice}", **fields), stacklevel=4)


def make_windows(texts: Sequence[Text], rules: WindowRules) -> list[Tokenized]:
    tokenized = []
    for group in _groups(texts):
        heads = [tuple(_head(part, rules) for part in text) for text in group]
        for text, head, whole in zip(group, heads, _whole_windows(heads, rules), strict=True):
            if len(whole.ids) <= rules.max_length:
                tokenized.append(Tokenized([whole], too_long=head != text))
            else:
                tokenized.append(Tokenized(_split(whole, head, rules), too_long=True))
    return tokenized


def uncut_windows(texts: Sequence[Text], rules: WindowRules) -> Iterator[Window]:
    """Yield all the tokens of each text, however many."""
    for group in _groups(texts):
        yield from _whole_windows(group, rules)


def _groups(texts: Sequence[Text]) -> Iterator[Sequence[Text]]:
    """Bound what the tokenizer holds at once: its output takes hundreds of bytes a token."""
    start = size = 0
    for end, text in enumerate(texts, start=1):
        size += 1 + sum(map(len, text))
        if size >= _CHARACTERS_PER_CALL or end == len(texts):
            yield texts[start:end]
            start, size = end, 0


def _head(text: str, rules: WindowRules) -> str:
    """Return enough of the start of a text to truncate it as if all of it had been read."""
    if rules.long_texts == "chunk":
        return text
    enough = rules.max_length + _TRUNCATION_MARGIN
    size = 16 * enough
    while size < min(len(text), _MAX_CHARACTERS_READ):
        if len(rules.tokenizer.plain_ids([text[:size]])[0]) >= enough:
            return text[:size]
        size *= 4
    return text[:_MAX_CHARACTERS_READ]


def _whole_windows(texts: Sequence[Text], rules: WindowRules) -> Iterator[Window]:
    columns = [[rules.prefix + part for part in column] for column in zip(*texts, strict=True)]
    with_offsets = rules.with_offsets and rules.tokenizer.has_offsets
    encoded = rules.tokenizer(
        *columns,
        return_special_tokens_mask=True,
        return_offsets_mapping=with_offsets,
        return_token_type_ids=rules.asks_for_segments or None,
    )
    for row, ids in enumerate(encoded["input_ids"]):
        segments = encoded["token_type_ids"][row] if "token_type_ids" in encoded else [0] * len(ids)
        if with_offsets:
            spans = np.array(encoded["offset_mapping"][row], dtype=np.int32).reshape(-1, 2)
            offsets = np.maximum(spans - len(rules.prefix), 0)
        else:
            offsets = np.zeros((len(ids), 2), dtype=np.int32)
        yield Window(
            np.array(ids, dtype=np.int32),
            np.array(segments, dtype=np.int8),
            np.array(encoded["special_tokens_mask"][row], dtype=bool),
            offsets,
        )


def _split(whole: Window, text: Text, rules: WindowRules) -> list[Window]:
    """Cut a sequence that is too long; each window keeps the special tokens and the prefix."""
    content = np.flatnonzero(~whole.special)
    parts = [content]
    if len(text) == 2:
        parts = np.split(content, [len(rules.tokenizer.plain_ids([rules.prefix + text[0]])[0])])
    # A space that ends the prefix belongs to the next word's token.
    n_prefix = len(rules.tokenizer.plain_ids([rules.prefix.rstrip(" ")])[0]) if rules.prefix else 0
    frame = np.concatenate([np.flatnonzero(whole.special), *(part[:n_prefix] for part in parts)])
    parts = [part[n_prefix:] for part in parts]
    room = rules.max_length - len(frame)
    pieces = _chunks(parts, room) if rules.long_texts == "chunk" else [_starts(parts, room)]
    return [whole.take(np.sort(np.concatenate([frame, *piece]))) for piece in pieces]


def _starts(parts: list[np.ndarray], room: int) -> list[np.ndarray]:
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
