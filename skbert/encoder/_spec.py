"""The settings that say how a row is read and encoded, as one value.

To add a setting, give ``EncoderSpec`` a field, check it in ``resolve``, and add it to ``_keys`` if
it changes the numbers. An estimator offers it by having a parameter of the same name.
"""

import hashlib
import inspect
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from skbert.backends import (
    Checkpoint,
    Declared,
    SharedTokenizer,
    StoredCheckpoint,
    needs_check,
    read_declared,
    resolve_device,
)
from skbert.encoder._layers import is_whole
from skbert.encoder._windows import TokenizedTexts, make_windows
from skbert.exceptions import InputError, TruncationWarning
from skbert.text import Text
from skbert.utils.choices import check_choice
from skbert.utils.warnings import warn

POOLINGS = ("mean", "cls", "max", "last")
# Raise this when a change to skbert changes the numbers, so that old cache entries are not used.
_NUMBERS_VERSION = 1
# About 200 pages. An export needs memory for each token of a text, so there has to be a limit.
_MAX_TOKENS_COUNTED = 100_000
# These depend on the machine, so an estimator does not store them.
_NOT_STORED = ("model", "checkpoint", "device", "checks_device", "ignores_segments")


@dataclass(frozen=True)
class EncoderSpec:
    """The only list of these settings. Each is documented in ``BertLayerFeaturizer``."""

    model: str | os.PathLike[str]
    revision: str | None = None
    pooling: str | None = "mean"
    special_tokens: bool = True
    prefix: str | None = None
    pairs: bool = False
    max_length: int | None = None
    long_texts: str = "truncate"
    precision: str = "float32"
    device: str = "auto"

    @classmethod
    def of(cls, owner: Any) -> Self:
        """Read the settings from an estimator. Those that it does not have keep their defaults."""
        names = (field.name for field in fields(cls))
        return cls(**{name: getattr(owner, name) for name in names if hasattr(owner, name)})

    def params_for(self, estimator_class: type) -> dict[str, Any]:
        """Return the settings that a class takes, as keyword arguments for it."""
        taken = inspect.signature(estimator_class).parameters
        return {f.name: getattr(self, f.name) for f in fields(EncoderSpec) if f.name in taken}

    def resolve(
        self,
        checkpoint: Checkpoint,
        declared: Declared | None = None,
        *,
        runs_model: bool = True,
        **overrides: Any,
    ) -> "ResolvedSpec":
        """Check the settings, and fill in those that depend on the model or on the machine.

        Only ``pooling="auto"`` follows what is ``declared``, by default in the checkpoint's files.
        Unless it ``runs_model``, a row may be longer than the model's positions.
        """
        spec = replace(self, **overrides)
        check_choice("pooling", spec.pooling, ("auto", *POOLINGS, None))
        check_choice("long_texts", spec.long_texts, ("truncate", "chunk", "error"))
        check_choice("precision", spec.precision, ("float32", "bfloat16", "float16"))
        check_choice("special_tokens", spec.special_tokens, (True, False))
        if not isinstance(spec.prefix, str | None):
            raise ValueError(f"prefix must be a string or None; got {spec.prefix!r}.")
        if spec.pooling == "auto":
            declared = declared or read_declared(checkpoint)
            spec = replace(spec, pooling=declared.pooling)
        else:
            declared = Declared()
        spec = replace(spec, prefix=declared.prefix if spec.prefix is None else spec.prefix)
        # Cache keys are made with repr, so NumPy's strings and booleans must become Python's.
        values: dict[str, Any] = {
            name: str(value) if isinstance(value, str) else value
            for name, value in vars(spec).items()
        }
        values.update(
            revision=checkpoint.revision,
            special_tokens=bool(spec.special_tokens) or spec.pooling in ("cls", "last"),
            pairs=bool(spec.pairs),
            max_length=_resolve_max_length(spec, checkpoint, declared, runs_model),
            device=resolve_device(spec.device),
        )
        return ResolvedSpec(
            **values,
            checkpoint=checkpoint,
            asks_for_segments=bool(spec.pairs) and checkpoint.hides_segments,
            checks_device=needs_check(spec.device),
            is_length_chosen=spec.max_length is not None,
            lowercase=declared.lowercase,
            n_unpooled=0 if declared.pools_prefix else _prompt_length(spec.prefix, checkpoint),
        )


