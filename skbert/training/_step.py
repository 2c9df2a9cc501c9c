"""Compute the gradients of one optimiser step, in pieces if the device's memory requires it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from skbert.training._randomness import seeded
from skbert.training._rows import Batch
from skbert.utils.tensors import out_of_memory

_Place = tuple[int, int]  # the numbers of the epoch and of the batch, which seed the dropout


def halved(n_rows: int, device: str, error: Exception) -> int:
    if n_rows == 1:
        raise out_of_memory(device) from error
    return -(-n_rows // 2)


class Step:
    def __init__(self, net: Any) -> None:
        self._net = net
        self._batches: list[tuple[Batch, Tensor, _Place]] = []
        self._max_rows = np.inf

    def add_gradients(self, X: Batch, y: Tensor, place: _Place) -> tuple[Tensor, Tensor]:
        """Return the batch's loss and outputs.

        A backward pass that fails has added a part of its gradients, so the whole step starts
        again. The smaller pieces are kept for the rest of the fit.
        """
        self._batches.append((X, y, place))
        waiting = self._batches[-1:]
        while True:
            try:
                return [self._run(*batch) for batch in waiting][-1]
            except torch.OutOfMemoryError as error:
                largest = min(max(len(batch[0]) for batch in waiting), self._max_rows)
                self._max_rows, waiting = (
                    halved(int(largest), self._net.device, error),
                    self._batches,
                )
            self._net.updater_.drop_gradients()

    def end(self) -> list[Batch]:
        """Return the step's batches, and begin the next step."""
        batches, self._batches = self._batches, []
        return [batch[0] for batch in batches]

    def _run(self, X: Batch, y: Tensor, place: _Place) -> tuple[Tensor, Tensor]:
        if len(X) > self._max_rows:
            return self._run_in_pieces(X, y, place)
        outputs = self._outputs(X.inputs, *place)
        loss = self._net.get_loss(outputs, y, X=X, training=True)
        self._net.updater_.backward(loss * X.share)
        return loss.detach(), outputs.detach()

    def _run_in_pieces(self, X: Batch, y: Tensor, place: _Place) -> tuple[Tensor, Tensor]:
        """Find the loss's gradient in all the outputs, and then pass it back through each piece.

        That takes a second forward pass, but is exact also for a loss that compares rows.
        """
        size = int(self._max_rows)
        pieces = [slice(start, start + size) for start in range(0, len(X), size)]
        # Autograd stays on, so that both passes take the same path and draw the same dropout.
        parts = [self._outputs(X.inputs[rows], *place, rows.start).detach() for rows in pieces]
        outputs = torch.cat(parts).requires_grad_()
        loss = self._net.get_loss(outputs, y, X=X, training=True)
        (slopes,) = torch.autograd.grad(loss * X.share, outputs)
        for rows in pieces:
            again = self._outputs(X.inputs[rows], *place, rows.start)
            self._net.updater_.backward((again * slopes[rows]).sum())
        return loss.detach(), outputs.detach()

    def _outputs(self, inputs: np.ndarray, *place: int) -> Tensor:
        net = self._net
        options = {"embed": True} if net.is_contrastive else {}
        with seeded(net.device, net.recipe.seed, *place):
            return net.run_module(inputs, **options)
