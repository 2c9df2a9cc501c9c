"""How the layers' states of some texts relate: to each other, and across two models."""

from typing import Any

import numpy as np
import pandas as pd

from skbert.backends import open_checkpoint
from skbert.cache import check_cache
from skbert.encoder import POOLINGS, Encoder, EncoderSpec
from skbert.geometry._states import check_known, read_column, text_states, unit_rows
from skbert.utils.choices import check_choice


def layer_correlations(
    model: Any,
    texts: Any,
    *,
    special_tokens: bool = True,
    device: str = "auto",
    verbose: bool | str = "auto",
) -> pd.DataFrame:
    """Correlate a token's state at each layer with its state at every other.

    The result is Pearson's r over the features, averaged over the texts' own tokens. A word of
    several tokens counts with each of them.

    Parameters
    ----------
    model : str or path
    texts : str, or list of str
        A lone word is its whole-word token if it has one, as in :func:`nearest_words`.
    special_tokens : bool, default=True
        Whether the model sees ``[CLS]``, ``[SEP]`` and the like. They are never measured. The
        geometry paper's figure needs False.
    device, verbose : as in :class:`skbert.BertLayerFeaturizer`

    Returns
    -------
    DataFrame of shape (n_layers, n_layers)

    Examples
    --------
    >>> from skbert.geometry import layer_correlations
    >>> layer_correlations("google/bert_uncased_L-2_H-128_A-2", "cat").shape
    (3, 3)
    """
    check_choice("special_tokens", special_tokens, (True, False))
    checkpoint = open_checkpoint(model)
    total, n_tokens = np.zeros((checkpoint.n_blocks + 1,) * 2), 0
    for states in text_states(
        checkpoint, texts, special_tokens=bool(special_tokens), device=device, verbose=verbose
    ):
        units = unit_rows(states - states.mean(axis=2, keepdims=True, dtype=np.float64))
        total += np.einsum("tad,tbd->ab", units, units)
        n_tokens += len(states)
    return _by_layer(total / n_tokens, "layer")


def anisotropy(
    model: Any, texts: Any, *, device: str = "auto", verbose: bool | str = "auto"
) -> pd.Series:
    """Return, for each layer, the mean cosine between tokens of different texts.

    It is 0 where states point in all directions, and near 1 where they crowd into a narrow cone.
    All pairs count, not a sample: their sum is the square of the sum of all unit vectors, less
    that of each text's own. Special tokens are left out.

    Parameters
    ----------
    model : str or path
    texts : list of str
        Two or more. A text that repeats counts once.
    device, verbose : as in :class:`skbert.BertLayerFeaturizer`

    Examples
    --------
    >>> from skbert.geometry import anisotropy
    >>> anisotropy("google/bert_uncased_L-2_H-128_A-2", ["It rains.", "Two teas."]).index.tolist()
    [0, 1, 2]
    """
    distinct = [text for (text,) in dict.fromkeys(read_column(texts))]
    checkpoint = open_checkpoint(model)
    total: Any = 0.0
    within, lengths = np.zeros(checkpoint.n_blocks + 1), []
    for states in text_states(
        checkpoint, distinct, special_tokens=True, device=device, verbose=verbose
    ):
        own = unit_rows(states.astype(np.float64)).sum(axis=0)
        total = total + own
        within += (own**2).sum(axis=1)
        lengths.append(len(states))
    if len(lengths) < 2:
        raise ValueError("Anisotropy compares different texts. Pass two or more that hold words.")
    n_pairs = sum(lengths) ** 2 - sum(length**2 for length in lengths)
    means = ((total**2).sum(axis=1) - within) / n_pairs
    return pd.Series(means, index=pd.RangeIndex(len(means), name="layer"), name="anisotropy")


def layer_cka(
    model: Any,
    texts: Any,
    *,
    other: Any = None,
    pooling: str = "mean",
    cache: Any = "auto",
    device: str = "auto",
    verbose: bool | str = "auto",
) -> pd.DataFrame:
    """Compare layers by linear centred kernel alignment, within one model or across two.

    For centred features, CKA is |X'Y|² / (|X'X| |Y'Y|). It is 1 where two layers place the texts
    alike up to a rotation and a scale. With few texts even unrelated layers score high, so use
    several times as many texts as the models are wide. A layer that is the same for all texts, as
    "cls" is at layer 0, gives NaN.

    Parameters
    ----------
    model : str or path
    texts : list of str
    other : str, path or None, default=None
        A second model, such as the folder of a fine-tuned one. Its width, depth and tokenizer
        may differ.
    pooling : {"mean", "cls", "max", "last"}, default="mean"
    cache, device, verbose : as in :class:`skbert.BertLayerFeaturizer`

    Returns
    -------
    DataFrame
        A row for each layer of ``model``, and a column for each of ``other`` or of ``model``.

    Examples
    --------
    >>> from skbert.datasets import load_demo
    >>> from skbert.geometry import layer_cka
    >>> layer_cka("google/bert_uncased_L-2_H-128_A-2", load_demo().text).shape
    (3, 3)
    """
    check_choice("pooling", pooling, POOLINGS)
    check_cache(cache)
    rows = read_column(texts)
    if len(set(rows)) < 3:
        raise ValueError("CKA needs at least three different texts, and hundreds to mean much.")
    checkpoints = [open_checkpoint(name) for name in ([model] if other is None else [model, other])]
    stacks = []
    for checkpoint in checkpoints:
        spec = EncoderSpec(checkpoint.source, pooling=pooling, device=device).resolve(checkpoint)
        check_known(checkpoint, spec.tokenize(rows))
        stack = Encoder(spec, cache, verbose=verbose).encode(rows, range(checkpoint.n_blocks + 1))
        stacks.append([_standardize(stack[:, layer]) for layer in range(stack.shape[1])])
    values = np.ones((len(stacks[0]), len(stacks[-1])))
    for row, column in np.ndindex(values.shape):
        is_known = other is None and column < row
        values[row, column] = (
            values[column, row] if is_known else _alignment(stacks[0][row], stacks[-1][column])
        )
    return _by_layer(values, "layer" if other is None else "layer of the other model")


def _standardize(features: np.ndarray) -> np.ndarray:
    """Centre, and scale so that the alignment with itself is 1."""
    centred = features - features.mean(axis=0, dtype=np.float64)
    if np.abs(centred).max() <= 1e-5 * np.abs(features).max():  # nothing but rounding
        return np.full_like(features, np.nan)
    return (centred / _alignment(centred, centred) ** 0.25).astype(np.float32)


def _alignment(X: np.ndarray, Y: np.ndarray) -> float:
    return float(np.square(X.T @ Y).sum(dtype=np.float64))


def _by_layer(values: np.ndarray, columns_name: str) -> pd.DataFrame:
    return pd.DataFrame(values).rename_axis(index="layer", columns=columns_name)
