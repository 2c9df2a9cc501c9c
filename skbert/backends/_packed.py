"""A fast forward pass for BERT-shaped models, on sequences that are joined without padding."""

from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from skbert.backends._families import BLOCK_PARTS
from skbert.backends._interface import Emit
from skbert.backends._windows import Windows
from skbert.utils.ragged import bounds_of
from skbert.utils.tensors import to_device

_FEW_TOKENS = range(7, 49)


class _Affine(NamedTuple):
    weight: Tensor
    bias: Tensor


class _Block(NamedTuple):
    qkv: _Affine
    attention_out: _Affine
    attention_norm: _Affine
    expand: _Affine
    contract: _Affine
    output_norm: _Affine


class _Run(NamedTuple):
    """Consecutive sequences of one length, and any bias of their attention scores."""

    length: int
    n_sequences: int
    bias: Tensor | None


def block_parts(model: Any) -> list[tuple[Any, ...]]:
    """Return each block's query, key, value, output, norm, expansion, contraction and norm."""
    family = model.config.model_type
    stack = model.transformer if family == "distilbert" else model.encoder
    return list(map(attrgetter(*BLOCK_PARTS[family]), stack.layer))


def distance_bias(table: Tensor, length: int) -> Tensor:
    """Return what MPNet adds to the attention scores of all its blocks: (1, heads, n, n)."""
    from transformers.models.mpnet.modeling_mpnet import MPNetEncoder

    places = torch.arange(length, device=table.device)
    buckets = MPNetEncoder.relative_position_bucket(
        torch.arange(-length, length, device=table.device)
    )
    return table[buckets].T[None, :, places - places[:, None] + length]


class PackedRunner:
    """Holds its own copy of the embeddings and of ``model``'s blocks, in the form that it runs."""

    can_resume, pads = True, False

    def __init__(self, model: Any, device: str, dtype: torch.dtype) -> None:
        from transformers.activations import ACT2FN

        def own(*tensors: Tensor) -> Tensor:
            # A copy even of one tensor: loaded weights may be mapped from a file that can change.
            return torch.cat(tensors).to(device, dtype)

        def affine(*modules: Any) -> _Affine:
            return _Affine(own(*(m.weight for m in modules)), own(*(m.bias for m in modules)))

        config, embeddings = model.config, model.embeddings
        activation = config.activation if config.model_type == "distilbert" else config.hidden_act
        names = ("word_embeddings", "token_type_embeddings", "position_embeddings")
        tables = [getattr(embeddings, name).weight for name in names if hasattr(embeddings, name)]
        self._table, self._table_starts = own(*tables), bounds_of(list(map(len, tables)))[:-1]
        self._distance_table = None
        if config.model_type == "mpnet":
            self._distance_table = own(model.encoder.relative_attention_bias.weight)
        parts = block_parts(model)
        self._blocks = [_Block(affine(*part[:3]), *map(affine, part[3:])) for part in parts]
        self._padding_id = embeddings.position_embeddings.padding_idx
        self._embedding_norm = affine(embeddings.LayerNorm)
        self._epsilon = embeddings.LayerNorm.eps
        self._n_heads = config.num_attention_heads
        self._activate = torch.ops.aten.gelu_ if activation == "gelu" else ACT2FN[activation]
        self.depth = len(self._blocks)

    def run(
        self, windows: Windows, start: int, stop: int, resumed: Tensor | None, emit: Emit
    ) -> None:
        hidden = self._embed(windows) if resumed is None else resumed.to(self._table, copy=True)
        emit(start, hidden)
        if start == stop:
            return
        runs = self._runs(windows)
        # One buffer serves both wide products of all blocks: fresh memory costs page faults.
        widest = max(len(self._blocks[0].qkv.bias), len(self._blocks[0].expand.bias))
        wide, narrow = hidden.new_empty(len(hidden) * widest), torch.empty_like(hidden)
        for layer in range(start + 1, stop + 1):
            hidden = self._run_block(self._blocks[layer - 1], hidden, runs, wide, narrow)
            emit(layer, hidden)

    def _embed(self, windows: Windows) -> Tensor:
        """The tables of words, segments and positions are stacked, so one pass adds their rows."""
        segments = [windows.tokens.segments] * (len(self._table_starts) == 3)
        index = np.column_stack([windows.tokens.ids, *segments, self._positions(windows)])
        if (index.max(axis=0) >= np.diff(self._table_starts, append=len(self._table))).any():
            raise IndexError("The tokenizer gives a token or a segment that the model lacks.")
        rows = to_device(index + self._table_starts, self._table.device)
        hidden = F.embedding_bag(rows, self._table, mode="sum")
        return self._normalize(hidden, self._embedding_norm)

    def _positions(self, windows: Windows) -> np.ndarray:
        if self._padding_id is None:
            return windows.places
        # RoBERTa counts from after its padding index, and skips a "<pad>" typed in the text.
        real = windows.tokens.ids != self._padding_id
        counted = bounds_of(real)
        in_window = counted[1:] - np.repeat(counted[windows.bounds[:-1]], windows.lengths)
        return in_window * real + self._padding_id

    def _runs(self, windows: Windows) -> list[_Run]:
        table, longest = self._distance_table, int(windows.lengths.max())
        bias = None if table is None else distance_bias(table, longest)
        return [
            _Run(n, len(list(run)), None if bias is None else bias[..., :n, :n].contiguous())
            for n, run in groupby(windows.lengths.tolist())
        ]

    def _run_block(
        self, block: _Block, hidden: Tensor, runs: list[_Run], wide: Tensor, narrow: Tensor
    ) -> Tensor:
        self._attend(_project(hidden, block.qkv, wide), runs, out=narrow)
        hidden = self._add_and_normalize(hidden, narrow, block.attention_out, block.attention_norm)
        expanded = self._activate(_project(hidden, block.expand, wide))
        return self._add_and_normalize(hidden, expanded, block.contract, block.output_norm)

    def _attend(self, qkv: Tensor, runs: list[_Run], out: Tensor) -> None:
        """Sequences of one length form a regular block, so attention needs no mask."""
        start = 0
        for length, count, bias in runs:
            rows = slice(start, start + length * count)
            heads = qkv[rows].view(count, length, 3, self._n_heads, -1).permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(heads[0], heads[1], heads[2], bias)
            out[rows].view(count, length, self._n_heads, -1).copy_(mixed.transpose(1, 2))
            start = rows.stop

    def _add_and_normalize(
        self, residual: Tensor, branch: Tensor, linear: _Affine, norm: _Affine
    ) -> Tensor:
        residual.add_(linear.bias)
        if _is_short(branch):
            return self._normalize(residual.add_(torch.mm(linear.weight, branch.T).T), norm)
        return self._normalize(residual.addmm_(branch, linear.weight.T), norm)

    def _normalize(self, hidden: Tensor, norm: _Affine) -> Tensor:
        return F.layer_norm(hidden, norm.weight.shape, norm.weight, norm.bias, self._epsilon)


def _project(hidden: Tensor, linear: _Affine, buffer: Tensor) -> Tensor:
    out = buffer[: len(hidden) * len(linear.bias)].view(len(hidden), -1)
    if _is_short(hidden):
        return torch.add(torch.mm(linear.weight, hidden.T).T, linear.bias, out=out)
    return torch.addmm(linear.bias, hidden, linear.weight.T, out=out)


def _is_short(hidden: Tensor) -> bool:
    """For a few tokens, MKL is a third quicker with the weights on the left of the product."""
    return len(hidden) in _FEW_TOKENS and hidden.is_cpu and hidden.dtype == torch.float32
