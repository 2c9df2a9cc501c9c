import os
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skbert.encoder import read_texts
from skbert.features._columns import check_columns, check_input_features, record_columns
from skbert.neural._docstrings import with_shared_docs
from skbert.neural._predictors import NeuralClassifier, NeuralRegressor
from skbert.neural._tuning import EncoderTuning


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

    def __init__(
        self,
        model: str | os.PathLike[str] = "google-bert/bert-base-uncased",
        *,
        layer: int = -1,
        pooling: str = "cls",
        mix: str | None = None,
        concat_embedding: bool = False,
        dropout: float = 0.1,
        layer_decay: float = 1.0,
        freeze: int = 0,
        lr_schedule: str = "constant",
        warmup: float = 0.0,
        max_grad_norm: float | None = None,
        accumulate: int = 1,
        prefix: str = "",
        pairs: bool = False,
        max_length: int | None = None,
        long_texts: str = "truncate",
        precision: str = "float32",
        revision: str | None = None,
        learning_rate: float = 2**-17,
        head_learning_rate: float | None = None,
        batch_size: int = 16,
        max_epochs: int = 6,
        mix_learning_rate: float | str = "auto",
        class_weight: Any = None,
        weight_decay: float = 0.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        patience: int = 2,
        checkpoint: str | os.PathLike[str] | None = None,
        callbacks: list[Any] | None = None,
        device: str = "auto",
        random_state: Any = 0,
        verbose: bool | str = "auto",
    ) -> None:
        self.model = model
        self.layer = layer
        self.pooling = pooling
        self.mix = mix
        self.concat_embedding = concat_embedding
        self.dropout = dropout
        self.layer_decay = layer_decay
        self.freeze = freeze
        self.lr_schedule = lr_schedule
        self.warmup = warmup
        self.max_grad_norm = max_grad_norm
        self.accumulate = accumulate
        self.prefix = prefix
        self.pairs = pairs
        self.max_length = max_length
        self.long_texts = long_texts
        self.precision = precision
        self.revision = revision
        self.learning_rate = learning_rate
        self.head_learning_rate = head_learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.mix_learning_rate = mix_learning_rate
        self.class_weight = class_weight
        self.weight_decay = weight_decay
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.checkpoint = checkpoint
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose


@with_shared_docs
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

    def __init__(
        self,
        model: str | os.PathLike[str] = "google-bert/bert-base-uncased",
        *,
        layer: int = -1,
        pooling: str = "cls",
        mix: str | None = None,
        concat_embedding: bool = False,
        dropout: float = 0.1,
        layer_decay: float = 1.0,
        freeze: int = 0,
        lr_schedule: str = "constant",
        warmup: float = 0.0,
        max_grad_norm: float | None = None,
        accumulate: int = 1,
        prefix: str = "",
        pairs: bool = False,
        max_length: int | None = None,
        long_texts: str = "truncate",
        precision: str = "float32",
        revision: str | None = None,
        learning_rate: float = 2**-17,
        head_learning_rate: float | None = None,
        batch_size: int = 16,
        max_epochs: int = 6,
        mix_learning_rate: float | str = "auto",
        weight_decay: float = 0.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        patience: int = 2,
        checkpoint: str | os.PathLike[str] | None = None,
        callbacks: list[Any] | None = None,
        device: str = "auto",
        random_state: Any = 0,
        verbose: bool | str = "auto",
    ) -> None:
        self.model = model
        self.layer = layer
        self.pooling = pooling
        self.mix = mix
        self.concat_embedding = concat_embedding
        self.dropout = dropout
        self.layer_decay = layer_decay
        self.freeze = freeze
        self.lr_schedule = lr_schedule
        self.warmup = warmup
        self.max_grad_norm = max_grad_norm
        self.accumulate = accumulate
        self.prefix = prefix
        self.pairs = pairs
        self.max_length = max_length
        self.long_texts = long_texts
        self.precision = precision
        self.revision = revision
        self.learning_rate = learning_rate
        self.head_learning_rate = head_learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.mix_learning_rate = mix_learning_rate
        self.weight_decay = weight_decay
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.checkpoint = checkpoint
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose
