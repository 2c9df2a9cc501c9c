"""Run any text model through transformers' own forward pass."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skbert.backends._interface import Emit
from skbert.backends._layout import Layout
from skbert.backends._windows import Windows
from skbert.utils.tensors import to_device


class PlainRunner:
    """Runs the whole model without padding. It is the reference, and the fallback."""

    can_resume = pads = False

    def __init__(self, model: Any) -> None:
        self._model = model
        self.depth = model.config.num_hidden_layers

    def run(
        self, windows: Windows, start: int, stop: int, resumed: Tensor | None, emit: Emit
    ) -> None:
        passes = []
        for _, run in groupby(windows, key=lambda window: len(window.ids)):
            inputs = padded_inputs(self._model, Windows.of(list(run)))
            outputs = self._model(**inputs, output_hidden_states=True)
            # transformers reports no hidden states for a model without blocks.
            passes.append(outputs.hidden_states or [outputs.last_hidden_state])
        for layer in range(stop + 1):
            emit(layer, torch.cat([states[layer].flatten(0, 1) for states in passes]))


class _EarlyExit(Exception):
    pass


@dataclass
class _Pass:
    start: int
    stop: int
    resumed: Tensor | None
    layout: Layout
    emit: Emit
    layer: int = 0


_current_pass: ContextVar[_Pass] = ContextVar("skbert_pass")


class EarlyExitRunner:
    """Padded batches, with a hook before each block that can skip it or end the pass.

    The list of blocks stays whole: cutting it would put the final norm of GPT-2, T5 or ModernBERT
    on a middle layer. Hooks count calls rather than blocks, because ALBERT calls one block again
    and again. ``model`` is changed, and gives up the weights of the blocks above ``depth``.
    """

    pads = True

    def __init__(self, model: Any, depth: int, *, can_resume: bool) -> None:
        self._model = model
        self._n_blocks = model.config.num_hidden_layers
        self._n_outputs: int | None = None
        self.depth = depth
        self.can_resume = can_resume
        blocks = find_blocks(model)
        for index, block in enumerate(blocks):
            block.forward = partial(self._before_block, block, block.forward)
            if index >= depth and len(blocks) == self._n_blocks:
                for parameter in block.parameters():
                    parameter.data = parameter.new_empty(0)

    def run(
        self, windows: Windows, start: int, stop: int, resumed: Tensor | None, emit: Emit
    ) -> None:
        inputs = padded_inputs(self._model, windows)
        layout = Layout.of(windows.lengths, inputs["input_ids"].device)
        token = _current_pass.set(_Pass(start, stop, resumed, layout, emit))
        try:
            with suppress(_EarlyExit):
                top = self._model(**inputs).last_hidden_state
                emit(self._n_blocks, layout.unpad(top.flatten(0, 1)))
        finally:
            _current_pass.reset(token)

    def _before_block(
        self, block: Any, forward: Callable[..., Any], hidden: Tensor, *args: Any, **kwargs: Any
    ) -> Any:
        current = _current_pass.get()
        layer = current.layer
        current.layer += 1
        if layer < current.start:
            return self._skip(block, hidden)
        if layer == current.start and current.resumed is not None:
            hidden = current.layout.pad(current.resumed.to(hidden)).view(hidden.shape)
        current.emit(layer, current.layout.unpad(hidden.flatten(0, 1)))
        if layer == current.stop:
            raise _EarlyExit
        output = forward(hidden, *args, **kwargs)
        # The check at load runs blocks for real before any is skipped.
        self._n_outputs = len(output) if isinstance(output, tuple) else None
        return output

    def _skip(self, block: Any, hidden: Tensor) -> Any:
        if self._n_outputs is None:
            return hidden
        extras = [None] * (self._n_outputs - 1)
        if self._model.config.model_type in ("t5", "mt5"):
            # T5's first block makes the position bias that all the others use.
            attention = find_blocks(self._model)[0].layer[0].SelfAttention
            extras[0] = attention.compute_bias(hidden.shape[1], hidden.shape[1], hidden.device)
        return (hidden, *extras)


def find_blocks(model: Any) -> Any:
    if model.config.model_type == "albert":
        return model.encoder.albert_layer_groups
    for module in model.modules():
        is_list = isinstance(module, torch.nn.ModuleList)
        if is_list and len(module) == model.config.num_hidden_layers:
            return module
    raise LookupError("The model has no list of blocks.")


def padded_inputs(model: Any, windows: Windows) -> dict[str, Any]:
    """Pad on the right and mask by length, whatever the tokenizer's own settings."""
    device = model.get_input_embeddings().weight.device
    real = np.arange(windows.lengths.max()) < windows.lengths[:, None]

    def padded(values: Any) -> Tensor:
        table = np.zeros(real.shape, dtype=np.int64)
        table[real] = values
        return to_device(table, device)

    inputs: dict[str, Any] = {"input_ids": padded(windows.tokens.ids), "attention_mask": padded(1)}
    accepted = inspect.signature(model.forward).parameters
    # GPT-2 would embed even all-zero segments, as words.
    if "token_type_ids" in accepted and windows.tokens.segments.any():
        inputs["token_type_ids"] = padded(windows.tokens.segments)
    if "use_cache" in accepted:
        inputs["use_cache"] = False
    return inputs
