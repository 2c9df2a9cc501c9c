"""The checked options of an encoding, and the cache keys that follow from them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from skbert.backends import Checkpoint, needs_check, resolve_device
from skbert.exceptions import InputError
from skbert.text import Text, Tokenized, WindowRules, make_windows
from skbert.utils.choices import check_choice

POOLINGS = ("mean", "cls", "max", "last", None)
LONG_TEXTS = ("truncate", "chunk", "error")
PRECISIONS = ("float32", "bfloat16", "float16")

# Raise this when a change to skbert changes the numbers, so that old entries are not used.
_NUMBERS_VERSION = 1


@dataclass(frozen=True)
class Settings:
    """Everything but the text and the layer that decides a vector."""

    checkpoint: Checkpoint
    pooling: str | None
    special_tokens: bool
    prefix: str
    max_length: int
    long_texts: str
    precision: str
    device: str
    asks_for_segments: bool = False
    checks_device: bool = False
    is_length_chosen: bool = False  # by the user, who then expects texts to be cut

    def tokenize(self, texts: Sequence[Text]) -> list[Tokenized]:
        return make_windows(texts, self.window_rules())

    def window_rules(self) -> WindowRules:
        return WindowRules(
            self.checkpoint.tokenizer,
            self.prefix,
            self.max_length,
            self.long_texts,
            self.pooling is None,
            self.asks_for_segments,
        )

    def state_keys(self, texts: Sequence[Text]) -> list[bytes]:
        """Keys of the texts' token states, which pooling does not change."""
        return self._keys(texts, "states")

    def result_keys(self, texts: Sequence[Text]) -> list[bytes]:
        return self._keys(texts, (self.pooling, self.special_tokens))

    def token_keys(self, ids: Sequence[int], is_framed: bool) -> list[bytes]:
        """Keys of tokens that are encoded alone, or with only the special tokens around them."""
        return self._keys([(str(token),) for token in ids], ("token", bool(is_framed)))

    def _keys(self, texts: Sequence[Text], kind: object) -> list[bytes]:
        scope: tuple[Any, ...] = (
            _NUMBERS_VERSION,
            self.checkpoint.cache_name,
            self.prefix,
            self.max_length,
            self.long_texts,
            self.precision,
            self.device.partition(":")[0],
            kind,
        )
        if self.asks_for_segments:  # only then, so that all other entries keep their keys
            scope += ("segments",)
        secret = hashlib.blake2b(repr(scope).encode()).digest()
        # UTF-8 never holds the byte 0xFF, so no text can pass for a pair.
        return [
            hashlib.blake2b(
                b"\xff".join([part.encode() for part in text]), key=secret, digest_size=16
            ).digest()
            for text in texts
        ]


def resolve_settings(
    checkpoint: Checkpoint,
    *,
    pooling: str | None = "mean",
    special_tokens: bool = True,
    prefix: str = "",
    pairs: bool = False,
    max_length: int | None = None,
    long_texts: str = "truncate",
    precision: str = "float32",
    device: Any = "auto",
    asks_for_segments: bool = True,
) -> Settings:
    check_choice("pooling", pooling, POOLINGS)
    check_choice("long_texts", long_texts, LONG_TEXTS)
    check_choice("precision", precision, PRECISIONS)
    check_choice("special_tokens", special_tokens, (True, False))
    if not isinstance(prefix, str):
        raise ValueError(f"prefix must be a string; got {prefix!r}.")
    # Plain types: NumPy's print differently, and so would make other keys.
    return Settings(
        checkpoint,
        pooling=None if pooling is None else str(pooling),
        special_tokens=bool(special_tokens) or pooling in ("cls", "last"),
        prefix=str(prefix),
        max_length=_resolve_max_length(checkpoint, max_length, prefix, 2 if pairs else 1),
        long_texts=str(long_texts),
        precision=str(precision),
        device=resolve_device(device),
        asks_for_segments=bool(pairs) and asks_for_segments and checkpoint.hides_segments,
        checks_device=needs_check(device),
        is_length_chosen=max_length is not None,
    )


def _resolve_max_length(checkpoint: Checkpoint, max_length: Any, prefix: str, n_parts: int) -> int:
    tokenizer = checkpoint.tokenizer
    if max_length is None:
        max_length = checkpoint.default_max_length
    if not _is_whole(max_length):
        raise ValueError(f"max_length must be a whole number or None; got {max_length!r}.")
    limit = checkpoint.position_limit
    if limit is not None and max_length > limit:
        raise InputError(
            "{option:{length}}, but {model!r} takes at most {limit} tokens. Leave it out, and set "
            "{other_option:'chunk'} to cover longer texts.",
            option="max_length",
            other_option="long_texts",
            length=max_length,
            limit=limit,
            model=checkpoint.source,
        )
    n_prefix = len(tokenizer.plain_ids([prefix])[0]) if prefix else 0
    least = tokenizer.n_special[n_parts] + n_parts * (n_prefix + 1)
    if max_length < least:
        raise InputError(
            f"{{option:{max_length}}} leaves no room for text beside the special tokens and the "
            f"prefix. It must be at least {least}.",
            option="max_length",
        )
    return int(max_length)


def resolve_layers(layer: Any, n_blocks: int, *, name: str = "layer") -> list[int]:
    """Return the layers that an int, a list or "all" names, counted from 0."""
    if isinstance(layer, str) and layer == "all":
        return list(range(n_blocks + 1))
    is_list = isinstance(layer, list | tuple | range) or np.ndim(layer) == 1
    layers = list(layer) if is_list else [layer]
    if not layers or not all(_is_whole(item) for item in layers):
        raise ValueError(f"{name} must be an int, a list of ints or 'all'; got {layer!r}.")
    for item in layers:
        if not -n_blocks - 1 <= item <= n_blocks:
            raise ValueError(
                f"Layer {item} is out of range: there are layers 0 to {n_blocks}, "
                f"or {-n_blocks - 1} to -1 from the end."
            )
    return [int(item) % (n_blocks + 1) for item in layers]


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