@dataclass(frozen=True, kw_only=True)
class ResolvedSpec(EncoderSpec):
    """An ``EncoderSpec`` that has been checked and bound to one version of its model."""

    checkpoint: Checkpoint
    prefix: str
    max_length: int
    asks_for_segments: bool = False  # the tokenizer returns token type ids only on request
    ignores_segments: bool = False  # its reader has no use for them, whatever the tokenizer gives
    checks_device: bool = False  # "auto" chose a device that must first be compared with the CPU
    is_length_chosen: bool = False  # the user set max_length, and so expects truncation
    lowercase: bool = False  # texts are lower-cased before the tokenizer reads them
    n_unpooled: int = 0  # the pooling leaves out this many tokens at the start

    def to_stored(self) -> dict[str, Any]:
        """Return plain values, for an estimator that keeps its own copy of the tokenizer."""
        return {name: value for name, value in vars(self).items() if name not in _NOT_STORED}

    @classmethod
    def from_stored(cls, values: dict[str, Any], files: dict[str, bytes]) -> Self:
        """Undo ``to_stored``. A setting that was added since then takes its default."""
        checkpoint = StoredCheckpoint("", values["revision"], False, files)
        return cls(checkpoint.source, checkpoint=checkpoint, **values)

    @property
    def tokenizer(self) -> SharedTokenizer:
        return self.checkpoint.tokenizer

    @property
    def device_type(self) -> str:
        return self.device.partition(":")[0]

    @property
    def reads_segments(self) -> bool:
        is_given = not self.ignores_segments and self.tokenizer.gives_segments
        return is_given or self.asks_for_segments

    @property
    def poolings(self) -> list[str]:
        """A checkpoint may declare several, whose vectors stand side by side."""
        return str(self.pooling).split("+")

    @property
    def width(self) -> int:
        return self.checkpoint.width * len(self.poolings)

    @property
    def n_prefix_tokens(self) -> int:
        # A space that ends the prefix belongs to the next word's token.
        return len(self.tokenizer.plain_ids([self.prefix.rstrip(" ")])[0]) if self.prefix else 0

    @property
    def is_chunked(self) -> bool:
        """Whether a long text is covered by several windows."""
        return self.long_texts == "chunk"

    @property
    def refuses_long_texts(self) -> bool:
        return self.long_texts == "error"

    def for_windows(self) -> Self:
        """Return a spec whose cache keys no text can have, for windows that are named by ids."""
        return replace(self, long_texts="windows")

    def tokenize(self, texts: Sequence[Text]) -> TokenizedTexts:
        return make_windows(texts, self)

    def report_long_texts(self, texts: Sequence[Text], too_long: Any) -> None:
        """Raise or warn if ``too_long`` is true for any text, unless the user expects that."""
        rows, is_error = np.flatnonzero(too_long).tolist(), self.refuses_long_texts
        if not rows or self.is_chunked or (self.is_length_chosen and not is_error):
            return
        problem = f"{len(rows)} of {len(too_long)} texts are longer than {self.max_length} tokens"
        facts = {"rows": rows, "max_length": self.max_length, "option": "long_texts"}
        if is_error:
            raise InputError(
                problem + "; the first is in row {rows[0]} and begins {text!r}. Shorten them, or "
                "set long_texts to 'chunk' or 'truncate'.",
                text=texts[rows[0]][0][:40],
                **facts,
            )
        advice = "To use all of each text, split them, or set {option:'chunk'} on the estimator."
        warn(TruncationWarning(f"{problem} and were truncated. {advice}", **facts))

    def state_keys(self, texts: Sequence[Text]) -> list[bytes]:
        """Return the cache keys of the texts' token states, which do not depend on the pooling."""
        return self._keys(texts, "states")

    def result_keys(self, texts: Sequence[Text]) -> list[bytes]:
        skipped = (self.n_unpooled,) if self.n_unpooled else ()
        return self._keys(texts, (self.pooling, self.special_tokens, *skipped))

    def token_keys(self, ids: Sequence[int], with_special_tokens: bool) -> list[bytes]:
        """Return the cache keys of tokens that are each encoded as a text of their own."""
        return self._keys([(str(token),) for token in ids], ("token", bool(with_special_tokens)))

    def _keys(self, texts: Sequence[Text], kind: object) -> list[bytes]:
        scope: tuple[Any, ...] = (
            _NUMBERS_VERSION,
            self.checkpoint.cache_name,
            self.prefix,
            self.max_length,
            self.long_texts,
            self.precision,
            self.device_type,
            kind,
        )
        # Add a new setting like this, only where it applies, so that existing keys stay valid.
        if self.asks_for_segments:
            scope += ("segments",)
        if self.lowercase:
            scope += ("lowercase",)
        secret = hashlib.blake2b(repr(scope).encode()).digest()
        # UTF-8 never holds the byte 0xFF, so a single text cannot get the key of a pair.
        joined = (b"\xff".join(map(str.encode, text)) for text in texts)
        return [hashlib.blake2b(text, key=secret, digest_size=16).digest() for text in joined]


