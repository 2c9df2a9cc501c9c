import copy
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from skbert.backends import describe_model, open_checkpoint
from skbert.encoder import EncoderSpec, ResolvedSpec, Tokenized, upgrade_window_rules
from skbert.features._columns import check_columns, check_input_features, record_columns
from skbert.features._tags import TextInputMixin
from skbert.text import Text, digests_of, read_texts, spelling_of
from skbert.utils.choices import check_choice
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.export_steps import TokenNgrams
from skbert.utils.readings import Reading, is_heard, tell

# A key is (first id + 1, or 0 for a lone token) << 32 | last id << 1 | whether both texts have it.
_FIRST_SHIFT = 32
# Until they are counted, the keys of a pair's second text also have this bit.
_IN_SECOND = 1 << 31
_TEXTS_AT_ONCE = 10_000


@dataclass(eq=False, repr=False)
class TokenNgramVectorizer(TextInputMixin, TransformerMixin, VersionedEstimator):
    """TF-IDF of the 1- and 2-grams of an encoder's tokens. It uses none of the encoder's weights.

    It equals ``TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)`` on the tokens, the special
    ones included, but it leaves out each 2-gram that only one text has: such 2-grams could be
    joined to rebuild that text. It keeps a copy of the tokenizer, so once fitted it no longer
    needs ``model``.

    Parameters
    ----------
    model : str or path, default="google-bert/bert-base-uncased"
    pairs : bool, default=False
        Read two columns. An n-gram that both texts have is then a feature of its own.
    bigrams : bool, default=True
        False keeps only the single tokens, which is better where pairs of them are mostly noise.
    max_features : int or None, default=None
        Keep only this many n-grams, those in the most rows.
    max_length : int or None, default=None
        Tokens to read of each text. None is 100,000, whatever the encoder itself takes.
    prefix, long_texts, revision
        As in :class:`BertLayerFeaturizer`.

    Attributes
    ----------
    ngrams_ : ndarray of shape (n_features,)
        An integer for each column. ``get_feature_names_out`` spells them.
    idf_ : ndarray of shape (n_features,)
    revision_ : str
    max_length_ : int

    Examples
    --------
    >>> from skbert import TokenNgramVectorizer
    >>> ngrams = TokenNgramVectorizer("google/bert_uncased_L-2_H-128_A-2")
    >>> ngrams.fit(["Not bad", "Not bad at all"]).get_feature_names_out().tolist()[-2:]
    ['[CLS] not', 'not bad']
    """

    __module__ = "skbert"
    _state_version = 3

    model: str | os.PathLike[str] = "google-bert/bert-base-uncased"
    _: KW_ONLY
    pairs: bool = False
    bigrams: bool = True
    max_features: int | None = None
    prefix: str = ""
    max_length: int | None = None
    long_texts: str = "truncate"
    revision: str | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the n-grams of the texts, and their weights."""
        return self._fit_keys(*self._prepare(X))

    def fit_transform(self, X: Any, y: Any = None) -> sparse.csr_array:
        """Do what ``fit`` and ``transform`` do, and tokenise once."""
        keys, digests = self._prepare(X)
        return self._fit_keys(keys, digests)._tfidf(keys)

    def transform(self, X: Any) -> sparse.csr_array:
        """Return a sparse row of length 1 for each text."""
        check_is_fitted(self, "idf_")
        texts = read_texts(X, pairs=self._fitted_spec().pairs)
        check_columns(self, X)
        keys = self._keys(texts)
        table = self._damped_counts(keys)
        distances = self._distances(table, keys) if is_heard() else None
        tell(Reading(self, rows := self._weighted(table), distances))
        return rows

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name each column by its tokens, with " (both)" if both texts of a pair have them."""
        check_is_fitted(self, "idf_")
        check_input_features(self, input_features)
        tokenizer = self._fitted_spec().tokenizer
        firsts, rest = np.divmod(self.ngrams_, 1 << _FIRST_SHIFT)
        before, last = (
            tokenizer.names(ids.tolist()) for ids in (np.maximum(firsts - 1, 0), rest >> 1)
        )
        parts = zip(firsts > 0, before, last, rest & 1, strict=True)
        names = [
            (f"{a} {b}" if two else b) + (" (both)" if both else "") for two, a, b, both in parts
        ]
        return np.array(names, dtype=object)

    def _prepare(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Pin the tokenizer. Return each row's keys, and the digests of its first and last text."""
        check_choice("bigrams", self.bigrams, (True, False))
        limit = self.max_features
        if limit is not None and not (isinstance(limit, Integral) and limit >= 1):
            raise ValueError(f"max_features must be None or an int, 1 or more; got {limit!r}.")
        texts = read_texts(X, pairs=self.pairs)
        checkpoint = open_checkpoint(self.model, self.revision)
        spec = EncoderSpec.of(self).resolve(checkpoint, runs_model=False, device="cpu")
        self._spec, self._files = spec.to_stored(), describe_model(checkpoint, checkpoint.n_blocks)
        self.revision_, self.max_length_ = checkpoint.revision, spec.max_length
        record_columns(self, X)
        self._spelling = spelling_of(texts)
        digests = [digests_of((text[side],) for text in texts) for side in (0, -1)]
        return self._keys(texts), np.column_stack(digests)

    def _fitted_spec(self) -> ResolvedSpec:
        return ResolvedSpec.from_stored(self._spec, self._files)

    def _keys(self, texts: Sequence[Text]) -> np.ndarray:
        spec = replace(self._fitted_spec(), ignores_segments=True)
        keys, too_long = np.empty(len(texts), dtype=object), np.zeros(len(texts), dtype=bool)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            for row, text in enumerate(spec.tokenize(texts[start : start + _TEXTS_AT_ONCE]), start):
                keys[row], too_long[row] = _keys_of(text, is_pair=spec.pairs), text.too_long
        spec.report_long_texts(texts, too_long)
        return keys

    def _fit_keys(self, keys: np.ndarray, digests: np.ndarray) -> Self:
        distinct = _vocabulary(keys, digests)
        distinct = distinct if self.bigrams else distinct[distinct < 1 << _FIRST_SHIFT]
        if not len(distinct):
            raise ValueError("The texts have no tokens. Check that X holds the right column.")
        n_rows = np.bincount(_count(keys, distinct).indices, minlength=len(distinct))
        kept = np.sort(np.argsort(-n_rows, kind="stable")[: self.max_features])
        self.ngrams_, self.idf_ = distinct[kept], np.log((1 + len(keys)) / (1 + n_rows[kept])) + 1
        return self

    def _tfidf(self, keys: np.ndarray) -> sparse.csr_array:
        return self._weighted(self._damped_counts(keys))

    def _damped_counts(self, keys: np.ndarray) -> sparse.csr_array:
        table = _count(keys, self.ngrams_)
        table.data = 1 + np.log(table.data)
        return table

    def _weighted(self, table: sparse.csr_array) -> sparse.csr_array:
        """Turn counts into TF-IDF, in place."""
        table.data *= self.idf_[table.indices]
        rows = _rows_of(table)
        table.data /= np.sqrt(np.bincount(rows, table.data**2))[rows]
        return table

    def _distances(self, table: sparse.csr_array, keys: np.ndarray) -> np.ndarray:
        """A text is near the training texts if many of its n-grams are common among them."""
        weights = table.data * _familiarity(self.idf_[table.indices])
        sums = np.bincount(_rows_of(table), weights, len(keys))
        return -sums / np.sqrt([max(len(row), 1) for row in keys])

    def __skbert_export__(self) -> TokenNgrams:
        weights = self.idf_, _familiarity(self.idf_)
        return TokenNgrams(self._fitted_spec(), self.ngrams_, *weights, spelling=self._spelling)

    def __skbert_tokens__(self, text: Text) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
        """Return the tokens' offsets, their sides in a pair, and their shares of the text's row."""
        spec = replace(self._fitted_spec(), ignores_segments=True, pooling=None)
        (tokens,) = spec.tokenize([text])
        keys = np.empty(1, dtype=object)
        keys[0] = flat = _keys_of(tokens, is_pair=spec.pairs)
        owners, start = [], 0
        for window in tokens.windows:  # the two tokens of a 2-gram get half of it each
            own, start = start + np.arange(len(window.ids)), start + len(window.ids)
            owners.append([np.r_[own, own[:-1]], np.r_[own, own[1:]]])
        first, last = np.hstack(owners)
        columns, is_known = _look_up(flat, self.ngrams_)
        counts = np.bincount(columns[is_known], minlength=len(self.ngrams_))
        halves = (
            is_known * self._tfidf(keys).toarray()[0, columns] / np.maximum(counts[columns], 1) / 2
        )
        cells = np.r_[first, last], np.r_[columns, columns]
        shares = sparse.csr_array((np.r_[halves, halves], cells), shape=(start, len(counts)))
        offsets = np.concatenate([window.offsets for window in tokens.windows])
        return offsets, (flat[first == last] & _IN_SECOND > 0).astype(int), shares

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 2:
            upgrade_window_rules(state)
        if version < 3 and "idf_" in state:
            state["_spelling"] = None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "idf_")


