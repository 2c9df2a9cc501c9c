"""Turn the states of a window's tokens into one vector, and a text's windows into one too.

Besides the poolings that users can ask for, a checkpoint may declare "weighted", a mean that weighs
each token by its position, and "root", a sum divided by the square root of the tokens' number.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from skbert.encoder._spec import ResolvedSpec
from skbert.encoder._windows import Window

if TYPE_CHECKING:
    from torch import Tensor


def pooler(windows: list[Window], spec: ResolvedSpec, pooling: str) -> Callable[[Tensor], Tensor]:
    """Return a function from all tokens' states to each window's vector, or its tokens' states."""
    import torch
    from torch.nn.functional import embedding_bag

    chosen = [_pooled_tokens(window, spec, pooling) for window in windows]
    starts = np.cumsum([0] + [len(window.ids) for window in windows[:-1]])
    rows = np.concatenate([tokens + start for tokens, start in zip(chosen, starts, strict=True)])
    index = torch.from_numpy(rows).to(spec.device)
    bags = torch.tensor(np.cumsum([0, *map(len, chosen[:-1])]), device=spec.device)
    mode, shares = "max" if pooling == "max" else "mean", None
    if pooling == "weighted":
        weights = np.concatenate([(tokens + 1) / (tokens + 1).sum() for tokens in chosen])
        mode, shares = "sum", torch.tensor(weights, dtype=torch.float32, device=spec.device)

    def pool(hidden: Tensor) -> Tensor:
        if spec.pooling is None:
            return hidden[index]
        if len(index) == 0:
            return hidden.new_zeros(len(windows), hidden.shape[1])
        return embedding_bag(index, hidden.float(), bags, mode=mode, per_sample_weights=shares)

    return pool


def count_pooled(windows: list[Window], spec: ResolvedSpec) -> np.ndarray:
    """Return how many tokens of each window are pooled, as (n_poolings, n_windows)."""
    return np.array([[len(_pooled_tokens(w, spec, k)) for w in windows] for k in spec.poolings])


def join_windows(
    values: np.ndarray, counts: np.ndarray, firsts: np.ndarray, spec: ResolvedSpec
) -> list[np.ndarray]:
    """Turn the windows' values into the texts'. ``firsts`` is each text's first window."""
    if spec.pooling is None:
        return np.split(values, np.cumsum(np.add.reduceat(counts[0], firsts))[:-1])
    parts = zip(np.hsplit(values, len(counts)), counts, spec.poolings, strict=True)
    return list(np.hstack([_join(*part, firsts) for part in parts], dtype=np.float32))


def _join(values: np.ndarray, counts: np.ndarray, pooling: str, firsts: np.ndarray) -> np.ndarray:
    totals = np.add.reduceat(counts, firsts)[:, None]
    if len(firsts) < len(counts) and pooling == "max":
        values = np.maximum.reduceat(values, firsts)
    elif len(firsts) < len(counts):
        values = np.add.reduceat(values * counts[:, None], firsts) / np.maximum(totals, 1)
    return values * np.sqrt(totals) if pooling == "root" else values


def _pooled_tokens(window: Window, spec: ResolvedSpec, pooling: str) -> np.ndarray:
    tokens = np.arange(spec.n_unpooled, len(window.ids))
    if pooling == "cls":
        return tokens[:1]
    if pooling == "last":
        return tokens[-1:]
    return tokens if spec.special_tokens else tokens[~window.special[tokens]]
