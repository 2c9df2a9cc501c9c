"""ModernBERT's pass over sequences that are joined without padding. Only attention pads them.

It calls the model's own modules and overwrites nothing, so it serves encoding and training alike.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from skbert.backends._interface import Emit, Window
from skbert.backends._library import padded_inputs


def modernbert_layers(
    model: Any, inputs: dict[str, Any], start: int = 0, resumed: Tensor | None = None
) -> Iterator[Tensor]:
    """Yield the real tokens' states from layer ``start`` up, without the final norm."""
    config, real = model.config, inputs["attention_mask"].bool()
    places, positions = real.flatten().nonzero()[:, 0], torch.arange(real.shape[1]).to(real.device)
    hidden = model.embeddings(inputs["input_ids"][real]) if resumed is None else resumed
    yield hidden
    masks = {"full_attention": real[:, None, None]}
    is_near = (positions[:, None] - positions).abs() <= config.sliding_window
    # A padding token may have no real one near it, and attention to nothing is not defined.
    masks["sliding_attention"] = (real[:, None] & is_near | ~real[:, :, None])[:, None]
    for block in model.layers[start:]:
        qkv = block.attn.Wqkv(block.attn_norm(hidden))
        padded = qkv.new_zeros(real.numel(), qkv.shape[1]).index_copy_(0, places, qkv)
        heads = padded.view(*real.shape, 3, config.num_attention_heads, -1).permute(2, 0, 3, 1, 4)
        cos, sin = model.rotary_emb(qkv, positions[None], block.attention_type)
        low, high = heads[:2].chunk(2, dim=-1)
        queries, keys = heads[:2] * cos + torch.cat([-high, low], dim=-1) * sin
        rate = config.attention_dropout * model.training
        mixed = F.scaled_dot_product_attention(
            queries, keys, heads[2], masks[block.attention_type], rate
        )
        mixed = mixed.transpose(1, 2).reshape(real.numel(), -1).index_select(0, places)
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
        self, windows: Sequence[Window], start: int, stop: int, resumed: Tensor | None, emit: Emit
    ) -> None:
        model, inputs = self._model, padded_inputs(self._model, windows)
        resumed = None if resumed is None else resumed.to(model.final_norm.weight)
        layers = modernbert_layers(model, inputs, start, resumed)
        for layer, hidden in zip(range(start, stop + 1), layers, strict=False):
            emit(layer, model.final_norm(hidden) if layer == self._n_blocks else hidden)
