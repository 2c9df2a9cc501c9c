"""Update only the used rows of the embedding table: all of it can cost more than the blocks."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skbert.utils.private_api import sparse_rows


class SeenRows:
    """Stands in for an embedding table in the optimiser, with only the rows of the training tokens.

    Adam never moves a row that has had no gradient, so the result is that of the whole table.
    """

    def __init__(self, readers: list[Any], ids: np.ndarray) -> None:
        self.table, self._readers = readers[0].weight, readers
        self._ids = torch.from_numpy(ids).long().to(self.table.device)
        self.rows = nn.Parameter(self.table.detach()[self._ids])
        self._gradient = torch.zeros_like(self.rows)
        self.set_sparse(True)

    def set_sparse(self, is_sparse: bool) -> None:
        for embedding in self._readers:
            embedding.sparse = is_sparse

    def take_gradient(self) -> None:
        found, self.table.grad = self.table.grad, None
        if found is not None:
            if self.rows.grad is None:
                self.rows.grad = self._gradient.zero_()
            ids, values = sparse_rows(found)
            self.rows.grad.index_add_(0, torch.searchsorted(self._ids, ids), values)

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

    def gather(self, scale: float) -> list[Tensor]:
        """Return the rows that were read, with their gradients, for clipping."""
        found, self.table.grad, self.touched = self.table.grad, None, None
        if found is None:
            return []
        ids, values = sparse_rows(found)
        self._read, places = ids.unique(return_inverse=True)
        self.touched = self.table.data[self._read]
        gradient = torch.zeros_like(self.touched).index_add_(0, places, values)
        self.touched.grad = gradient.div_(scale)
        return [self.touched]

    def step(self, optimizer: Any) -> None:
        if self.touched is None or (gradient := self.touched.grad) is None:
            return
        if not gradient.sum().isfinite():  # an overflow in float16, whose step is skipped
            return
        group = next(g for g in optimizer.param_groups if any(p is self.rows for p in g["params"]))
        state, places = optimizer.state[self.rows], torch.searchsorted(self._ids, self._read)
        if not state:
            state["step"] = self.rows.new_zeros(())
            state |= {name: torch.zeros_like(self.rows) for name in ("exp_avg", "exp_avg_sq")}
        (first, second), n_steps = group["betas"], state["step"].add_(1).item()
        mean = state["exp_avg"].index_select(0, places).lerp_(gradient, 1 - first)
        square = state["exp_avg_sq"].index_select(0, places).lerp_(gradient.square(), 1 - second)
        state["exp_avg"].index_copy_(0, places, mean)
        state["exp_avg_sq"].index_copy_(0, places, square)
        rate = group["lr"] * math.sqrt(1 - second**n_steps) / (1 - first**n_steps)
        self.touched.addcdiv_(mean, square.sqrt_().add_(group["eps"]), value=-rate)
        self.table.data.index_copy_(0, self._read, self.touched)
