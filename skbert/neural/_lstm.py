"""Run a bidirectional ``nn.LSTM`` over packed sequences, quickly on a CPU.

There, torch has a fast kernel for padded input only. For packed input its autograd forms the
weights' gradient anew at every time step. Here that is one product over all tokens, and both
directions share each step, since a reversed sequence packs into the same shape.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import PackedSequence


def pack(sequences: Sequence[np.ndarray] | np.ndarray) -> tuple[Tensor, Tensor]:
    """Return the data and the batch sizes of sequences that are sorted longest first."""
    lengths = np.array([len(item) for item in sequences])
    batch_sizes = (lengths > np.arange(lengths[0])[:, None]).sum(axis=1)
    starts = np.cumsum(batch_sizes) - batch_sizes
    data = np.empty((lengths.sum(), *sequences[0].shape[1:]), np.float32)
    for position, item in enumerate(sequences):
        data[starts[: len(item)] + position] = item
    return torch.from_numpy(data), torch.from_numpy(batch_sizes)


def last_outputs(lstm: nn.LSTM, packed: PackedSequence) -> Tensor:
    """Return the top layer's last forward and last backward output, side by side."""
    if packed.data.device.type != "cpu":
        return torch.cat(list(lstm(packed)[1][0][-2:]), dim=1)
    sizes = packed.batch_sizes.numpy()
    starts = np.cumsum(sizes) - sizes
    lengths = (sizes > np.arange(sizes[0])[:, None]).sum(axis=1)
    time = np.repeat(np.arange(len(sizes)), sizes)
    sequence = np.arange(len(time)) - starts[time]
    reverse = torch.from_numpy(starts[lengths[sequence] - 1 - time] + sequence)
    earlier = torch.from_numpy((starts[time - 1] + sequence)[sizes[0] :])

    tokens = packed.data
    for layer in range(lstm.num_layers):
        fwd, bwd = lstm.all_weights[2 * layer : 2 * layer + 2]
        forward, backward = _Recurrence.apply(
            F.linear(tokens, fwd[0], fwd[2] + fwd[3]),
            F.linear(
                tokens.index_select(0, reverse),
                bwd[0],
                bwd[2] + bwd[3],
            ),
            torch.stack([fwd[1], bwd[1]]),
            list(zip(starts.tolist(), sizes.tolist(), strict=True)),
            earlier,
        )
        if layer + 1 < lstm.num_layers:
            tokens = torch.cat([forward, backward.index_select(0, reverse)], dim=1)
            tokens = F.dropout(tokens, lstm.dropout, lstm.training)
    last = torch.from_numpy(starts[lengths - 1] + np.arange(len(lengths)))
    return torch.cat([forward.index_select(0, last), backward.index_select(0, last)], dim=1)


class _Recurrence(torch.autograd.Function):
    """From the inputs' share of the gates to the outputs, of shape (2 directions, tokens, width).

    ``steps`` holds each time step's first row and size. ``earlier`` is, for every row after the
    first step, the row of the token before it.
    """

    @staticmethod
    def forward(
        ctx: Any,
        fwd: Tensor,
        bwd: Tensor,
        weight: Tensor,
        steps: list[tuple[int, int]],
        earlier: Tensor,
    ) -> Tensor:
        gates, width = torch.stack([fwd, bwd]), weight.shape[2]
        cells, outputs = (gates.new_empty(2, len(fwd), width) for _ in range(2))
        before, across = 0, weight.mT.contiguous()
        for start, size in steps:
            rows, previous = slice(start, start + size), slice(before, before + size)
            now = gates[:, rows]
            if start:
                now += torch.bmm(outputs[:, previous], across)
            input_gate, forget, candidate, output_gate = now.chunk(4, dim=2)
            now[..., : 2 * width].sigmoid_()
            cell = torch.mul(input_gate, candidate.tanh_(), out=cells[:, rows])
            if start:
                cell.addcmul_(forget, cells[:, previous])
            torch.mul(output_gate.sigmoid_(), cell.tanh(), out=outputs[:, rows])
            before = start
        ctx.steps = steps
        ctx.save_for_backward(gates, cells, outputs, weight, earlier)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        gates, cells, outputs, weight, earlier = ctx.saved_tensors
        input_gate, forget, candidate, output_gate = gates.chunk(4, dim=2)
        n_first, tanh_cells = ctx.steps[0][1], cells.tanh()
        sigmoid_slope, tanh_slope = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward

        # First what each gate adds to its cell or output, for all tokens at once.
        d_gates = torch.empty_like(gates)
        d_input, d_forget, d_candidate, d_output = d_gates.chunk(4, dim=2)
        sigmoid_slope(candidate, input_gate, grad_input=d_input)
        d_forget[:, :n_first] = 0
        old_cells = cells.index_select(1, earlier)
        sigmoid_slope(old_cells, forget[:, n_first:], grad_input=d_forget[:, n_first:])
        tanh_slope(input_gate, candidate, grad_input=d_candidate)
        sigmoid_slope(tanh_cells, output_gate, grad_input=d_output)
        d_cells = tanh_slope(output_gate, tanh_cells)

        d_outputs = gradients[0].clone()
        later = None
        for start, size in reversed(ctx.steps):
            rows = slice(start, start + size)
            continuing = slice(start, start + (later.stop - later.start if later else 0))
            if later:
                d_outputs[:, continuing] += torch.bmm(d_gates[:, later], weight)
            d_cells[:, rows] *= d_outputs[:, rows]
            if later:
                d_cells[:, continuing].addcmul_(d_cells[:, later], forget[:, later])
            d_gates[:, rows].unflatten(2, (4, -1))[:, :, :3].mul_(d_cells[:, rows, None])
            d_output[:, rows].mul_(d_outputs[:, rows])
            later = rows
        d_weight = torch.bmm(d_gates[:, n_first:].mT, outputs.index_select(1, earlier))
        return d_gates[0], d_gates[1], d_weight, None, None
