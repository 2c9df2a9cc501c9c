"""Word analogies by vector arithmetic, at every layer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from skbert.backends import open_checkpoint
from skbert.geometry._files import read_questions
from skbert.geometry._states import (
    TABLE,
    check_count,
    embedding_table,
    lone_token_states,
    resolve_sources,
    unit_rows,
)
from skbert.geometry._vocabulary import ids_of, whole_words
from skbert.utils.choices import check_choice
from skbert.utils.progress import progress_bar

_WORDS = ["a", "b", "c", "d"]
# The places of the word subtracted, the two added, and the answer.
_DIRECTIONS = {"forward": [0, 1, 2, 3], "backward": [1, 0, 3, 2]}
_QUESTIONS_PER_BLOCK = 1024


@dataclass(frozen=True)
class AnalogyRanks:
    """What :func:`evaluate_analogies` returns.

    Its methods share three options. ``direction`` is "forward" (b - a + c, for d), "backward"
    (a - b + d, for c) or "both". ``query_words`` keeps a question's other three words among the
    candidates. ``shared`` keeps only the questions that the baseline can answer too; otherwise
    the rest count as its misses.

    Attributes
    ----------
    questions : DataFrame
        Every question: ``section``, ``a``, ``b``, ``c``, ``d``, and whether it is ``usable``,
        which means that each word is one token.
    n_questions, n_usable : int
    """

    __module__ = "skbert.geometry"

    questions: pd.DataFrame = field(repr=False)
    n_questions: int
    n_usable: int
    _ranks: dict[tuple[str, bool], pd.DataFrame] = field(repr=False)

    def ranks(
        self, *, direction: str = "forward", query_words: bool = False, shared: bool = False
    ) -> pd.DataFrame:
        """Return the answer's rank, from 1, for each usable question and each layer.

        The index is that of ``questions``. The baseline has NaN where it lacks a word.
        """
        check_choice("direction", direction, (*_DIRECTIONS, "both"))
        check_choice("query_words", query_words, (True, False))
        directions = _DIRECTIONS if direction == "both" else [direction]
        ranks = pd.concat([self._ranks[name, bool(query_words)] for name in directions])
        return ranks.dropna() if shared else ranks

    def top_k(self, max_k: int = 100, **options: Any) -> pd.DataFrame:
        """Return the share of answers among the ``k`` nearest, for ``k`` from 1 to ``max_k``."""
        check_count("max_k", max_k)
        ranks = self.ranks(**options)
        index = pd.RangeIndex(1, max_k + 1, name="k")
        return pd.DataFrame([(ranks <= k).mean() for k in index], index=index)

    def by_section(self, k: int = 1, **options: Any) -> pd.DataFrame:
        """Return each section's share of answers among the ``k`` nearest, and its size."""
        check_count("k", k)
        ranks = self.ranks(**options)
        sections = self.questions.section[ranks.index].to_numpy()
        groups = (ranks <= k).groupby(sections, sort=False)
        return groups.mean().assign(questions=groups.size()).rename_axis(index="section")


