"""ModernBERT's pass over sequences that are joined without padding. Only attention pads them.

It calls the model's own modules and overwrites nothing, so it serves encoding and training alike.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from skbert.backends._interface import Emit
from skbert.backends._layout import Layout
from skbert.backends._windows import Windows
from skbert.utils.tensors import to_device


def modernbert_layers(
    model: Any, hidden: Tensor, layout: Layout, start: int = 0
) -> Iterator[Tensor]:
    """Yield the states from layer ``start``, which are ``hidden``, up. No final norm is applied."""
    config, real = model.config, layout.real
    positions = torch.arange(real.shape[1], device=real.device)
    yield hidden
    masks = {"full_attention": real[:, None, None]}
    is_near = (positions[:, None] - positions).abs() <= config.sliding_window
    # A padding token may have no real one near it, and attention to nothing is not defined.
    masks["sliding_attention"] = (real[:, None] & is_near | ~real[:, :, None])[:, None]
    for block in model.layers[start:]:
        qkv = block.attn.Wqkv(block.attn_norm(hidden))
        heads = layout.pad(qkv).view(*real.shape, 3, config.num_attention_heads, -1)
        heads = heads.permute(2, 0, 3, 1, 4)
        cos, sin = model.rotary_emb(qkv, positions[None], block.attention_type)
        low, high = heads[:2].chunk(2, dim=-1)
        queries, keys = heads[:2] * cos + torch.cat([-high, low], dim=-1) * sin
        rate = config.attention_dropout * model.training
        mixed = F.scaled_dot_product_attention(
            queries, keys, heads[2], masks[block.attention_type], rate
        )
        mixed = layout.unpad(mixed.transpose(1, 2).reshape(real.numel(), -1))
        hidden = hidden + block.attn.out_drop(block.attn.Wo(mixed))
        hidden = hidden + block.mlp(block.mlp_norm(hidden))
        yield hidden


class ModernBertRunner:
    """``model`` may be cut. Only the last of the ``n_blocks`` of the whole one has a final norm."""

    can_resume = pads = True

    def __init__(self, model: Any, n_blocks: int) -> None:
        self._model, self._n_blocks = model, n_blocks
        self.depth = len(model.layers)

    def run(
        self, windows: Windows, start: int, stop: int, resumed: Tensor | None, emit: Emit
    ) -> None:
        model, like = self._model, self._model.final_norm.weight
        if resumed is None:
            resumed = model.embeddings(to_device(windows.tokens.ids, like.device))
        layout = Layout.of(windows.lengths, like.device)
        layers = modernbert_layers(model, resumed.to(like), layout, start)
        for layer, hidden in zip(range(start, stop + 1), layers, strict=False):
            emit(layer, model.final_norm(hidden) if layer == self._n_blocks else hidden)
