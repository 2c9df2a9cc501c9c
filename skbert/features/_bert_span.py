from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skbert.backends import Checkpoint
from skbert.encoder import SPAN_POOLINGS, EncoderSpec, ResolvedSpec, SpanBatch, encode_spans
from skbert.exceptions import InputError
from skbert.features._frozen import FrozenFeaturizer
from skbert.features._output import wants_table
from skbert.text import Spans, read_spans
from skbert.utils.choices import check_choice
from skbert.utils.layer_axis import with_layers


@dataclass(eq=False, repr=False)
class BertSpanFeaturizer(FrozenFeaturizer):
    """Turn words or phrases into their hidden states in context, at any layer of a frozen encoder.

    A row is a text and the character offsets of a span in it, as in ``text[start:end]``. Each
    distinct text is encoded once, however many rows point into it.

    Parameters
    ----------
    model : str or path, default="google-bert/bert-base-uncased"
        A name on the Hugging Face hub, or a folder written by ``save_pretrained``.
    layer : int, list of int or "all", default=-1
        0 is the embedding output and ``k`` the output of block ``k``; a negative number counts
        from the end. A list or "all" adds a layer axis to the output.
    pooling : {"mean", "first", "last", "max"}, default="mean"
        How the tokens that overlap a span become one vector.
    normalize : bool, default=False
        Scale each output vector to unit length.
    prefix : str, default=""
        Goes before every text and window. Offsets do not count it.
    max_length : int or None, default=None
        Tokens in a window, special ones included. None is the most that the model takes. In a
        longer text, each span is read from a window around it.
    cache, device, precision, revision, n_jobs, verbose : as in :class:`BertLayerFeaturizer`
        The cache holds the texts' token states, and so serves other spans and poolings too.

    Attributes
    ----------
    revision_, layers_, n_layers_, hidden_size_, max_length_ : as in :class:`BertLayerFeaturizer`
    n_features_in_ : int
        Set only when ``X`` is a table.
    feature_names_in_ : ndarray of str
        Set only when ``X`` has string column names.

    Examples
    --------
    >>> from skbert import BertSpanFeaturizer
    >>> X = [("We sat on the bank.", 14, 18), ("The bank has closed.", 4, 8)]
    >>> BertSpanFeaturizer("google/bert_uncased_L-2_H-128_A-2", layer="all").fit_transform(X).shape
    (2, 3, 128)
    """

    __module__ = "skbert"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the spans and the parameters, and pin the model's version. No text is encoded.

        Parameters
        ----------
        X : DataFrame, array or list of tuples
            The columns ``text``, ``start`` and ``end``: by name if a DataFrame has those, and
            otherwise by position.
        y : ignored
        """
        self._check_parameters()
        return self._fit(X, [(text,) for text in read_spans(X).texts])

    def transform(self, X: Any) -> Any:
        """Encode spans. Safe to call from many threads.

        Parameters
        ----------
        X : DataFrame, array or list of tuples

        Returns
        -------
        ndarray of shape (n, d) or (n, n_layers, d)
            As a DataFrame, several layers stand side by side.
        """
        check_is_fitted(self)
        self._check_parameters()
        spans, layers = read_spans(X), self._layers()
        vectors = np.empty((len(spans), len(layers), self.hidden_size_), np.float32)
        for rows, states in span_batches(self, spans):
            vectors[rows] = states
        if wants_table(self) or isinstance(self.layer, Integral):
            return vectors.reshape(len(vectors), -1)
        return with_layers(vectors, layers, self.n_layers_ - 1)

    def _check_parameters(self) -> None:
        check_choice("pooling", self.pooling, SPAN_POOLINGS)
        super()._check_parameters()

    def _resolve_spec(self, checkpoint: Checkpoint) -> ResolvedSpec:
        if not checkpoint.tokenizer.has_offsets:
            raise InputError(
                "The tokenizer of {model!r} does not tell where its tokens lie in a text, so it "
                "cannot find spans. Choose a model that has a tokenizer.json.",
                model=checkpoint.source,
                option="model",
            )
        # The encoder returns token states, which encode_spans then pools.
        return EncoderSpec.of(self).resolve(checkpoint, pooling=None, special_tokens=False)


def span_batches(featurizer: BertSpanFeaturizer, spans: Spans) -> Iterator[SpanBatch]:
    """Yield a fitted featurizer's output in batches, to save memory."""
    encoder = featurizer._encoder(featurizer._fitted_checkpoint())
    for rows, states in encode_spans(encoder, spans, featurizer._layers(), featurizer.pooling):
        yield SpanBatch(rows, featurizer._normalized(states))
