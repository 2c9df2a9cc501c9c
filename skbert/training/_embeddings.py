"""Update only the used rows of the embedding table: all of it can cost more than the blocks."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skbert.utils.private_api import sparse_rows
from skbert.utils.tensors import to_device


class SeenRows:
    """Stands in for an embedding table in the optimiser, with only the rows of the training tokens.

    Adam never moves a row that has had no gradient, so the result is that of the whole table.
    """

    def __init__(self, readers: list[Any], ids: np.ndarray) -> None:
        self.table, self._readers = readers[0].weight, readers
        self._padding_id = readers[0].padding_idx
        # Checkpoints have a row for token 0, with which batches are padded.
        self._ids = to_device(np.union1d(ids, [0]).astype(np.int64), self.table.device)
        self.rows = nn.Parameter(self.table.detach()[self._ids])
        self._gradient = torch.zeros_like(self.rows)
        self.set_sparse(True)

    def set_sparse(self, is_sparse: bool) -> None:
        # To leave out the padding token, torch would make the host wait for the device.
        for embedding in self._readers:
            embedding.sparse = is_sparse
            embedding.padding_idx = None if is_sparse else self._padding_id

    def take_gradient(self) -> None:
        found, self.table.grad = self.table.grad, None
        if found is not None:
            if self.rows.grad is None:
                self.rows.grad = self._gradient.zero_()
            self._add_rows(found, self._ids, self.rows.grad)

    def _add_rows(self, gradient: Tensor, ids: Tensor, total: Tensor) -> Tensor:
        """Add a sparse gradient to ``total``, which has a row for each of ``ids``."""
        read, values = sparse_rows(gradient)
        if self._padding_id is not None:
            values = values * (read != self._padding_id)[:, None]
        # Only padding is not among the ids, and its gradient is zero wherever it is added.
        return total.index_add_(0, torch.searchsorted(ids, read).clamp_(max=len(ids) - 1), values)

    def read_table(self) -> None:
        self.rows.data.copy_(self.table.data[self._ids])

    def write_table(self) -> None:
        self.table.data.index_copy_(0, self._ids, self.rows.data)


class BatchRows(SeenRows):
    """Moves only the rows that a step has read, as ``torch.optim.SparseAdam`` does.

    The stand-in never has a gradient, so the optimiser skips it, but keeps its rate and moments.
    """

    def __init__(self, readers: list[Any], ids: np.ndarray) -> None:
        super().__init__(readers, ids)
        self.touched: Tensor | None = None

    def take_gradient(self) -> None:
        """Do nothing: the table's sparse gradient accumulates over the batches of a step."""

    def write_table(self) -> None:
        """Do nothing: ``step`` writes to the table."""

    def gather(self, ids: np.ndarray, scale: Tensor) -> list[Tensor]:
        """Return the rows of the step's tokens, with their gradients, for clipping."""
        found, self.table.grad, self.touched = self.table.grad, None, None
        ids = ids[ids != self._padding_id]
        if found is None or not len(ids):
            return []
        self._read = to_device(ids.astype(np.int64), self.table.device)
        self.touched = self.table.data[self._read]
        self.touched.grad = self._add_rows(found, self._read, torch.zeros_like(self.touched))
        self.touched.grad.div_(scale)
        return [self.touched]

    def step(self, optimizer: Any) -> None:
        if self.touched is None or (gradient := self.touched.grad) is None:
            return
        group = next(g for g in optimizer.param_groups if any(p is self.rows for p in g["params"]))
        state, places = optimizer.state[self.rows], torch.searchsorted(self._ids, self._read)
        if not state:
            state["step"] = self.rows.new_zeros(())
            state |= {name: torch.zeros_like(self.rows) for name in ("exp_avg", "exp_avg_sq")}
        # After an overflow in float16 this is 0, and the step changes nothing.
        counts = gradient.sum().isfinite().float()
        (first, second), n_steps = group["betas"], state["step"].add_(counts).clamp(min=1)
        gradient = gradient.nan_to_num(0, 0, 0).mul_(counts)
        mean, square = (state[name].index_select(0, places) for name in ("exp_avg", "exp_avg_sq"))
        state["exp_avg"].index_copy_(0, places, mean.lerp_(gradient, counts * (1 - first)))
        square.lerp_(gradient.square_(), counts * (1 - second))
        state["exp_avg_sq"].index_copy_(0, places, square)
        # Adam's bias corrections, 1 - beta**n, in a form that keeps its digits in float32.
        of_mean, of_square = (-(n_steps * math.log(beta)).expm1() for beta in (first, second))
        mean *= counts * group["lr"] * of_square.sqrt() / of_mean
        self.touched.addcdiv_(mean, square.sqrt_().add_(group["eps"]), value=-1)
        self.table.data.index_copy_(0, self._read, self.touched)
