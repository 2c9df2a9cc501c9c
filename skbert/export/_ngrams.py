"""TF-IDF of token n-grams in the graph, kept sparse for the linear model that follows it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import numpy_helper

from skbert.export._graph import FLOAT, INT64, Graph, Value
from skbert.export._inputs import TextInput

_NO_KEY = -1


@dataclass
class Ngrams:
    """Each n-gram's column, and its share of the value there. Unknown ones get the last column."""

    columns: Value
    shares: Value
    squares: Value
    members: Value | None
    damped: Value  # as ``shares``, but of the damped count alone
    is_real: Value
    kept: np.ndarray  # the columns whose tokens the vocabulary has
    scale: Any = 1.0

    def distance(self, familiarity: np.ndarray) -> Value:
        """Return the vectorizer's distance from the training texts, as (texts, 1)."""
        weights = self.damped.graph.op("Gather", np.r_[familiarity[self.kept], 0], self.columns)
        sums, sizes = (weights * self.damped).sum(1), self.is_real.cast(FLOAT).sum(1)
        if self.members is not None:
            sums, sizes = self.members @ sums, self.members @ sizes
        return (sums / sizes.op("Max", 1.0).op("Sqrt")).op("Neg")

    def times(self, weight: np.ndarray) -> Value:
        """Return the texts' TF-IDF rows times a matrix of (n_features, k)."""
        table = np.pad((weight / np.reshape(self.scale, (-1, 1)))[self.kept], [(0, 1), (0, 0)])
        sums = self.shares.new_axis(1) @ self.shares.graph.rows(table, self.columns)
        sums, squares = sums.op("Squeeze", [1]), self.squares.sum(1)
        if self.members is not None:
            sums, squares = self.members @ sums, self.members @ squares
        return sums / squares.op("Sqrt").op("Max", 1e-30)


def ngram_features(
    graph: Graph, text_input: TextInput, known: np.ndarray, idf: np.ndarray
) -> Ngrams:
    ids, mask, _ = text_input.tokens(graph)
    size = text_input.spec.tokenizer.vocabulary_size + 1

    def by_place(values: Value) -> Value:
        """Give each 1-gram its token's value, and each 2-gram its last token's."""
        return graph.concat([values, values.cut(1, None, axis=1)])

    # The vectorizer's keys, but packed tightly enough that a row's number fits beside them.
    firsts, rest = np.divmod(known, 1 << 32)
    kept = np.arange(len(known))
    if (tokens := text_input.kept) is not None:
        kept = kept[np.isin(rest >> 1, tokens) & np.isin(firsts - 1, np.r_[-1, tokens])]
    known, idf, n_keys = (2 * firsts * size + rest)[kept], idf[kept], 2 * size * size + 1
    keys = graph.concat([ids, (ids.cut(0, -1, axis=1) + 1) * size + ids.cut(1, None, axis=1)]) * 2
    is_real, rows = by_place(mask).op("Equal", 1), ids.positions(0).new_axis(1)
    separators = text_input.sample.ids[1:][text_input.sample.special[1:]].tolist()
    if text_input.spec.pairs and separators:
        is_second = ids.op("Equal", separators[0]).cast(INT64).op("CumSum", 1).op("Min", 1)
        own = graph.op("Where", is_real, keys, _NO_KEY) + rows * n_keys
        in_both = _count_occurrences(own).op(
            "Greater", _count_occurrences(own * 2 + by_place(is_second))
        )
        keys = keys + in_both.cast(INT64)
    columns = graph.op("Where", is_real, keys, _NO_KEY).op(
        "ai.onnx.ml.LabelEncoder",
        keys_tensor=numpy_helper.from_array(known),
        values_tensor=numpy_helper.from_array(np.arange(len(known))),
        default_tensor=numpy_helper.from_array(np.array([len(known)])),
    )
    text_index = text_input.text_index(graph)
    texts = rows if text_index is None else text_index.new_axis(1)
    counts = _count_occurrences(texts * (len(known) + 1) + columns).cast(FLOAT)
    whole, weights = counts.op("Log") + 1.0, graph.op("Gather", np.r_[idf, 0], columns)
    damped = whole / counts
    shares, members = damped * weights, text_input.membership(graph)
    return Ngrams(columns, shares, shares * whole * weights, members, damped, is_real, kept)


def _count_occurrences(keys: Value) -> Value:
    """Return, for each entry, how often its value occurs."""
    _, _, inverse, counts = keys.op("Unique", n_outputs=4)
    return counts.op("Gather", inverse).op("Reshape", keys.op("Shape"))
