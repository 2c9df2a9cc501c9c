"""The training pass of BERT-shaped models and ModernBERT. Only attention sees padding.

Unlike the frozen encoder's packed pass, it overwrites nothing, applies dropout, and reads the
model's own parameters, so that autograd can follow it.
"""

import math
from typing import Any

from torch import Tensor
from torch.nn import functional as F
from transformers.activations import ACT2FN

from skbert.backends._layout import Layout
from skbert.backends._modernbert import modernbert_layers
from skbert.backends._packed import block_parts, distance_bias


def run_blocks(
    model: Any, hidden: Tensor, layout: Layout, kept: Tensor | None, *, every_layer: bool
) -> list[Tensor]:
    """Return the states of all tokens, or of the one token a sequence that ``kept`` names.

    In the top block the other tokens then serve only as keys and values, which saves 5/6 of it.
    """
    config, real = model.config, layout.real

    def keep(rows: Tensor) -> Tensor:
        return rows if kept is None else rows.index_select(0, kept)

    if config.model_type == "modernbert":
        *lower, top = map(keep, modernbert_layers(model, hidden, layout))
        return [*lower * every_layer, model.final_norm(top)]
    if config.model_type == "distilbert":
        activate, rates = ACT2FN[config.activation], (config.attention_dropout, 0.0, config.dropout)
    else:
        activate = ACT2FN[config.hidden_act]
        rates = (config.attention_probs_dropout_prob, *[config.hidden_dropout_prob] * 2)
    of_attention, after_attention, after_expansion = (rate * model.training for rate in rates)

    def to_heads(rows: Tensor) -> Tensor:
        return rows.view(len(real), -1, config.num_attention_heads, head_width).transpose(1, 2)

    mask = real[:, None, None]
    if config.model_type == "mpnet":
        bias = distance_bias(model.encoder.relative_attention_bias.weight, real.shape[1])
        mask = bias.masked_fill(~mask, -math.inf)
    head_width = config.hidden_size // config.num_attention_heads
    blocks, layers = block_parts(model), []
    for block in blocks:
        query, key, value, attention_out, attention_norm, expand, contract, output_norm = block
        if every_layer:
            layers.append(keep(hidden))
        keys, values = to_heads(layout.pad(key(hidden))), to_heads(layout.pad(value(hidden)))
        only_kept_queries = kept is not None and block is blocks[-1]
        hidden = keep(hidden) if only_kept_queries else hidden
        queries = to_heads(query(hidden) if only_kept_queries else layout.pad(query(hidden)))
        if only_kept_queries and mask.shape[2] > 1:
            mask = keep(layout.unpad(mask.transpose(1, 2).flatten(0, 1)))[:, :, None]
        mixed = F.scaled_dot_product_attention(queries, keys, values, mask, of_attention)
        mixed = mixed.transpose(1, 2).reshape(-1, config.hidden_size)
        mixed = mixed if only_kept_queries else layout.unpad(mixed)
        hidden = attention_norm(hidden + F.dropout(attention_out(mixed), after_attention))
        # Transposed, it goes to torch's own kernel. oneDNN's keeps a plan for each number of
        # tokens, and those plans fragment the heap by about a gigabyte.
        expanded = activate(expand(hidden).T).T
        hidden = output_norm(hidden + F.dropout(contract(expanded), after_expansion))
    return [*layers, hidden if blocks else keep(hidden)]
