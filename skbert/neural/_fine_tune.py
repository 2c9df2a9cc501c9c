import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skbert.features import check_columns, check_input_features, record_columns
from skbert.neural._docstrings import with_shared_docs
from skbert.neural._predictors import NeuralClassifier, NeuralRegressor
from skbert.neural._tuning import DEFAULT_MODEL, EncoderTuning
from skbert.text import read_texts


class _OneTask(TransformerMixin, EncoderTuning):
    _reads_pairs: bool

    def transform(self, X: Any) -> np.ndarray:
        """Return the tuned embeddings that the head reads, as float32 of shape (n, d).

        With ``concat_embedding`` they are twice as wide.
        """
        return self._outputs(X, embed=True)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of ``transform`` ``tuned_0``, ``tuned_1`` and so on."""
        check_is_fitted(self)
        check_input_features(self, input_features)
        width = self.net_.module_.head.in_features
        return np.array([f"tuned_{unit}" for unit in range(width)], dtype=object)

    def _read_inputs(self, X: Any, *, reset: bool) -> np.ndarray:
        texts = read_texts(X, pairs=self.pairs if reset else self._reads_pairs)
        if reset:
            self._open_encoder(texts, n_parts=len(texts[0]))
            self._reads_pairs = bool(self.pairs)
            record_columns(self, X)
        check_columns(self, X)
        return self._tokenize(texts)

    def _module_class(self) -> type:
        from skbert.neural._tuned_nets import FineTuneModule

        return FineTuneModule

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = not self.pairs
        tags.transformer_tags.preserves_dtype = []
        return tags


@with_shared_docs
@dataclass(eq=False, repr=False, kw_only=True)
class BertFineTuneClassifier(_OneTask, NeuralClassifier):
    """Cut an encoder at a layer, and train it with a linear head to classify texts.

    ``X`` holds texts, or pairs with ``pairs=True``. The estimator has its own copy of the blocks
    up to ``layer`` and of the tokenizer, so once fitted it no longer needs ``model``.

    Parameters
    ----------
    model : str or path, default="google-bert/bert-base-uncased"
        A name on the Hugging Face hub, or a folder written by ``save_pretrained``.
    pooling : {"cls", "mean", "max", "last"}, default="cls"
        At layer 0, and in a causal model such as GPT-2, the first token sees nothing of the text.
    pairs : bool, default=False
        Read two columns, and encode each row as one sequence of two segments.
    {encoder}
    {mix_rate}
    {class_weight}
    {training}

    Attributes
    ----------
    classes_ : ndarray
    {fitted_encoder}
    {fitted}
    {fitted_mix}

    Examples
    --------
    >>> from skbert import BertFineTuneClassifier
    >>> model = BertFineTuneClassifier("google/bert_uncased_L-2_H-128_A-2", layer=1)
    >>> model = model.fit(["What a day!", "Never again."], ["glad", "cross"])
    >>> model.predict_proba(["Lovely."]).shape, model.transform(["Lovely."]).shape
    ((1, 2), (1, 128))
    """

    __module__ = "skbert"

    model: str | os.PathLike[str] = field(default=DEFAULT_MODEL, kw_only=False)


@with_shared_docs
@dataclass(eq=False, repr=False, kw_only=True)
class BertFineTuneRegressor(_OneTask, NeuralRegressor):
    """Cut an encoder at a layer, and train it with a linear head to give numbers for texts.

    It minimises the squared error of the standardised targets, of which there may be several.

    Parameters
    ----------
    model, pooling, pairs
        As in :class:`BertFineTuneClassifier`.
    {encoder}
    {mix_rate}
    {training}

    Attributes
    ----------
    {fitted_encoder}
    {fitted}
    {fitted_mix}

    Examples
    --------
    >>> from skbert import BertFineTuneRegressor
    >>> model = BertFineTuneRegressor("google/bert_uncased_L-2_H-128_A-2", layer=1)
    >>> model.fit(["What a day!", "Never again."], [4.5, 1.0]).predict(["Lovely."]).shape
    (1,)
    """

    __module__ = "skbert"

    model: str | os.PathLike[str] = field(default=DEFAULT_MODEL, kw_only=False)
