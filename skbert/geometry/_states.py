"""The vectors that the analyses read: the embedding table, lone tokens, and the tokens of texts."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from skbert.backends import Checkpoint
from skbert.cache import check_cache, entry_key, make_entry, open_stores, values_of
from skbert.encoder import (
    Job,
    Settings,
    on_checked_device,
    resolve_layers,
    resolve_settings,
    run_job,
)
from skbert.exceptions import TokenizerWarning
from skbert.geometry._vocabulary import ids_of
from skbert.text import Text, Tokenized, Window, read_texts, report_long_texts
from skbert.utils.progress import check_verbose, progress_bar
from skbert.utils.warnings import warn

TABLE = "table"
_TRIAL = [("It rained.",), ("The old boat left at nine.",)]
_TOKENS_PER_JOB = 2048


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def read_column(texts: Any) -> list[Text]:
    if getattr(texts, "shape", ())[1:] not in ((), (1,)):
        raise ValueError(f"texts has the shape {texts.shape}. Pass one column, as in df['text'].")
    return read_texts([texts] if isinstance(texts, str) else texts, pairs=False)


def check_known(checkpoint: Checkpoint, texts: Sequence[Tokenized]) -> None:
    """Never let the unknown token pass for the user's words."""
    tokenizer = checkpoint.tokenizer
    ids = np.concatenate([w.ids[~w.special] for text in texts for w in text.windows])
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
        ),
        stacklevel=4,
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
    settings = resolve_settings(checkpoint, special_tokens=False, device=device)
    settings = on_checked_device(settings, _TRIAL, max(layers))
    stores, keys = open_stores(cache), settings.token_keys(ids, special_tokens)
    states = np.empty((len(layers), len(ids), checkpoint.width), np.float32)
    is_missing = np.full(len(ids), stores is None)
    if stores is not None:
        for layer, target in zip(layers, states, strict=True):
            entries = stores.results.get([entry_key(layer, key) for key in keys])
            for row, entry in enumerate(entries):
                if entry is None:
                    is_missing[row] = True
                else:
                    target[row] = values_of(entry)
    rows = np.flatnonzero(is_missing)
    frame = _frame(settings, special_tokens)
    inputs = [Tokenized([_alone(ids[row], frame)], False) for row in rows.tolist()]
    for some, results in _run(inputs, layers, settings, verbose):
        states[:, rows[some]] = [results[layer] for layer in layers]
        if stores is not None:
            stores.results.put(
                {
                    entry_key(layer, keys[row]): make_entry(vector)
                    for layer in layers
                    for row, vector in zip(rows[some], results[layer], strict=True)
                }
            )
    return states


def text_states(
    checkpoint: Checkpoint, texts: Any, *, special_tokens: bool, device: str, verbose: Any
) -> Iterator[np.ndarray]:
    """Yield (tokens, n_layers, d) for each text's own tokens, in no given order.

    Without ``special_tokens`` the model does not see those either.
    """
    settings = resolve_settings(checkpoint, pooling=None, special_tokens=False, device=device)
    settings = on_checked_device(settings, _TRIAL, checkpoint.n_blocks)
    (token,) = ids_of(checkpoint, [texts.strip()]) if isinstance(texts, str) else (None,)
    if token is not None:
        windows = [_alone(token, _frame(settings, special_tokens))]
    else:
        rows = read_column(texts)
        inputs = settings.tokenize(rows)
        check_known(checkpoint, inputs)
        too_long = np.array([text.too_long for text in inputs])
        report_long_texts(
            rows, too_long, settings.max_length, "truncate", settings.is_length_chosen
        )
        windows = [w for text in inputs for w in text.windows if not w.special.all()]
    inputs = [Tokenized([w if special_tokens else w.take(~w.special)], False) for w in windows]
    layers = list(range(checkpoint.n_blocks + 1))
    inputs.sort(key=lambda text: text.n_tokens)
    for _, results in _run(inputs, layers, settings, verbose):
        for by_layer in zip(*(results[layer] for layer in layers), strict=True):
            yield np.stack(by_layer, axis=1)


def _frame(settings: Settings, special_tokens: bool) -> Window:
    """Return a window with one place for a token."""
    (window,) = settings.tokenize([("a",)])[0].windows
    keep = window.special & special_tokens
    keep[np.argmin(window.special)] = True
    start = settings.checkpoint.tokenizer.start_id
    if special_tokens and not window.special.any() and start is not None:
        # GPT-2 adds nothing, and in the first place all its tokens get nearly the same state.
        window = window.take(np.zeros(2, dtype=int))
        return window._replace(ids=np.full(2, start), special=np.array([True, False]))
    return window.take(keep)


def _alone(token: int, frame: Window) -> Window:
    return frame._replace(ids=np.where(frame.special, frame.ids, token))


def _run(
    inputs: list[Tokenized], layers: list[int], settings: Settings, verbose: Any
) -> Iterator[tuple[np.ndarray, dict[int, list[np.ndarray]]]]:
    check_verbose(verbose)
    if not inputs:
        return
    sizes = np.array([text.n_tokens for text in inputs])
    jobs = (np.cumsum(sizes) - 1) // _TOKENS_PER_JOB
    with progress_bar(verbose, total=int(sizes.sum()), description="Encoding", unit="token") as bar:
        for rows in np.split(np.arange(len(inputs)), np.flatnonzero(np.diff(jobs)) + 1):
            job = Job([inputs[row] for row in rows], 0, max(layers), layers)
            yield rows, run_job(job, settings).results
            bar.update(int(sizes[rows].sum()))