def upgrade_window_rules(state: dict[str, Any]) -> None:
    """Turn the attributes that a fitted estimator had before ``_spec`` into that dict."""
    if "_window_rules" in state:
        state["_spec"] = state.pop("_window_rules") | {
            "revision": state["revision_"],
            "pairs": state.pop("_reads_pairs", bool(state["pairs"])),
            "max_length": state["max_length_"],
            "precision": state.get("_precision", "float32"),
            "is_length_chosen": state["max_length"] is not None,
        }


def _prompt_length(prefix: str | None, checkpoint: Checkpoint) -> int:
    """Count the tokens of a prefix, with any special token before it, as its authors' code does."""
    ids = checkpoint.tokenizer([prefix])["input_ids"][0] if prefix else []
    return len(ids) - bool(ids and ids[-1] in checkpoint.tokenizer.special_ids)


def _resolve_max_length(
    spec: EncoderSpec, checkpoint: Checkpoint, declared: Declared, runs_model: bool
) -> int:
    tokenizer, n_parts = checkpoint.tokenizer, 2 if spec.pairs else 1
    usual = min(checkpoint.default_max_length, declared.max_length or math.inf)
    usual = usual if runs_model else _MAX_TOKENS_COUNTED
    max_length: Any = usual if spec.max_length is None else spec.max_length
    if not is_whole(max_length):
        raise ValueError(f"max_length must be a whole number or None; got {max_length!r}.")
    limit = checkpoint.position_limit
    if runs_model and limit is not None and max_length > limit:
        raise InputError(
            "{option:{length}}, but {model!r} takes at most {limit} tokens. Leave it out, and set "
            "{other_option:'chunk'} to cover longer texts.",
            option="max_length",
            other_option="long_texts",
            length=max_length,
            limit=limit,
            model=checkpoint.source,
        )
    n_prefix = len(tokenizer.plain_ids([spec.prefix])[0]) if spec.prefix else 0
    least = tokenizer.n_special[n_parts] + n_parts * (n_prefix + 1)
    if max_length < least:
        raise InputError(
            f"{{option:{max_length}}} leaves no room for text beside the special tokens and the "
            f"prefix. It must be at least {least}.",
            option="max_length",
        )
    return int(max_length)