class TokenizedRows:
    """Rows that are tokenised once, for a vectorizer to be fitted on many parts of them."""

    def __init__(self, vectorizer: TokenNgramVectorizer, X: Any) -> None:
        self._vectorizer = clone(vectorizer)
        self._keys, self._digests = self._vectorizer._prepare(X)

    def fit(self, rows: Any, *, bigrams: bool = True) -> TokenNgramVectorizer:
        vectorizer = copy.copy(self._vectorizer).set_params(bigrams=bigrams)
        return vectorizer._fit_keys(self._keys[rows], self._digests[rows])

    def transform(self, fitted: TokenNgramVectorizer, rows: Any) -> sparse.csr_array:
        return fitted._tfidf(self._keys[rows])

    def distances(self, train: Any, test: Any) -> np.ndarray:
        fitted, keys = self.fit(train, bigrams=self._vectorizer.bigrams), self._keys[test]
        return fitted._distances(fitted._damped_counts(keys), keys)


def _familiarity(idf: np.ndarray) -> np.ndarray:
    """Return the fourth root of the share of rows that have an n-gram; or 0 if all have it."""
    return np.exp((1 - idf) / 4) * (idf > 1)


def _rows_of(table: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))


def _keys_of(text: Tokenized, *, is_pair: bool) -> np.ndarray:
    found = []
    for window in text.windows:
        ids = window.ids.astype(np.int64)
        keys = np.concatenate([ids << 1, (ids[:-1] + 1) << _FIRST_SHIFT | ids[1:] << 1])
        if is_pair and len(ids):
            # Not every model has segments, but a separator ends the first text.
            is_second = np.cumsum(np.isin(ids, ids[1:][window.special[1:]][:1])) > 0
            is_second = np.concatenate([is_second, is_second[1:]])
            keys |= np.isin(keys, keys[is_second]) & np.isin(keys, keys[~is_second])
            keys |= is_second * _IN_SECOND
        found.append(keys)
    return found[0] if len(found) == 1 else np.concatenate(found)