def evaluate_analogies(
    model: Any,
    questions: Any,
    *,
    layers: Any = "all",
    special_tokens: bool = True,
    candidates: str = "tokens",
    baseline: Any = None,
    baseline_size: int = 30_000,
    cache: Any = "auto",
    device: str = "auto",
    verbose: bool | str = "auto",
) -> AnalogyRanks:
    """Rank the answers to "a is to b as c is to d" by their cosine with b - a + c.

    A word's vector is the state of its token as the model's only word, at unit length. A
    question is used only if each of its words is one token. A tie counts against the answer.

    Parameters
    ----------
    model : str or path
    questions : path, or rows of four words
        A file in word2vec's format: ": name" starts a section, and other lines hold four words.
        A DataFrame may have the columns ``section``, ``a``, ``b``, ``c`` and ``d``.
    layers : "all", int or list, default="all"
        "table" names the embedding table as stored, which "all" includes.
    special_tokens : bool, default=True
        Put the token between ``[CLS]`` and ``[SEP]``, or their like. The geometry paper's
        figure needs False, which is a third of the work.
    candidates : {"tokens", "words"}, default="tokens"
        Rank among the whole vocabulary, or among its whole words.
    baseline : mapping, gensim KeyedVectors or None, default=None
        Word vectors to rank beside the layers, most frequent first. A word that it lacks is
        looked up in lower case.
    baseline_size : int, default=30000
        Its candidates are its first words, this many, and the words of the usable questions.
    cache, device, verbose : as in :class:`skbert.BertLayerFeaturizer`

    Examples
    --------
    >>> from skbert.geometry import evaluate_analogies
    >>> questions = ["man woman king queen", "man woman xylophonist xylophonist"]
    >>> found = evaluate_analogies("google/bert_uncased_L-2_H-128_A-2", questions, layers="table")
    >>> found
    AnalogyRanks(n_questions=2, n_usable=1)
    >>> found.top_k(10).shape
    (10, 1)
    """
    check_choice("special_tokens", special_tokens, (True, False))
    check_choice("candidates", candidates, ("tokens", "words"))
    check_count("baseline_size", baseline_size, least=0)
    table, checkpoint = read_questions(questions), open_checkpoint(model)
    sources = resolve_sources(layers, checkpoint.n_blocks, "layers")
    if isinstance(layers, str) and layers == "all":
        sources.insert(0, TABLE)
    words = pd.unique(table[_WORDS].to_numpy().ravel()).tolist()
    id_of = dict(zip(words, ids_of(checkpoint, words), strict=True))
    table["usable"] = table[_WORDS].map(lambda word: id_of[word] is not None).all(axis=1)
    usable = table.loc[table.usable, _WORDS]
    if usable.empty:
        refused = [word for word, token in id_of.items() if token is None][:5]
        raise ValueError(
            f"None of the {len(table)} questions is four single tokens of {checkpoint.source!r}: "
            f"words such as {refused} are not one. Check the model's language and case."
        )
    extra = (
        {} if baseline is None else {"baseline": _rank_baseline(baseline, baseline_size, usable)}
    )

    asked = usable.map(id_of.get).to_numpy(dtype=np.intp)
    everything = range(checkpoint.tokenizer.vocabulary_size)
    ids = np.union1d(everything if candidates == "tokens" else list(whole_words(checkpoint)), asked)
    numbered = [source for source in sources if source != TABLE]
    vectors = {TABLE: embedding_table(checkpoint)[ids]} if TABLE in sources else {}
    if numbered:
        options = {"cache": cache, "device": device, "verbose": verbose}
        states = lone_token_states(
            checkpoint, ids.tolist(), numbered, special_tokens=bool(special_tokens), **options
        )
        vectors.update(zip(numbered, states, strict=True))
    found = {}
    with progress_bar(verbose, total=len(sources), description="Ranking", unit="layer") as bar:
        for source in sources:
            found[source] = _rank(vectors[source], np.searchsorted(ids, asked))
            bar.update()
    found |= extra
    ranks = {
        key: pd.DataFrame(
            {source: columns[key] for source, columns in found.items()}, index=usable.index
        ).rename_axis(columns="layer")
        for key in found[sources[0]]
    }
    return AnalogyRanks(table, len(table), len(usable), ranks)


def _rank(vectors: np.ndarray, questions: np.ndarray) -> dict[tuple[str, bool], np.ndarray]:
    """Return the ranks by direction, and by whether the query words compete.

    Questions share few words, and a query's products are sums of its three words' products. So
    each word meets the candidates once, not each question.
    """
    import torch

    units = torch.from_numpy(unit_rows(vectors))
    ranks: dict[tuple[str, bool], list[Any]] = {}
    for start in range(0, len(questions), _QUESTIONS_PER_BLOCK):
        block = torch.tensor(questions[start : start + _QUESTIONS_PER_BLOCK])
        words, places = block.unique(return_inverse=True)
        products = (units[words] @ units.T).numpy()
        for direction, order in _DIRECTIONS.items():
            for (a, b, c, _), ids in zip(
                places[:, order].tolist(), block[:, order].tolist(), strict=True
            ):
                scores = products[b] - products[a]
                scores += products[c]
                is_ahead = scores >= scores[ids[3]]
                rank = np.count_nonzero(is_ahead)
                n_query_words = sum(bool(is_ahead[word]) for word in set(ids[:3]) - {ids[3]})
                ranks.setdefault((direction, True), []).append(rank)
                ranks.setdefault((direction, False), []).append(rank - n_query_words)
    return {key: np.array(values) for key, values in ranks.items()}


def _rank_baseline(baseline: Any, size: int, questions: pd.DataFrame) -> dict[Any, np.ndarray]:
    if not (isinstance(baseline, Mapping) or hasattr(baseline, "index_to_key")):
        raise TypeError(
            "baseline must map words to vectors, or be gensim's KeyedVectors (a model's .wv); "
            f"got {type(baseline).__name__}."
        )
    known = getattr(baseline, "key_to_index", baseline)
    spelled = questions.map(lambda word: word if word in known else word.lower())
    is_answered = spelled.map(known.__contains__).all(axis=1).to_numpy()
    if not is_answered.any():
        raise ValueError("The baseline has all four words of no usable question. Check its words.")
    frequent = islice(getattr(baseline, "index_to_key", baseline), size)
    needed = (word for word in spelled.to_numpy().ravel() if word in known)
    row_of = {word: row for row, word in enumerate(dict.fromkeys([*frequent, *needed]))}
    vectors = [np.asarray(baseline[word], dtype=np.float32) for word in row_of]
    for word, vector in zip(row_of, vectors, strict=True):
        if vector.ndim != 1 or vector.shape != vectors[0].shape or not np.isfinite(vector).all():
            raise ValueError(
                f"The baseline's vectors must be finite and of one length; that of {word!r} is not."
            )
    asked = spelled[is_answered].map(row_of.get).to_numpy(dtype=np.intp)
    ranks = {}
    for key, values in _rank(np.stack(vectors), asked).items():
        ranks[key] = np.full(len(questions), np.nan)
        ranks[key][is_answered] = values
    return ranks
