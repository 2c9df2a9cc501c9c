"""The module that is fine-tuned: an encoder, a mix of its layers, pooling, and a head."""

from collections.abc import Sequence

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
    if len(tokens) == 0:
        return tokens.new_zeros(len(counts), tokens.shape[1])
    rows = torch.arange(len(tokens), device=tokens.device)
    starts = torch.from_numpy(np.cumsum(counts) - counts).to(tokens.device)
    return F.embedding_bag(rows, tokens.float(), starts, mode="max" if pooling == "max" else "mean")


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
    ) -> None:
        super().__init__()
        self.encoder = TunedEncoder(files, pretrained, freeze, pooling)
        self.pooling, self.concat_embedding = pooling, concat_embedding
        self.mix = None if mix is None else Mix(self.encoder.n_blocks + 1, mix)
        self.dropout = nn.Dropout(dropout)
        width = self.encoder.width * (2 if concat_embedding else 1)
        self.head = nn.Linear(width, n_outputs, dtype=torch.float32)

    def forward(self, texts: Sequence[Tokenized], embed: bool = False) -> Tensor:
        every_layer = self.mix is not None or self.concat_embedding
        layers, counts = encode(self.encoder, texts, self.pooling, every_layer=every_layer)
        vectors = pool(layers, counts, self.pooling, self.mix, self.concat_embedding)
        return vectors if embed else self.head(self.dropout(vectors))
