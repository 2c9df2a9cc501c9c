"""The module that is fine-tuned: an encoder, a mix of its layers, pooling, and a head."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skbert.backends import Checkpoint, TunedEncoder
from skbert.encoder import Tokenized
from skbert.neural._mix import Mix
from skbert.utils.tensors import to_device


class EncoderModule(nn.Module):
    """A trainable encoder, and the pooling of its states. A subclass adds the heads."""

    def __init__(
        self,
        files: dict[str, bytes],
        pretrained: Checkpoint | None,
        pooling: str,
        concat_embedding: bool,
        freeze: int,
    ) -> None:
        super().__init__()
        self.encoder = TunedEncoder(files, pretrained, freeze, pooling)
        self.pooling, self.concat_embedding = pooling, concat_embedding
        self.width = self.encoder.width * (1 + concat_embedding) * (1 + (pooling == "mean_max"))

    def encode(
        self, texts: Sequence[Tokenized], *, every_layer: bool
    ) -> tuple[list[Tensor], np.ndarray]:
        """Return each layer's states of the tokens that are pooled, and how many each text has."""
        filled = [[window for window in text.windows if len(window.ids)] for text in texts]
        windows = [window for some in filled for window in some]
        only = {"cls": 0, "last": -1}.get(self.pooling)
        counts = [text.n_tokens for text in texts] if only is None else list(map(len, filled))
        every_layer = every_layer or self.concat_embedding
        return self.encoder(windows, only=only, every_layer=every_layer), np.array(counts)

    def pool(
        self, layers: Sequence[Tensor], counts: np.ndarray, mix: Mix | None, with_mean: bool = False
    ) -> Tensor:
        """Return a vector for each text. The windows of a long text count as in the featurizer.

        ``with_mean`` puts the mean in front of a maximum that has none.
        """
        tokens = layers[-1] if mix is None else mix(layers)
        if self.concat_embedding:
            tokens = torch.cat([layers[0], tokens], dim=1)
        modes = ["mean"] * (with_mean or self.pooling != "max") + ["max"] * ("max" in self.pooling)
        if len(tokens) == 0:
            return tokens.new_zeros(len(counts), tokens.shape[1] * len(modes))
        rows = torch.arange(len(tokens), device=tokens.device)
        starts = to_device(np.cumsum(counts) - counts, tokens.device)
        return torch.cat([F.embedding_bag(rows, tokens.float(), starts, mode=m) for m in modes], 1)


class StandardizedLinear(nn.Linear):
    """A linear head on standardised inputs, so that one rate suits any encoder's scale."""

    def __init__(self, width: int, n_outputs: int, dtype: torch.dtype) -> None:
        super().__init__(width, n_outputs, dtype=dtype)
        # Parameters, not buffers, because those are what a pickle and a checkpoint hold.
        self.center = nn.Parameter(torch.zeros(width, dtype=dtype), requires_grad=False)
        self.scale = nn.Parameter(torch.ones(width, dtype=dtype), requires_grad=False)
        # The probe's C. Stored weights and checkpoints have it under this name.
        self.strength = nn.Parameter(torch.ones((), dtype=dtype), requires_grad=False)

    def forward(self, vectors: Tensor) -> Tensor:
        return super().forward((vectors - self.center) / self.scale)


class FineTuneModule(EncoderModule):
    def __init__(
        self,
        mix: str | None,
        dropout: float,
        n_outputs: int,
        standardize: bool = False,
        encoder_dropout: bool = True,
        **encoder: Any,
    ) -> None:
        super().__init__(**encoder)
        self.mix = None if mix is None else Mix(self.encoder.n_blocks + 1, mix)
        self.dropout = nn.Dropout(dropout)
        self.encoder_dropout = encoder_dropout
        head = StandardizedLinear if standardize else nn.Linear
        self.head: Any = head(self.width, n_outputs, dtype=torch.float32)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if not getattr(self, "encoder_dropout", True):  # a module from an old pickle lacks it
            self.encoder.eval()
        return self

    def forward(
        self, texts: Sequence[Tokenized], embed: bool = False, with_mean: bool = False
    ) -> Tensor:
        layers, counts = self.encode(texts, every_layer=self.mix is not None)
        vectors = self.pool(layers, counts, self.mix, with_mean)
        return vectors if embed else self.apply_head(vectors)

    def apply_head(self, vectors: Tensor) -> Tensor:
        return self.head(self.dropout(vectors))


class EveryDepthModule(FineTuneModule):
    """A head on each of ``depths``. Outputs and vectors have an axis for them, after the rows."""

    def __init__(self, depths: list[int], **options: Any) -> None:
        super().__init__(**options)
        self.depths = depths
        self.head = nn.ModuleList(copy.deepcopy(self.head) for _ in depths)

    def forward(
        self, texts: Sequence[Tokenized], embed: bool = False, with_mean: bool = False
    ) -> Tensor:
        layers, counts = self.encode(texts, every_layer=True)
        pooled = [self.pool(layers[: k + 1], counts, None, with_mean) for k in self.depths]
        vectors = torch.stack(pooled, 1)
        return vectors if embed else self.apply_head(vectors)

    def apply_head(self, vectors: Tensor) -> Tensor:
        parts = zip(self.head, self.dropout(vectors).unbind(1), strict=True)
        return torch.stack([head(part) for head, part in parts], dim=1)
