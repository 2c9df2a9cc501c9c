"""What the estimators that train an encoder share: opening it, tokenising, and writing it out."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skbert._choices import check_choice
from skbert.encoder import Text, open_checkpoint, resolve_layers, resolve_settings, warn_if_unsuited
from skbert.encoder._portable import describe_model, read_tokenizer, write_model
from skbert.encoder._tokenize import Cutting, Tokenized, cut, report_long_texts
from skbert.neural._base import MIXES, NeuralEstimator

if TYPE_CHECKING:
    from skbert.neural._rows import Rows


class EncoderTuning(NeuralEstimator):
    model: str | os.PathLike[str]
    layer: int
    pooling: str
    mix: str | None
    concat_embedding: bool
    dropout: float
    freeze: int
    lr_schedule: str
    prefix: str
    pairs: bool
    max_length: int | None
    long_texts: str
    precision: str
    revision: str | None

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write the cut, tuned encoder and its tokenizer, without any head or mix.

        ``transformers.AutoModel`` and :class:`BertLayerFeaturizer` load the folder.
        """
        check_is_fitted(self)
        write_model(folder, self.net_.module_.encoder.model, self._architecture["files"])

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("pooling", self.pooling, ("cls", "mean", "max", "last"))
        check_choice("mix", self.mix, MIXES)
        check_choice("concat_embedding", self.concat_embedding, (True, False))
        check_choice("lr_schedule", self.lr_schedule, ("constant", "linear", "cosine"))
        check_choice("pairs", self.pairs, (True, False))
        if not isinstance(self.layer, Integral):
            raise ValueError(
                f"layer must be one int; got {self.layer!r}. To use all layers up to it, set mix."
            )

    def _open_encoder(self, texts: Sequence[Text], n_parts: int) -> None:
        checkpoint = open_checkpoint(self.model, self.revision)
        (self.layer_,) = resolve_layers(self.layer, checkpoint.n_blocks)
        if self.freeze > self.layer_:
            raise ValueError(
                f"freeze={self.freeze}, but layer={self.layer} leaves {self.layer_} block(s). "
                "Lower freeze, or raise layer."
            )
        settings = resolve_settings(
            checkpoint,
            prefix=self.prefix,
            pairs=n_parts == 2,
            max_length=self.max_length,
            long_texts=self.long_texts,
            precision=self.precision,
            device=self.device,
        )
        warn_if_unsuited(texts, checkpoint)
        self.revision_, self.max_length_ = checkpoint.revision, settings.max_length
        self._cutting = {"prefix": settings.prefix, "long_texts": settings.long_texts}
        self._architecture = {
            "files": describe_model(checkpoint, self.layer_),
            "pooling": str(self.pooling),
            "mix": self.mix,
            "concat_embedding": bool(self.concat_embedding),
            "dropout": float(self.dropout),
            "freeze": int(self.freeze),
        }

    def _tokenize(self, texts: Sequence[Text]) -> np.ndarray:
        tokenized = self._cut(texts)
        self._report_long_texts(texts, np.array([item.too_long for item in tokenized]))
        return np.fromiter(tokenized, dtype=object, count=len(texts))

    def _cut(self, texts: Sequence[Text]) -> list[Tokenized]:
        tokenizer = read_tokenizer(self._architecture["files"])
        prefix, long_texts = self._cutting["prefix"], self._cutting["long_texts"]
        return cut(texts, Cutting(tokenizer, prefix, self.max_length_, long_texts))

    def _report_long_texts(self, texts: Sequence[Text], too_long: np.ndarray) -> None:
        report_long_texts(texts, too_long, self.max_length_, self._cutting["long_texts"])

    def _texts_in(self, rows: Rows) -> Iterator[Tokenized]:
        return iter(rows.X)

    def _token_ids(self, rows: Rows) -> np.ndarray:
        ids = [window.ids for text in self._texts_in(rows) for window in text.windows]
        return np.union1d(np.concatenate(ids), [0])  # batches are padded with token 0

    def _module_class(self) -> type:
        raise NotImplementedError

    def _module(self, *, is_new: bool) -> tuple[type, dict[str, Any]]:
        pretrained = open_checkpoint(self.model, self.revision_) if is_new else None
        return self._module_class(), {"pretrained": pretrained}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags
