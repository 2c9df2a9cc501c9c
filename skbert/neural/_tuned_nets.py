"""The module that is fine-tuned: an encoder, a mix of its layers, pooling, and a head."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skbert.backends import Checkpoint, TunedEncoder
from skbert.neural._mix import Mix
from skbert.text import Tokenized


def encode(
    encoder: TunedEncoder, texts: Sequence[Tokenized], pooling: str, *, every_layer: bool
) -> tuple[list[Tensor], np.ndarray]:
    """Return, by layer, the states of the tokens that are pooled, and how many each text has."""
    filled = [[window for window in text.windows if len(window.ids)] for text in texts]
    windows = [window for some in filled for window in some]
    if pooling in ("cls", "last"):
        only, counts = (0 if pooling == "cls" else -1), [len(some) for some in filled]
    else:
        only, counts = None, [text.n_tokens for text in texts]
    return encoder(windows, only=only, every_layer=every_layer), np.array(counts)


def pool(
    layers: list[Tensor], counts: np.ndarray, pooling: str, mix: Mix | None, concat_embedding: bool
) -> Tensor:
    """Return a vector a text. The windows of a long text count as in the featurizer."""
    tokens = layers[-1] if mix is None else mix(layers)
    if concat_embedding:
        tokens = torch.cat([layers[0], tokens], dim=1)
    modes = {"max": ["max"], "mean_max": ["mean", "max"]}.get(pooling, ["mean"])
    if len(tokens) == 0:
        return tokens.new_zeros(len(counts), tokens.shape[1] * len(modes))
    rows = torch.arange(len(tokens), device=tokens.device)
    starts = torch.from_numpy(np.cumsum(counts) - counts).to(tokens.device)
    return torch.cat([F.embedding_bag(rows, tokens.float(), starts, mode=m) for m in modes], dim=1)


class StandardizedLinear(nn.Linear):
    """A linear head on standardised inputs, so that one rate suits any encoder's scale."""

    def __init__(self, width: int, n_outputs: int) -> None:
        super().__init__(width, n_outputs, dtype=torch.float32)
        # Parameters, not buffers, because those are what a pickle and a checkpoint hold.
        self.center = nn.Parameter(torch.zeros(width, dtype=torch.float32), requires_grad=False)
        self.scale = nn.Parameter(torch.ones(width, dtype=torch.float32), requires_grad=False)
        self.strength = nn.Parameter(torch.ones((), dtype=torch.float32), requires_grad=False)

    def forward(self, vectors: Tensor) -> Tensor:
        return super().forward((vectors - self.center) / self.scale)


class FineTuneModule(nn.Module):
    def __init__(
        self,
        files: dict[str, bytes],
        pretrained: Checkpoint | None,
        pooling: str,
        mix: str | None,
        concat_embedding: bool,
        dropout: float,
        freeze: int,
        n_outputs: int,
        standardize: bool = False,
        encoder_dropout: bool = True,
    ) -> None:
        super().__init__()
        self.encoder = TunedEncoder(files, pretrained, freeze, pooling)
        self.pooling, self.concat_embedding = pooling, concat_embedding
        self.mix = None if mix is None else Mix(self.encoder.n_blocks + 1, mix)
        self.dropout = nn.Dropout(dropout)
        self.encoder_dropout = encoder_dropout
        width = self.encoder.width * (1 + concat_embedding) * (1 + (pooling == "mean_max"))
        self.head: Any = (
            StandardizedLinear(width, n_outputs)
            if standardize
            else nn.Linear(width, n_outputs, dtype=torch.float32)
        )

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if not getattr(self, "encoder_dropout", True):  # a module from an old pickle lacks it
            self.encoder.eval()
        return self

    def forward(self, texts: Sequence[Tokenized], embed: bool = False) -> Tensor:
        every_layer = self.mix is not None or self.concat_embedding
        layers, counts = encode(self.encoder, texts, self.pooling, every_layer=every_layer)
        vectors = pool(layers, counts, self.pooling, self.mix, self.concat_embedding)
        return vectors if embed else self.apply_head(vectors)

    def apply_head(self, vectors: Tensor) -> Tensor:
        return self.head(self.dropout(vectors))


class EveryDepthModule(FineTuneModule):
    """A head on each of ``depths``. Outputs and vectors have an axis for them, after the rows."""

    def __init__(self, depths: list[int], **options: Any) -> None:
        super().__init__(**options)
        self.depths = depths
        self.head = nn.ModuleList(copy.deepcopy(self.head) for _ in depths)

    def forward(self, texts: Sequence[Tokenized], embed: bool = False) -> Tensor:
        layers, counts = encode(self.encoder, texts, self.pooling, every_layer=True)
        found = [pool([layers[k]], counts, self.pooling, None, False) for k in self.depths]
        vectors = torch.stack(found, dim=1)
        return vectors if embed else self.apply_head(vectors)

    def apply_head(self, vectors: Tensor) -> Tensor:
        parts = zip(self.head, self.dropout(vectors).unbind(1), strict=True)
        return torch.stack([head(part) for head, part in parts], dim=1)
