import os
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skbert.backends import open_checkpoint
from skbert.exceptions import DataWarning
from skbert.features import TextInputMixin, check_columns, check_input_features, record_columns
from skbert.neural._auto import adapt_to_parameters, auto_settings, has_few_rows, student_settings
from skbert.neural._base import arrays_of
from skbert.neural._docstrings import with_shared_docs
from skbert.neural._predictors import NeuralClassifier, NeuralRegressor
from skbert.neural._probe_head import set_head_to_probe
from skbert.neural._soft_labels import SoftLabels
from skbert.neural._tuning import DEFAULT_MODEL, EncoderTuning
from skbert.text import read_texts, spelling_of
from skbert.utils.export_steps import FineTunedEncoder
from skbert.utils.readings import Reading, is_heard, tell
from skbert.utils.warnings import warn

if TYPE_CHECKING:
    from skbert.training import Net, Rows

_ROWS_CHECKED = 256
_PAPER: dict[str, Any] = {
    "pooling": "cls",
    "prefix": "",
    "head_init": "random",
    "loss": "head",
    "learning_rate": 2**-17,
    "head_learning_rate": None,
    "embedding_learning_rate": None,
    "head_weight_decay": None,
    "batch_size": 16,
    "max_epochs": 6,
    "lr_schedule": "constant",
    "warmup": 0.0,
    "max_grad_norm": None,
    "dropout": 0.1,
    "encoder_dropout": True,
    "sparse_updates": False,
    "group_by_length": False,
}


@dataclass(eq=False, repr=False, kw_only=True)
class FineTuner(TextInputMixin, TransformerMixin, EncoderTuning):
    """What the fine-tuned classifier and regressor share."""

    _automatic = (
        "pooling", "loss", "learning_rate", "head_learning_rate", "embedding_learning_rate",
        "head_weight_decay", "batch_size", "max_epochs",
    )  # fmt: skip
    _first_defaults = _PAPER
    _poolings = (*EncoderTuning._poolings, "mean_max", "auto")
    _soft_labels = None  # a student has them while it is fitted

    pooling: str = "auto"
    batch_size: int | str = "auto"
    dropout: float = 0.0
    max_grad_norm: float | None = 1.0
    head_init: str = "probe"
    loss: str = "auto"
    embedding_learning_rate: float | str | None = "auto"
    head_weight_decay: float | str | None = "auto"
    sparse_updates: bool = True
    encoder_dropout: bool = False
    group_by_length: bool = True

    @classmethod
    def from_paper(cls, model: str | os.PathLike[str] = DEFAULT_MODEL, **overrides: Any) -> Self:
        """Return an estimator with the geometry paper's settings, which need thousands of rows.

        A random head reads the first token, with a dropout of 0.1. AdamW trains everything at a
        constant rate of 2**-17, for 6 epochs in batches of 16. The paper also cut its texts to 32
        tokens: pass ``max_length=32`` for that.

        Parameters
        ----------
        model : str or path, default="google-bert/bert-base-uncased"
        **overrides
            Any other parameter, such as ``layer=2`` or ``pairs=True``.
        """
        return cls(model=model, **_PAPER | overrides)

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

    def _outputs(self, X: Any, **options: Any) -> np.ndarray:
        if options or not is_heard():
            return super()._outputs(X, **options)
        # A maximum follows a text's length more than its topic, so only the mean is reported.
        module, vectors = self.net_.module_, super()._outputs(X, embed=True, with_mean=True)
        tell(Reading(self, vectors[:, : vectors.shape[1] // (1 + ("max" in module.pooling))]))
        return self.net_.head_outputs(vectors[:, -module.width :])

    def _fit_as_student(self, X: Any, y: Any, sample_weight: Any, soft: SoftLabels | None) -> None:
        self._soft_labels = soft
        try:
            self.fit(X, y, sample_weight)
        finally:
            del self._soft_labels

    def _rows_to_train(self, labelled: "Rows") -> "Rows":
        from skbert.training import SoftRows

        if not (soft := self._soft_labels):
            return labelled
        spec, targets = self._fitted_spec(), labelled.y
        if self._task.is_single_label:
            targets = targets[:, None] == np.arange(self._architecture["n_outputs"])

        def tokenize(rows: np.ndarray) -> np.ndarray:
            return np.fromiter(spec.tokenize([soft.texts[row] for row in rows]), object, len(rows))

        def teach(rows: np.ndarray) -> np.ndarray:
            values = soft.convert(soft.values[rows])
            is_scaled = self._task.is_regression
            return (values - self._target_mean) / self._target_scale if is_scaled else values

        return SoftRows(labelled, targets, tokenize, teach, len(soft))

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> "Rows":
        rows = super()._read_rows(X, y, sample_weight)
        if self.loss == "contrastive" and not self._allows_contrastive_loss():
            raise ValueError(
                "loss='contrastive' needs one label a row, head_init='probe' and "
                "early_stopping=False. Change those, or set loss='auto'."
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
            is_few = has_few_rows(n_rows, n_outputs) and self.layer_ > 0 and not self._soft_labels
            loss = "contrastive" if is_few and self._allows_contrastive_loss() else "head"
        settings = auto_settings(n_rows, n_outputs, self.layer_, width, loss)
        if self._soft_labels:
            settings = student_settings(n_rows + len(self._soft_labels), self.layer_, width)
        if self._architecture["pooling"] not in ("auto", "mean"):  # the checkpoint declares it
            settings["pooling"] = self._architecture["pooling"]
        return adapt_to_parameters(settings, self.get_params(deep=False), self.layer_)

    def _checkpoint_parameters(self) -> list[dict[str, Any]]:
        """Older names also hold a setting that "auto" resolved to its first default."""
        (named,), settings = super()._checkpoint_parameters(), self._effective_parameters()
        if self._soft_labels:
            return [named | {"soft_labels": self._soft_labels.digest()}]
        left_out = [name for name in ("batch_size", "loss", "max_epochs") if name not in named]
        return [
            dict(sorted((named | {name: settings[name] for name in some}).items()))
            for size in range(len(left_out) + 1)
            for some in combinations(left_out, size)
        ]

    def _allows_contrastive_loss(self) -> bool:
        return self._task.is_single_label and self.head_init == "probe" and not self.early_stopping

    def _before_training(self, net: "Net", rows: "Rows") -> None:
        if self.head_init == "probe":
            set_head_to_probe(net, rows.labelled, self._task)

    def _after_training(self, net: "Net", rows: "Rows") -> None:
        if self._setting("loss") == "contrastive":  # this loss does not train the head
            set_head_to_probe(net, rows, self._task, keep_C=True)

    def _read_inputs(self, X: Any, *, reset: bool) -> np.ndarray:
        texts = read_texts(X, pairs=self.pairs if reset else self._fitted_spec().pairs)
        if reset:
            self._open_encoder(texts)
            record_columns(self, X)
            # Made-up texts repeat the words of the others, which would make rare ones look common.
            more = [] if not (soft := self._soft_labels) or soft.is_made_up else soft.texts
            self._spelling = spelling_of(texts + more)
        check_columns(self, X)
        spec = self._fitted_spec()
        tokenized = spec.tokenize(texts)
        spec.report_long_texts(texts, tokenized.too_long)
        return np.fromiter(tokenized, dtype=object, count=len(texts))

    def _module_class(self) -> type:
        from skbert.neural._tuned_nets import FineTuneModule

        return FineTuneModule

    def __skbert_export__(self) -> FineTunedEncoder:
        module = self.net_.module_
        return FineTunedEncoder(
            replace(self._fitted_spec(), pooling=module.pooling),
            lambda: arrays_of(module.encoder.model),
            self.layer_,
            None if module.mix is None else self.mix_gamma_ * self.mix_weights_,
            module.concat_embedding,
            self._describe_head(),
            spelling=self._spelling,
        )

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        super()._upgrade_state(state, version)
        if version < 5 and "layer_" in state:
            state["_spelling"] = None


@with_shared_docs
@dataclass(eq=False, repr=False, kw_only=True)
class BertFineTuneClassifier(FineTuner, NeuralClassifier):
    """Cut an encoder at a layer, and train it with a linear head to classify texts.

    ``X`` holds texts, or pairs with ``pairs=True``. The estimator has its own copy of the blocks
    up to ``layer`` and of the tokenizer, so once fitted it no longer needs ``model``.

    The defaults work from a few rows a class to very many. The head starts from the frozen layer's
    probe, and the settings that are "auto" follow the rows, the depth and the width. For the
    geometry paper's settings, use ``from_paper``.

    Parameters
    ----------
    model : str or path, default="google-bert/bert-base-uncased"
        A name on the Hugging Face hub, or a folder written by ``save_pretrained``.
    pooling : {"cls", "mean", "max", "last", "mean_max", "auto"}, default="auto"
        At layer 0, and in a causal model such as GPT-2, the first token sees nothing of the text.
        "mean_max" puts the mean and the maximum side by side. "auto" is "mean", except at
        layer 0, where it is "max" or "mean_max", and at the last layer of a sentence-transformers
        checkpoint, where it is the declared one. It also follows the declared prompt and length.
    pairs : bool, default=False
        Read two columns, and encode each row as one sequence of two segments.
    {encoder}
    {one_task}
    {mix_rate}
    {class_weight}
    {training}

    Attributes
    ----------
    {fitted_classes}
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
        if self.head_init == "probe" and self._task.is_single_label:
            self._warn_if_constant(rows)

    def _warn_if_constant(self, rows: "Rows") -> None:
        """Predict training rows of each class in turn, and warn if all get the same class."""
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
        warn(DataWarning(message, label=label, option="class_weight"))


@with_shared_docs
@dataclass(eq=False, repr=False, kw_only=True)
class BertFineTuneRegressor(FineTuner, NeuralRegressor):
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
