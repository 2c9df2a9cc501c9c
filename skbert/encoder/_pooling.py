"""Turn the states of a window's tokens into one vector, and a text's windows into one too.

Besides the poolings that users can ask for, a checkpoint may declare "weighted", a mean that weighs
each token by its position, and "root", a sum divided by the square root of the tokens' number.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from skbert.backends import Windows
from skbert.encoder._spec import ResolvedSpec
from skbert.encoder._windows import TokenizedTexts
from skbert.utils.ragged import bounds_of
from skbert.utils.tensors import to_device

if TYPE_CHECKING:
    from torch import Tensor


def pooler(windows: Windows, spec: ResolvedSpec, pooling: str) -> Callable[[Tensor], Tensor]:
    """Return a function from all tokens' states to each window's vector, or its tokens' states."""
    from torch.nn.functional import embedding_bag

    chosen = pooled_tokens(windows, spec, pooling)
    index = to_device(np.flatnonzero(chosen), spec.device)
    if spec.pooling is None:
        return lambda hidden: hidden.index_select(0, index)
    if len(index) == 0:
        return lambda hidden: hidden.new_zeros(len(windows), hidden.shape[1])
    bags = to_device(bounds_of(chosen)[windows.bounds[:-1]], spec.device)
    if pooling == "max":
        return lambda hidden: embedding_bag(index, hidden.float(), bags, mode="max")
    # A mean is written as a weighted sum, for which torch has a faster kernel.
    weights = chosen * (windows.places + 1 if pooling == "weighted" else 1)
    totals = np.repeat(windows.sum(weights), windows.lengths)
    shares = to_device((weights[chosen] / totals[chosen]).astype(np.float32), spec.device)
    return lambda hidden: embedding_bag(
        index, hidden.float(), bags, mode="sum", per_sample_weights=shares
    )


def pooled_tokens(windows: Windows, spec: ResolvedSpec, pooling: str) -> np.ndarray:
    """Return a flag for each token."""
    chosen = windows.places >= spec.n_unpooled
    if pooling == "cls":
        return windows.places == spec.n_unpooled
    if pooling == "last":
        return chosen & (windows.places == np.repeat(windows.lengths - 1, windows.lengths))
    return chosen if spec.special_tokens else chosen & ~windows.tokens.special


def join_windows(values: np.ndarray, texts: TokenizedTexts, spec: ResolvedSpec) -> np.ndarray:
    """Turn the windows' vectors, of shape (layers, windows, d), into the texts'."""
    has_one_window_each = len(texts.windows) == len(texts.n_windows)
    if spec.pooling is None or (has_one_window_each and "root" not in spec.poolings):
        return values
    joined, firsts = [], texts.bounds[:-1]
    for part, pooling in zip(np.dsplit(values, len(spec.poolings)), spec.poolings, strict=True):
        counts = texts.windows.sum(pooled_tokens(texts.windows, spec, pooling))[:, None]
        totals = np.add.reduceat(counts, firsts)
        if pooling == "max":
            joined.append(np.maximum.reduceat(part, firsts, axis=1))
        else:
            divisors = np.maximum(np.sqrt(totals) if pooling == "root" else totals, 1)
            joined.append(np.add.reduceat(part * counts, firsts, axis=1) / divisors)
    return np.concatenate(joined, axis=2, dtype=np.float32)
