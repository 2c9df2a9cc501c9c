"""The weights of words: exact where a model is linear in them, and otherwise by occlusion."""

import copy
from collections.abc import Callable, Iterator
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skbert.features import BertLayerFeaturizer, TokenNgramVectorizer
from skbert.inspection._documents import Document
from skbert.text import Text

# Gives a model's logits or values, as (n, k).
Scores = Callable[[Any, Any], np.ndarray]
_TEXTS_AT_ONCE = 1024


def is_linear_in_words(model: Any, *, is_pair: bool) -> bool:
    """N-grams are, and so is the mean of layer 0, in which no token has seen another."""
    if not (isinstance(model, Pipeline) and len(model) > 1 and _is_linear(model[1:])):
        return False
    if isinstance(step := model[0], TokenNgramVectorizer):
        return step.__skbert_export__().spec.tokenizer.has_offsets
    if is_pair or not isinstance(step, BertLayerFeaturizer) or not isinstance(step.layer, Integral):
        return False
    found = step.__skbert_export__()
    is_mean = found.spec.pooling == "mean" and not (found.normalize or found.spec.n_unpooled)
    return is_mean and found.layers == [0] and found.spec.tokenizer.has_offsets


def _is_linear(model: Any) -> bool:
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps]
        return all(isinstance(step, StandardScaler) for step in steps[:-1]) and _is_linear(
            steps[-1]
        )
    if isinstance(model, OneVsRestClassifier):
        return all(_is_linear(part) or hasattr(part, "y_") for part in model.estimators_)
    if hasattr(model, "estimator_"):
        return type(model).__module__ == "skbert" and _is_linear(model.estimator_)
    return hasattr(model, "coef_") and not hasattr(model, "support_")


def exact_weights(
    model: Pipeline, document: Document, direction: np.ndarray, scores: Scores
) -> np.ndarray:
    """Add up the contributions of each word's tokens. Those of special tokens belong to none."""
    step, rest = model[0], model[1:]
    if isinstance(step, TokenNgramVectorizer):
        offsets, sides, shares = step.__skbert_tokens__(document.text)
        found = scores(rest, sparse.vstack([shares, 0 * shares[:1]], "csr")) @ direction
        of_tokens = found[:-1] - found[-1]
    else:
        spec = step.__skbert_export__().spec
        settings = {"prefix": spec.prefix, "max_length": spec.max_length}
        tokens = copy.copy(step).set_params(pooling=None, **settings).transform(document.text)
        offsets, sides = tokens.offsets[0], np.zeros(len(tokens[0]), dtype=int)
        usual = getattr(rest[0][0] if isinstance(rest[0], Pipeline) else rest[0], "mean_", None)
        usual = np.zeros(tokens[0].shape[1]) if usual is None else usual
        found = scores(rest, np.vstack([tokens[0], usual])) @ direction
        of_tokens = (found[:-1] - found[-1]) / max(len(offsets), 1)
    weights = np.zeros(len(document.words))
    for side in range(len(document.text)):
        own = np.flatnonzero([word.side == side for word in document.words])
        ends = [document.words[k].shift + document.words[k].end for k in own]
        is_read = (sides == side) & (offsets[:, 1] > offsets[:, 0])
        if len(own):  # a token belongs to the word that it ends in
            places = np.minimum(np.searchsorted(ends, offsets[is_read, 1]), len(own) - 1)
            np.add.at(weights, own[places], of_tokens[is_read])
    return weights


def occlusion_weights(
    documents: list[Document],
    directions: np.ndarray,
    run: Callable[[list[Text]], np.ndarray],
    max_passes: int,
) -> list[np.ndarray]:
    """Return how far the score falls without each word.

    A long text is first cut into stretches, whose words share a weight. The words of the stretches
    that matter most are then left out one by one.
    """
    wholes = np.einsum("nk,nk->n", run([document.text for document in documents]), directions)
    weights = [np.zeros(len(document.words)) for document in documents]

    def leave_out(by_row: list[list[np.ndarray]]) -> None:
        trials = ((row, some) for row, groups in enumerate(by_row) for some in groups)
        for batch in _batches(trials):
            texts = [
                documents[k].without([documents[k].words[w] for w in some]) for k, some in batch
            ]
            for (row, some), found in zip(batch, run(texts), strict=True):
                weights[row][some] = (wholes[row] - found @ directions[row]) / len(some)

    stretches = [
        np.array_split(np.arange(n), n if n <= max_passes else max_passes // 2) if n else []
        for n in map(len, weights)
    ]
    leave_out(stretches)
    singles = []
    for own, groups in zip(weights, stretches, strict=True):
        ranked = sorted((g for g in groups if len(g) > 1), key=lambda g: -abs(own[g].sum()))
        singles.append([np.array([k]) for k in islice(chain(*ranked), max_passes - len(groups))])
    leave_out(singles)
    return weights


def _batches(items: Iterator[Any]) -> Iterator[list[Any]]:
    while batch := list(islice(items, _TEXTS_AT_ONCE)):
        yield batch
