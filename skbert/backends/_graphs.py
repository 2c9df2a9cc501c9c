"""Replay the blocks' part of a small training step as two CUDA graphs, forward and backward.

Such a step has about a thousand kernels, and launching them one by one takes the host several times
as long as the device needs to run them. A graph has fixed shapes, so a batch is padded to one of a
few sizes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skbert.backends._layout import Layout
from skbert.backends._packed_training import run_blocks

# A larger step keeps the device busy anyway, and padding it would cost time.
_MAX_TOKENS = 4096
_LENGTHS = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_ROWS_ROUNDED_TO = 8


def graph_shape(lengths: np.ndarray) -> tuple[int, int] | None:
    """Return the table that a batch is padded to, or None if it is too large for a graph."""
    n_rows, longest = len(lengths) + -len(lengths) % _ROWS_ROUNDED_TO, lengths.max()
    return next(((n_rows, n) for n in _LENGTHS if longest <= n <= _MAX_TOKENS // n_rows), None)


@dataclass
class _Recording:
    """Two graphs, and the tensors that they read and write."""

    forward: Any
    backward: Any
    hidden: Tensor
    real: Tensor
    outputs: Tensor
    output_gradient: Tensor
    hidden_gradient: Tensor | None
    gradients: list[tuple[Tensor, Tensor]]  # each parameter, and where its gradient is written


class GraphedBlocks:
    """The graphs share their memory, so a forward pass must get its backward before the next."""

    def __init__(self, model: Any) -> None:
        self._model = model
        embeddings = set(model.embeddings.parameters())
        self._parameters = [p for p in model.parameters() if p not in embeddings]
        self._recordings: dict[Any, _Recording] = {}
        self._stream = torch.cuda.Stream(self._parameters[0].device)
        self._pool = torch.cuda.graph_pool_handle()
        self._gradients = self._parameters[0].new_empty(sum(p.numel() for p in self._parameters))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a callback may pickle the net while it trains

    def __call__(self, hidden: Tensor, layout: Layout, *, every_layer: bool) -> list[Tensor]:
        padded, trained = layout.pad(hidden), tuple(p.requires_grad for p in self._parameters)
        key = layout.real.shape, every_layer, self._model.training, hidden.requires_grad, trained
        for parameter in self._parameters:  # an earlier batch's gradient must not be overwritten
            if parameter.grad is not None:
                parameter.grad = parameter.grad.clone()
        if key not in self._recordings:
            with torch.random.fork_rng([hidden.device]):
                self._recordings[key] = self._record(padded, layout.real, every_layer)
        # It makes autograd call the backward graph even where the embeddings are frozen.
        anchor = hidden.new_empty(0, requires_grad=True)
        outputs = _Replay.apply(self._recordings[key], padded, layout.real, anchor)
        return list(outputs.index_select(1, layout.places))

    def _record(self, padded: Tensor, real: Tensor, every_layer: bool) -> _Recording:
        hidden, real = padded.detach().clone().requires_grad_(padded.requires_grad), real.clone()
        trained = [p for p in self._parameters if p.requires_grad]
        sizes = [p.numel() for p in trained]
        flat = self._gradients[: sum(sizes)]

        def forward() -> Tensor:
            # A cast that autocast remembered would not be repeated when the graph is replayed.
            with torch.autocast("cuda", enabled=torch.is_autocast_enabled(), cache_enabled=False):
                layout = Layout(real, None)
                layers = run_blocks(self._model, hidden, layout, None, every_layer=every_layer)
                return torch.stack(layers)

        def backward(outputs: Tensor) -> Tensor | None:
            inputs = trained + [hidden] * hidden.requires_grad
            with torch.autocast("cuda", enabled=False):
                found = torch.autograd.grad(outputs, inputs, output_gradient)
            torch.cat([gradient.flatten() for gradient in found[: len(trained)]], out=flat)
            return found[-1] if hidden.requires_grad else None

        current = torch.cuda.current_stream(hidden.device)
        self._stream.wait_stream(current)
        with torch.cuda.stream(self._stream):
            outputs = forward()  # the libraries set themselves up in a pass that is not recorded
            output_gradient = torch.zeros_like(outputs)
            backward(outputs)
            forward_graph, outputs = self._capture(forward)
            backward_graph, hidden_gradient = self._capture(lambda: backward(outputs))
        current.wait_stream(self._stream)
        views = [part.view_as(p) for p, part in zip(trained, flat.split(sizes), strict=True)]
        return _Recording(
            forward_graph,
            backward_graph,
            hidden.detach(),
            real,
            outputs.detach(),
            output_gradient,
            hidden_gradient,
            list(zip(trained, views, strict=True)),
        )

    def _capture(self, run: Callable[[], Any]) -> tuple[Any, Any]:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self._pool, capture_error_mode="thread_local")
        try:
            return graph, run()
        finally:
            graph.capture_end()


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: _Recording, hidden: Tensor, real: Tensor, _: Tensor) -> Tensor:
        ctx.recording = recording
        recording.hidden.copy_(hidden)
        recording.real.copy_(real)
        recording.forward.replay()
        return recording.outputs.detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        """Hand the parameters their gradients directly, because autograd would copy each one."""
        recording: _Recording = ctx.recording
        recording.output_gradient.copy_(gradients[0])
        recording.backward.replay()
        for parameter, gradient in recording.gradients:
            parameter.grad = gradient if parameter.grad is None else parameter.grad.add_(gradient)
        return None, recording.hidden_gradient, None, None
