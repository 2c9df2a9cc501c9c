"""The vectors that the analyses read: the embedding table, lone tokens, and the tokens of texts."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from skbert.backends import Checkpoint
from skbert.cache import CachedVectors, check_cache, open_stores
from skbert.encoder import (
    Encoder,
    EncoderSpec,
    ResolvedSpec,
    TokenizedTexts,
    Window,
    on_checked_device,
    resolve_layers,
)
from skbert.exceptions import TokenizerWarning
from skbert.geometry._vocabulary import ids_of
from skbert.text import Text, read_texts
from skbert.utils.progress import check_verbose
from skbert.utils.warnings import warn

TABLE = "table"
_TRIAL = [("It rained.",), ("The old boat left at nine.",)]


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def read_column(texts: Any) -> list[Text]:
    if getattr(texts, "shape", ())[1:] not in ((), (1,)):
        raise ValueError(f"texts has the shape {texts.shape}. Pass one column, as in df['text'].")
    return read_texts([texts] if isinstance(texts, str) else texts, pairs=False)


def check_known(checkpoint: Checkpoint, texts: TokenizedTexts) -> None:
    """Warn if the texts have unknown tokens, and raise if they have no others."""
    tokenizer = checkpoint.tokenizer
    ids = texts.windows.tokens.ids[~texts.windows.tokens.special]
    if len(ids) == 0:
        raise ValueError("The texts hold no tokens. Pass at least one word.")
    is_unknown = ids == tokenizer.unknown_id
    if not is_unknown.any():
        return
    if set(tokenizer.names(np.unique(ids[~is_unknown]).tolist())) <= {"▁"}:
        raise ValueError(f"{checkpoint.source!r} knows no token of these texts. Use another model.")
    warn(
        TokenizerWarning(
            f"{is_unknown.sum()} of {len(ids)} tokens are unknown to {checkpoint.source!r}, and "
            "are measured as its one unknown token. Drop such texts, or use another model."
        )
    )


def embedding_table(checkpoint: Checkpoint) -> np.ndarray:
    """Return the rows as stored: before positions are added, and before any norm."""
    return checkpoint.load_model().get_input_embeddings().weight.numpy().copy()


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    return vectors / np.where(norms > 0, norms, 1)


def resolve_sources(layers: Any, n_blocks: int, name: str) -> list[Any]:
    """As ``resolve_layers``, but "table" may stand for the embedding table."""
    if isinstance(layers, str) and layers == TABLE:
        return [TABLE]
    if isinstance(layers, str) and layers != "all":
        raise ValueError(f"{name} must be an int, a list, 'all' or 'table'; got {layers!r}.")
    if isinstance(layers, list | tuple) and TABLE in layers:
        others = [layer for layer in layers if layer != TABLE]
        return [TABLE, *(resolve_sources(others, n_blocks, name) if others else [])]
    return list(dict.fromkeys(resolve_layers(layers, n_blocks, name=name)))


def lone_token_states(
    checkpoint: Checkpoint,
    ids: Sequence[int],
    layers: list[int],
    *,
    special_tokens: bool,
    cache: Any,
    device: str,
    verbose: Any,
) -> np.ndarray:
    """Return (n_layers, n, d): each token as the whole input, or between the special tokens."""
    check_cache(cache)
    spec = _token_spec(checkpoint, device, max(layers))
    stores, keys = open_stores(cache), spec.token_keys(ids, special_tokens)
    states = np.empty((len(layers), len(ids), checkpoint.width), np.float32)
    rows, cached = np.arange(len(ids)), None
    if stores is not None:
        ones, by_token = np.ones_like(rows), states.swapaxes(0, 1)
        cached = CachedVectors(
            stores.results, keys, rows, ones, by_token, layers, checkpoint.n_blocks + 1
        )
        rows = rows[~cached.read(rows)[0].all(axis=1)]
    template = _template(spec, special_tokens)
    for batch in _encode(
        [_window_of(ids[int(row)], template) for row in rows], layers, spec, verbose
    ):
        done, rows = np.split(rows, [len(batch)])
        states[:, done] = values = np.concatenate(batch).swapaxes(0, 1)
        if cached is not None:
            cached.write(done, layers, values, too_long=np.zeros(len(done), dtype=bool))
            cached.flush()
    return states


def text_states(
    checkpoint: Checkpoint, texts: Any, *, special_tokens: bool, device: str, verbose: Any
) -> Iterator[np.ndarray]:
    """Yield (tokens, n_layers, d) for each text's own tokens, in no given order.

    Without ``special_tokens`` the model does not see those either.
    """
    spec = _token_spec(checkpoint, device, checkpoint.n_blocks)
    (token,) = ids_of(checkpoint, [texts.strip()]) if isinstance(texts, str) else (None,)
    if token is not None:
        windows = [_window_of(token, _template(spec, special_tokens))]
    else:
        rows = read_column(texts)
        inputs = spec.tokenize(rows)
        check_known(checkpoint, inputs)
        spec.report_long_texts(rows, inputs.too_long)
        windows = [w for w in inputs.windows if not w.special.all()]
    windows = [window if special_tokens else window.take(~window.special) for window in windows]
    windows.sort(key=lambda window: len(window.ids))
    for batch in _encode(windows, range(checkpoint.n_blocks + 1), spec, verbose):
        yield from batch


def _token_spec(checkpoint: Checkpoint, device: str, depth: int) -> ResolvedSpec:
    spec = EncoderSpec(checkpoint.source, pooling=None, special_tokens=False, device=device)
    return on_checked_device(spec.resolve(checkpoint), _TRIAL, depth)


def _template(spec: ResolvedSpec, special_tokens: bool) -> Window:
    """Return a window with one place for a token."""
    (window,) = spec.tokenize([("a",)]).windows
    keep = window.special & special_tokens
    keep[np.argmin(window.special)] = True
    start = spec.tokenizer.start_id
    if special_tokens and not window.special.any() and start is not None:
        # GPT-2 adds nothing, and in the first place all its tokens get nearly the same state.
        window = window.take(np.zeros(2, dtype=int))
        return window._replace(ids=np.full(2, start), special=np.array([True, False]))
    return window.take(keep)


def _window_of(token: int, template: Window) -> Window:
    return template._replace(ids=np.where(template.special, template.ids, token))


def _encode(
    windows: list[Window], layers: Sequence[int], spec: ResolvedSpec, verbose: Any
) -> Iterator[list[np.ndarray]]:
    check_verbose(verbose)
    return Encoder(spec, cache=None, verbose=verbose).encode_windows(windows, layers)
