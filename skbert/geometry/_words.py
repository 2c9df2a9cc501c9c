"""Words' nearest neighbours, and their projection on a plane."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from skbert.backends import open_checkpoint
from skbert.geometry._states import (
    TABLE,
    check_count,
    embedding_table,
    lone_token_states,
    resolve_sources,
    unit_rows,
)
from skbert.geometry._vocabulary import ids_of, require_ids, whole_words
from skbert.metrics import uses_faiss
from skbert.utils.choices import check_choice

_SPARE_CANDIDATES = 20


def nearest_words(
    model: Any,
    words: Any,
    *,
    layer: Any = -1,
    n_neighbors: int = 10,
    metric: str = "cosine",
    vocabulary: Any = None,
    special_tokens: bool = True,
    cache: Any = "auto",
    device: str = "auto",
    verbose: bool | str = "auto",
) -> pd.DataFrame:
    """Find the whole words whose vectors lie nearest to each of some words.

    A word's vector is the state of its token as the model's only word. The first call encodes
    the vocabulary, and later ones find it in the cache.

    Parameters
    ----------
    model : str or path
    words : str, or list of str
        Each must be one token. The error for one that is not shows its pieces.
    layer : int, list of int, "all" or "table", default=-1
        Several layers are averaged. "table" is the embedding table as stored.
    n_neighbors : int, default=10
    metric : {"cosine", "euclidean"}, default="cosine"
    vocabulary : list of str or None, default=None
        The words to search; those that are not one token are passed over. None is all whole words.
    special_tokens : bool, default=True
        Put the token between ``[CLS]`` and ``[SEP]``, or their like. Without them, as in the
        geometry paper, the upper layers' neighbours mean little.
    cache, device, verbose : as in :class:`skbert.BertLayerFeaturizer`

    Returns
    -------
    DataFrame
        ``word``, ``rank``, ``neighbor`` and ``distance``. A word is not its own neighbour.

    Examples
    --------
    >>> from skbert.geometry import nearest_words
    >>> found = nearest_words("google/bert_uncased_L-2_H-128_A-2", "monday", layer="table")
    >>> "tuesday" in found["neighbor"].tolist()
    True
    """
    check_count("n_neighbors", n_neighbors)
    options = {"special_tokens": special_tokens, "cache": cache, "device": device}
    space = _Space(model, words, layer, metric, vocabulary, verbose=verbose, **options)
    table = space.neighbors(n_neighbors).drop(columns="row")
    table.attrs["metric"] = metric
    return table


def project_words(
    model: Any,
    words: Any,
    *,
    layer: Any = -1,
    n_neighbors: int = 10,
    metric: str = "cosine",
    vocabulary: Any = None,
    special_tokens: bool = True,
    cache: Any = "auto",
    device: str = "auto",
    verbose: bool | str = "auto",
) -> pd.DataFrame:
    """Place some words and their nearest neighbours on their first two principal components.

    The parameters are those of :func:`nearest_words`; ``n_neighbors`` may be 0. Under "cosine" the
    vectors are projected at unit length.

    Returns
    -------
    DataFrame
        Indexed by word: ``x``, ``y``, whether it was ``chosen``, and the chosen word that it is
        ``near``. ``attrs["explained_variance_ratio"]`` holds the two components' shares.

    Examples
    --------
    >>> from skbert.geometry import project_words
    >>> model = "google/bert_uncased_L-2_H-128_A-2"
    >>> project_words(model, ["joy", "monday"], layer="table", n_neighbors=3).shape
    (8, 4)
    """
    check_count("n_neighbors", n_neighbors, least=0)
    options = {"special_tokens": special_tokens, "cache": cache, "device": device}
    searched = vocabulary if n_neighbors else []
    space = _Space(model, words, layer, metric, searched, verbose=verbose, **options)
    near: dict[int, str] = {}
    for word, row in space.queries.items():
        near.setdefault(row, word)
    names = dict(near)
    if n_neighbors:
        for found in space.neighbors(n_neighbors).sort_values("distance").itertuples():
            near.setdefault(found.row, found.word)
            names.setdefault(found.row, found.neighbor)
    if len(near) < 3:
        raise ValueError("A projection needs three words or more. Add words, or n_neighbors.")
    pca = PCA(2, svd_solver="full")
    points = pca.fit_transform(space.vectors[list(near)].astype(np.float64))
    index = pd.Index(list(names.values()), name="word")
    table = pd.DataFrame(points, index=index, columns=["x", "y"])
    table["chosen"] = [row in space.queries.values() for row in near]
    table["near"] = list(near.values())
    table.attrs["explained_variance_ratio"] = pca.explained_variance_ratio_.tolist()
    return table


class _Space:
    """The vectors of the words searched, and then of any queries that are not among them."""

    def __init__(
        self, model: Any, words: Any, layer: Any, metric: str, vocabulary: Any, **options: Any
    ) -> None:
        check_choice("metric", metric, ("cosine", "euclidean"))
        check_choice("special_tokens", options["special_tokens"], (True, False))
        checkpoint, words = open_checkpoint(model), _read_words(words, "words")
        if not words:
            raise ValueError("words is empty. Pass at least one.")
        sources = resolve_sources(layer, checkpoint.n_blocks, "layer")
        if TABLE in sources and len(sources) > 1:
            raise ValueError("The table cannot be averaged with layers. Pass layer='table' alone.")
        asked = require_ids(checkpoint, words)
        if vocabulary is None:
            searched = whole_words(checkpoint)
        else:
            given = _read_words(vocabulary, "vocabulary")
            pairs = zip(ids_of(checkpoint, given), given, strict=True)
            searched = {token: word for token, word in pairs if token is not None}
        row_of = {token: row for row, token in enumerate(dict.fromkeys([*searched, *asked]))}
        if sources == [TABLE]:
            vectors = embedding_table(checkpoint)[list(row_of)]
        else:
            vectors = lone_token_states(checkpoint, list(row_of), sources, **options).mean(axis=0)
        self.vectors = unit_rows(vectors) if metric == "cosine" else vectors
        self.queries = {word: row_of[token] for word, token in zip(words, asked, strict=True)}
        self._names, self._metric = list(searched.values()), metric

    def neighbors(self, n: int) -> pd.DataFrame:
        if not self._names:
            raise ValueError(
                "No word of vocabulary is one token of the model. Pass others, or None."
            )
        found = []
        for (word, row), near in zip(self.queries.items(), self._shortlists(n), strict=True):
            near = np.sort(near[near != row])
            squares = np.square(self.vectors[near] - self.vectors[row].astype(np.float64)).sum(1)
            distances = squares / 2 if self._metric == "cosine" else np.sqrt(squares)
            for rank, place in enumerate(np.argsort(distances, kind="stable")[:n], start=1):
                found.append((word, rank, self._names[near[place]], distances[place], near[place]))
        return pd.DataFrame(found, columns=["word", "rank", "neighbor", "distance", "row"])

    def _shortlists(self, n: int) -> Any:
        """Return candidates from FAISS. It works in float32, so the caller measures them again."""
        n_searched, length = len(self._names), n + _SPARE_CANDIDATES
        if length >= n_searched or not uses_faiss("exact"):
            return [np.arange(n_searched)] * len(self.queries)
        import faiss

        centred = self.vectors - self.vectors.mean(axis=0)
        return faiss.knn(centred[list(self.queries.values())], centred[:n_searched], int(length))[1]


def _read_words(words: Any, name: str) -> list[str]:
    if isinstance(words, pd.DataFrame):
        raise ValueError(f"{name} is a DataFrame. Pass one of its columns.")
    listed = [words] if isinstance(words, str) else list(words)
    for word in listed:
        if not isinstance(word, str):
            raise ValueError(f"{name} must hold strings; got {word!r:.60}.")
    return list(dict.fromkeys(listed))