def _vocabulary(keys: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """Return the distinct 1-grams, and the 2-grams of two texts or more. Duplicates count once."""
    flat, rows = np.concatenate(keys), np.repeat(np.arange(len(keys)), [len(row) for row in keys])
    texts = digests[rows, (flat & _IN_SECOND > 0).astype(np.int8)]
    places, distinct = pd.factorize(flat & ~_IN_SECOND)
    one_text = np.empty(len(distinct), dtype=np.int64)
    one_text[places] = texts
    is_shared = np.bincount(places[texts != one_text[places]], minlength=len(distinct)) > 0
    return np.sort(distinct[is_shared | (distinct < 1 << _FIRST_SHIFT)])


def _look_up(keys: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each key's column, and whether it has one."""
    keys = keys & ~_IN_SECOND
    places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    return places, known[places] == keys


def _count(keys: np.ndarray, known: np.ndarray) -> sparse.csr_array:
    places, is_known = _look_up(np.concatenate(keys), known)
    ends = np.r_[0, np.cumsum(is_known)][np.r_[0, np.cumsum([len(row) for row in keys])]]
    # liblinear takes only 32-bit indices.
    parts = np.ones(ends[-1]), places[is_known].astype(np.int32), ends.astype(np.int32)
    table = sparse.csr_array(parts, shape=(len(keys), len(known)))
    table.sum_duplicates()
    return table
