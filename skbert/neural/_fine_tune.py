import os
import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skbert._choices import check_choice
from skbert._target import CLASSES
from skbert.backends import open_checkpoint
from skbert.exceptions import DataWarning
from skbert.features import check_columns, check_input_features, record_columns
from skbert.neural._auto import AUTOMATIC, RECOMMENDED, auto_settings, has_few_rows
from skbert.neural._docstrings import with_shared_docs
from skbert.neural._predictors import NeuralClassifier, NeuralRegressor
from skbert.neural._probe_head import set_head_to_probe
from skbert.neural._tuning import DEFAULT_MODEL, EncoderTuning
from skbert.text import read_texts

if TYPE_CHECKING:
    from skbert.training import Net, Rows

_ROWS_CHECKED = 256


@dataclass(eq=False, repr=False, kw_only=True)
class _OneTask(TransformerMixin, EncoderTuning):
    _automatic = AUTOMATIC
    _poolings = (*EncoderTuning._poolings, "mean_max", "auto")

    head_init: str = "random"
    loss: str = "head"
    embedding_learning_rate: float | str | None = None
    head_weight_decay: float | str | None = None
    sparse_updates: bool = False
    encoder_dropout: bool = True
    group_by_length: bool = False

    _reads_pairs: bool = field(init=False)

    @classmethod
    def recommended(cls, model: str | os.PathLike[str] = DEFAULT_MODEL, **overrides: Any) -> Self:
        """Return an estimator whose settings work from a few rows a class to very many.

        The head starts from the frozen layer's probe. The rates, the batch size, the epochs and
        the pooling are "auto", and follow the rows, the depth and the width.

        Parameters
        ----------
        model : str or path, default="google-bert/bert-base-uncased"
        **overrides
            Any other parameter, such as ``layer=2`` or ``pairs=True``.
        """
        return cls(model=model, **RECOMMENDED | overrides)

    def transform(self, X: Any) -> np.ndarray:
        """Return the tuned embeddings that the head reads, as float32 of shape (n, d).

        ``concat_embedding`` and ``pooling="mean_max"`` each make them twice as wide.
        """
        return self._outputs(X, embed=True)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of ``transform`` ``tuned_0``, ``tuned_1`` and so on."""
        check_is_fitted(self)
        check_input_features(self, input_features)
        width = self.net_.module_.head.in_features
        return np.array([f"tuned_{unit}" for unit in range(width)], dtype=object)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("head_init", self.head_init, ("random", "probe"))
        check_choice("loss", self.loss, ("head", "contrastive", "auto"))
        for name in ("sparse_updates", "encoder_dropout", "group_by_length"):
            check_choice(name, getattr(self, name), (True, False))

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> "Rows":
        rows = super()._read_rows(X, y, sample_weight)
        if self.loss == "contrastive" and not self._may_contrast():
            raise ValueError(
                "loss='contrastive' needs one label a row, head_init='probe' and "
                "early_stopping=False. Change those, or set loss='auto'."
            )
        n_rows = np.count_nonzero(rows.weights.reshape(len(rows), -1).any(axis=1))
        for name, value in self._auto_settings(int(n_rows)).items():
            setattr(
                self, f"{name}_", value if getattr(self, name) == "auto" else getattr(self, name)
            )
        self._architecture |= {
            "pooling": str(self._setting("pooling")),
            "standardize": self.head_init == "probe",
            "encoder_dropout": bool(self.encoder_dropout),
        }
        return rows

    def _auto_settings(self, n_rows: int) -> dict[str, Any]:
        width = open_checkpoint(self.model, self.revision_).width
        n_outputs, loss = self._architecture["n_outputs"], self.loss
        if loss == "auto":
            is_few = has_few_rows(n_rows, n_outputs) and self.layer_ > 0
            loss = "contrastive" if is_few and self._may_contrast() else "head"
        return auto_settings(n_rows, n_outputs, self.layer_, width, loss)

    def _may_contrast(self) -> bool:
        return self._kind == CLASSES and self.head_init == "probe" and not self.early_stopping

    def _set_first_weights(self, net: "Net", rows: "Rows") -> None:
        if self.head_init == "probe":
            set_head_to_probe(net, rows, self._kind)

    def _set_last_weights(self, net: "Net", rows: "Rows") -> None:
        if self._setting("loss") == "contrastive":  # which trains no head
            set_head_to_probe(net, rows, self._kind, again=True)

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
    up to ``layer`` and of the tokenizer, so once fitted it no longer needs ``model``. The
    defaults are the geometry paper's; start from ``recommended`` instead.

    Parameters
    ----------
    model : str or path, default="google-bert/bert-base-uncased"
        A name on the Hugging Face hub, or a folder written by ``save_pretrained``.
    pooling : {"cls", "mean", "max", "last", "mean_max", "auto"}, default="cls"
        At layer 0, and in a causal model such as GPT-2, the first token sees nothing of the text.
        "mean_max" puts those two side by side.
    pairs : bool, default=False
        Read two columns, and encode each row as one sequence of two segments.
    {encoder}
    {one_task}
    {mix_rate}
    {class_weight}
    {training}

    Attributes
    ----------
    classes_ : ndarray
    {fitted_encoder}
    {fitted_auto}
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

    def _train(self, rows: "Rows") -> None:
        super()._train(rows)
        if self.head_init == "probe" and self._kind == CLASSES:
            self._warn_if_constant(rows)

    def _warn_if_constant(self, rows: "Rows") -> None:
        """Try training rows, each class in turn, until two get different answers."""
        turns = pd.Series(rows.y).groupby(rows.y).cumcount().to_numpy()
        answers: set[int] = set()
        for logits in self.net_.outputs(rows.X[np.argsort(turns, kind="stable")[:_ROWS_CHECKED]]):
            answers.update(logits.argmax(axis=-1).ravel().tolist())
            if len(answers) > 1:
                return
        message = (
            "The model gives its training texts one class only ({label}). "
            "Check that the texts differ and that the labels belong to them. If the other classes "
            "are rare, set {option:'balanced'}."
        )
        label = str(self.classes_[answers.pop()])
        warnings.warn(DataWarning(message, label=label, option="class_weight"), stacklevel=4)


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
    {one_task}
    {mix_rate}
    {training}

    Attributes
    ----------
    {fitted_encoder}
    {fitted_auto}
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
