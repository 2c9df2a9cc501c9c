"""What the estimators that train an encoder share: opening it, tokenising, and writing it out."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skbert.backends import describe_model, open_checkpoint, read_tokenizer, write_model
from skbert.encoder import resolve_layers, resolve_settings
from skbert.neural._base import MIXES, NeuralEstimator
from skbert.text import (
    Text,
    Tokenized,
    WindowRules,
    make_windows,
    report_long_texts,
    warn_if_unsuited,
)
from skbert.utils.choices import check_choice

if TYPE_CHECKING:
    from skbert.training import Rows


DEFAULT_MODEL = "google-bert/bert-base-uncased"


@dataclass(eq=False, repr=False, kw_only=True)
class EncoderTuning(NeuralEstimator):
    _poolings: ClassVar[tuple[str, ...]] = ("cls", "mean", "max", "last")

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
    prefix: str = ""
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
        check_choice("mix", self.mix, MIXES)
        check_choice("concat_embedding", self.concat_embedding, (True, False))
        check_choice("lr_schedule", self.lr_schedule, ("constant", "linear", "cosine"))
        check_choice("pairs", self.pairs, (True, False))
        if not isinstance(self.layer, Integral):
            raise ValueError(
                f"layer must be one int; got {self.layer!r}. To use all layers up to it, set mix."
            )

    def _effective_parameters(self) -> dict[str, Any]:
        from skbert.training import has_scheduler

        settings = super()._effective_parameters()
        if has_scheduler(self.callbacks):  # ours would overwrite its rates at every step
            settings |= {"lr_schedule": "constant", "warmup": 0.0}
        return settings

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
        warn_if_unsuited(texts, checkpoint.tokenizer, checkpoint.source)
        self.revision_, self.max_length_ = checkpoint.revision, settings.max_length
        names = ("prefix", "long_texts", "asks_for_segments")
        self._window_rules = {name: getattr(settings, name) for name in names}
        self._architecture = {
            "files": describe_model(checkpoint, self.layer_),
            "pooling": str(self.pooling),
            "mix": self.mix,
            "concat_embedding": bool(self.concat_embedding),
            "dropout": float(self.dropout),
            "freeze": int(self.freeze),
        }

    def _tokenize(self, texts: Sequence[Text]) -> np.ndarray:
        tokenized = self._make_windows(texts)
        self._report_long_texts(texts, np.array([item.too_long for item in tokenized]))
        return np.fromiter(tokenized, dtype=object, count=len(texts))

    def _make_windows(self, texts: Sequence[Text]) -> list[Tokenized]:
        tokenizer = read_tokenizer(self._architecture["files"])
        rules = WindowRules(tokenizer, max_length=self.max_length_, **self._window_rules)
        return make_windows(texts, rules)

    def _report_long_texts(self, texts: Sequence[Text], too_long: np.ndarray) -> None:
        report_long_texts(
            texts,
            too_long,
            self.max_length_,
            self._window_rules["long_texts"],
            self.max_length is not None,
        )

    def _texts_in(self, rows: "Rows") -> Iterator[Tokenized]:
        return iter(rows.X)

    def _token_ids(self, rows: "Rows") -> np.ndarray:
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
