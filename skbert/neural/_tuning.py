"""What the estimators that train an encoder share: opening it, tokenising, and writing it out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

from sklearn.utils.validation import check_is_fitted

from skbert.backends import describe_model, open_checkpoint, write_model
from skbert.encoder import (
    POOLINGS,
    EncoderSpec,
    ResolvedSpec,
    resolve_layers,
    warn_if_unsuited,
)
from skbert.neural._base import NeuralEstimator
from skbert.text import Text
from skbert.utils.choices import check_choice

DEFAULT_MODEL = "google-bert/bert-base-uncased"


@dataclass(eq=False, repr=False, kw_only=True)
class EncoderTuning(NeuralEstimator):
    _poolings: ClassVar[tuple[str, ...]] = POOLINGS

    model: str | os.PathLike[str] = DEFAULT_MODEL
    layer: int = -1
    pooling: str = "mean"
    mix: str | None = None
    concat_embedding: bool = False
    dropout: float = 0.1
    layer_decay: float = 1.0
    freeze: int = 0
    lr_schedule: str = "linear"
    warmup: float = 0.1
    max_grad_norm: float | None = None
    accumulate: int = 1
    prefix: str | None = None
    pairs: bool = False
    max_length: int | None = None
    long_texts: str = "truncate"
    precision: str = "float32"
    revision: str | None = None
    head_learning_rate: float | str | None = "auto"
    mix_learning_rate: float | str = "auto"

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write the cut, tuned encoder and its tokenizer, without any head or mix.

        ``transformers.AutoModel`` and :class:`BertLayerFeaturizer` load the folder.
        """
        check_is_fitted(self)
        write_model(folder, self.net_.module_.encoder.model, self._architecture["files"])

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("pooling", self.pooling, self._poolings)
        if not isinstance(self.layer, Integral):
            raise ValueError(
                f"layer must be one int; got {self.layer!r}. To use all layers up to it, set mix."
            )

    def _effective_parameters(self) -> dict[str, Any]:
        from skbert.training import has_scheduler

        settings = super()._effective_parameters() | {"prefix": self.prefix or ""}
        if has_scheduler(self.callbacks):  # ours would overwrite its rates at every step
            settings |= {"lr_schedule": "constant", "warmup": 0.0}
        return settings

    def _open_encoder(self, texts: Sequence[Text]) -> None:
        checkpoint = open_checkpoint(self.model, self.revision)
        (self.layer_,) = resolve_layers(self.layer, checkpoint.n_blocks)
        if self.freeze > self.layer_:
            raise ValueError(
                f"freeze={self.freeze}, but layer={self.layer} leaves {self.layer_} block(s). "
                "Lower freeze, or raise layer."
            )
        # The net does its own pooling, which has more choices than the frozen encoder's.
        pooling = "auto" if self.pooling == "auto" else "mean"
        spec = EncoderSpec.of(self).resolve(checkpoint, pooling=pooling)
        # A declared pooling was trained for the last layer only.
        is_trained = self.layer_ == checkpoint.n_blocks and spec.pooling in POOLINGS
        pooling = str(spec.pooling) if is_trained and self.pooling == "auto" else self.pooling
        spec = replace(spec, pooling="mean", n_unpooled=0)
        warn_if_unsuited(texts, checkpoint)
        self.revision_, self.max_length_ = checkpoint.revision, spec.max_length
        self._spec = spec.to_stored()
        self._architecture = {
            "files": describe_model(checkpoint, self.layer_),
            "pooling": str(pooling),
            "mix": self.mix,
            "concat_embedding": bool(self.concat_embedding),
            "dropout": float(self.dropout),
            "freeze": int(self.freeze),
        }

    def _fitted_spec(self) -> ResolvedSpec:
        return ResolvedSpec.from_stored(self._spec, self._architecture["files"])

    def _module_arguments(self, *, is_new: bool) -> dict[str, Any]:
        pretrained = open_checkpoint(self.model, self.revision_) if is_new else None
        return self._architecture | {"pretrained": pretrained}
