"""Analyses of the embedding table."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from skbert.backends import open_checkpoint
from skbert.geometry._files import stream_words
from skbert.geometry._states import check_count, embedding_table, unit_rows
from skbert.geometry._vocabulary import tokens_of, whole_words

_ROWS_PER_TILE = 1024
_GAUSSIAN_ROWS = 4096
_CHARACTERS_HELD = 1_000_000


@dataclass(frozen=True)
class EmbeddingCorrelations:
    """What :func:`embedding_correlations` returns.

    Attributes
    ----------
    histogram : DataFrame
        A row for each bin from -1 to 1: its ``left`` and ``right`` edge, the ``count`` and the
        ``share`` of pairs in it, and the ``gaussian_share`` of a random table of the same width.
    mean, gaussian_mean : float
        The mean correlation over all pairs of different rows.
    n_tokens : int
        The rows compared.
    """

    __module__ = "skbert.geometry"

    histogram: pd.DataFrame
    mean: float
    gaussian_mean: float
    n_tokens: int

    @property
    def n_pairs(self) -> int:
        return self.n_tokens * (self.n_tokens - 1) // 2


def embedding_correlations(
    model: Any, *, bins: int = 200, sample: int | None = None, random_state: Any = 0
) -> EmbeddingCorrelations:
    """Count Pearson's correlation between every two rows of the embedding table.

    Every pair is computed, tile by tile. A constant row, such as a padding row of zeros, has no
    correlation and is left out.

    Parameters
    ----------
    model : str or path
    bins : int, default=200
    sample : int or None, default=None
        Compare only this many random rows. Time grows with the square of the rows.
    random_state : int, RandomState or None, default=0
        Draws the sample, and the Gaussian table, which has at most 4,096 rows.

    Examples
    --------
    >>> from skbert.geometry import embedding_correlations
    >>> found = embedding_correlations("google/bert_uncased_L-2_H-128_A-2", sample=1000)
    >>> found.n_pairs, abs(found.gaussian_mean) < 0.01
    (499500, True)
    """
    check_count("bins", bins)
    if sample is not None:
        check_count("sample", sample, least=2)
    random = check_random_state(random_state)
    table = embedding_table(open_checkpoint(model))
    rows = np.flatnonzero(np.ptp(table, axis=1) > 0)
    if sample is not None and sample < len(rows):
        rows = random.choice(rows, sample, replace=False)
    table = table[rows]
    noise = random.standard_normal((min(len(rows), _GAUSSIAN_ROWS), table.shape[1]))
    counts, mean = _correlate_rows(table, bins)
    noise_counts, noise_mean = _correlate_rows(noise.astype(np.float32), bins)
    edges = np.linspace(-1, 1, bins + 1)
    histogram = pd.DataFrame(
        {
            "left": edges[:-1],
            "right": edges[1:],
            "count": counts,
            "share": counts / counts.sum(),
            "gaussian_share": noise_counts / noise_counts.sum(),
        }
    )
    return EmbeddingCorrelations(histogram, mean, noise_mean, len(rows))


def _correlate_rows(table: np.ndarray, bins: int) -> tuple[np.ndarray, float]:
    """Overwrites ``table``. The sum of all products is the square of the rows' sum."""
    import torch

    table -= table.mean(axis=1, keepdims=True)
    units = unit_rows(table)
    total, n = units.sum(axis=0, dtype=np.float64), len(units)
    counts = np.zeros(bins, dtype=np.int64)
    blocks = torch.from_numpy(units).split(_ROWS_PER_TILE)
    buffer = torch.empty(_ROWS_PER_TILE**2, dtype=torch.float32)  # fresh memory costs page faults
    for position, left in enumerate(blocks):
        for right in blocks[position:]:
            tile = buffer[: len(left) * len(right)].view(len(left), -1)
            torch.mm(left, right.T, out=tile)
            if right is left:
                tile = tile[torch.ones_like(tile, dtype=torch.bool).triu(1)]
            counts += tile.clamp_(-1, 1).histc(int(bins), -1, 1).long().numpy()
    return counts, float((total @ total - n) / (n * (n - 1)))


def norm_by_frequency(model: Any, corpus: Any) -> pd.DataFrame:
    """Set each whole-word token's count in a corpus beside the norm of its embedding.

    As in the geometry paper, the corpus is tokenised and the pieces that continue a word are
    dropped. A token so counts also where it only starts a longer word.

    Parameters
    ----------
    model : str or path
    corpus : path, or iterable of str
        A UTF-8 file, or texts. Either is streamed.

    Returns
    -------
    DataFrame
        ``count`` and ``norm`` of the tokens that occur, most frequent first. The index is the
        word, without any mark of the tokenizer's.

    Examples
    --------
    >>> from skbert.geometry import norm_by_frequency
    >>> table = norm_by_frequency("google/bert_uncased_L-2_H-128_A-2", ["The cat saw the dog."])
    >>> table["count"].head(1).to_dict()
    {'the': 2}
    """
    checkpoint = open_checkpoint(model)
    counts = np.zeros(checkpoint.tokenizer.vocabulary_size, dtype=np.int64)
    held: Counter[str] = Counter()
    n_characters = 0

    def tokenize_held() -> None:
        pieces = tokens_of(checkpoint, list(held))
        ids = np.array([token for some in pieces for token in some], dtype=np.intp)
        times = np.repeat(np.fromiter(held.values(), np.int64), list(map(len, pieces)))
        np.add.at(counts, ids, times)
        held.clear()

    for words in stream_words(corpus):
        # Each distinct word is tokenised once. A script without spaces gives few, but long ones.
        n_characters += sum(map(len, set(words).difference(held)))
        held.update(words)
        if n_characters > _CHARACTERS_HELD:
            tokenize_held()
            n_characters = 0
    if held:
        tokenize_held()
    seen = {token: word for token, word in whole_words(checkpoint).items() if counts[token]}
    if not seen:
        raise ValueError(f"The corpus holds no whole word of {checkpoint.source!r}. Is it empty?")
    norms = np.linalg.norm(embedding_table(checkpoint)[list(seen)].astype(np.float64), axis=1)
    index = pd.Index(list(seen.values()), name="token")
    table = pd.DataFrame({"count": counts[list(seen)], "norm": norms}, index=index)
    return table.sort_values("count", ascending=False, kind="stable")
