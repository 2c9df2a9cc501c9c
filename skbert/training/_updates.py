"""From gradients to new weights: rates, schedule, clipping and the optimiser."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skbert.training._embeddings import BatchRows, SeenRows
from skbert.training._rows import Batch, token_ids


@dataclass(frozen=True)
class Recipe:
    """How to train. Except for the first three, the fields are the estimators' parameters."""

    seed: int
    n_steps: int
    token_ids: np.ndarray | None
    learning_rate: float
    weight_decay: float
    head_learning_rate: float | None = None
    mix_learning_rate: float | str = "auto"
    layer_decay: float = 1.0
    lr_schedule: str = "constant"
    warmup: float = 0.0
    max_grad_norm: float | None = None
    accumulate: int = 1
    embedding_learning_rate: float | None = None
    head_weight_decay: float | None = None
    loss: str = "head"
    sparse_updates: bool = False
    group_by_length: bool = False

    def mix_rate(self) -> float:
        if self.mix_learning_rate != "auto":
            return float(self.mix_learning_rate)
        # Adam moves a score by about one rate a step. Noise then adds up to the same 0.5 in a fit
        # of any length, while a steady gradient carries it much further.
        return min(0.1, 0.5 / math.sqrt(self.n_steps))

    def rate_factor(self, step: int) -> float:
        n_warm = math.ceil(self.warmup * self.n_steps)
        if step < n_warm:
            return (step + 1) / n_warm
        done = (step - n_warm) / (self.n_steps - n_warm)
        factors = {
            "constant": 1.0,
            "linear": 1 - done,
            "cosine": (1 + math.cos(math.pi * done)) / 2,
        }
        return factors[self.lr_schedule]


class Updater:
    def __init__(self, module: Any, recipe: Recipe, device: str, precision: str) -> None:
        self._module, self._recipe, self.n_done = module, recipe, 0
        self._used_rows: Any = None
        self._table = None
        if recipe.token_ids is not None:
            self._table = table = module.encoder.model.get_input_embeddings().weight
            readers = [part for part in module.modules() if getattr(part, "weight", None) is table]
            is_plain = all(type(part) is nn.Embedding for part in readers)
            if is_plain and (recipe.sparse_updates or device == "cpu"):
                kind = BatchRows if recipe.sparse_updates else SeenRows
                self._used_rows = kind(readers, recipe.token_ids)
        self.optimizer = torch.optim.AdamW(self._groups(), fused=True)
        self._stepped = [parameter for _, parameter in self.named_parameters()]
        self._scaler = torch.amp.GradScaler(
            device.partition(":")[0], enabled=precision == "float16"
        )

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Yield the parameters as the optimiser has them, and so with their gradients."""
        for name, parameter in self._module.named_parameters():
            yield name, self._in_optimizer(parameter)

    def begin_epoch(self) -> None:
        if self._used_rows is not None:
            self._used_rows.read_table()  # a checkpoint or a callback may have changed it

    def backward(self, loss: Tensor) -> None:
        if loss.requires_grad:  # it does not for the cosine similarity of empty texts
            self._scaler.scale(loss).backward()
        if self._used_rows is not None:
            self._used_rows.take_gradient()

    def drop_gradients(self) -> None:
        self.optimizer.zero_grad()
        if self._table is not None:
            self._table.grad = None

    def finish_gradients(self, batches: list[Batch]) -> None:
        self._scaler.unscale_(self.optimizer)
        parameters = list(self._stepped)
        if isinstance(self._used_rows, BatchRows):
            ids = token_ids(np.concatenate([batch.inputs for batch in batches]))
            scale = self._scaler.scale(self._used_rows.rows.new_ones(()))
            parameters += self._used_rows.gather(ids, scale)
        if self._recipe.max_grad_norm is not None:
            nn.utils.clip_grad_norm_(parameters, self._recipe.max_grad_norm)

    def step(self) -> None:
        # With no schedule of ours, the rates are left to a callback that may have one.
        if self._recipe.warmup or self._recipe.lr_schedule != "constant":
            for group in self.optimizer.param_groups:
                group["lr"] = group["peak_lr"] * self._recipe.rate_factor(self.n_done)
        if isinstance(self._used_rows, BatchRows):
            self._used_rows.step(self.optimizer)
        self._scaler.step(self.optimizer)
        self._scaler.update()
        self.optimizer.zero_grad()
        self.n_done += 1
        if self._used_rows is not None:
            self._used_rows.write_table()

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the optimiser's tensors, by parameter name, and the plain values."""
        tensors = {
            f"{name}/{part}": value
            for name, parameter in self.named_parameters()
            for part, value in self.optimizer.state.get(parameter, {}).items()
        }
        return tensors, {"n_done": self.n_done, "scaler": self._scaler.state_dict()}

    def resume(self, tensors: dict[str, Tensor], values: dict[str, Any]) -> None:
        parameters = dict(self.named_parameters())
        for key, value in tensors.items():
            name, _, part = key.rpartition("/")
            self.optimizer.state[parameters[name]][part] = value.to(parameters[name].device)
        self.n_done = values["n_done"]
        self._scaler.load_state_dict(values["scaler"])

    def close(self) -> None:
        if self._used_rows is not None:
            self._used_rows.set_sparse(False)

    def _in_optimizer(self, parameter: Tensor) -> Tensor:
        is_replaced = self._used_rows is not None and parameter is self._table
        return self._used_rows.rows if is_replaced else parameter

    def _groups(self) -> list[dict[str, Any]]:
        recipe, encoder = self._recipe, getattr(self._module, "encoder", None)
        blocks_above = {} if encoder is None else encoder.blocks_above()
        owners = {p: part for part in self._module.modules() for p in part.parameters(False)}
        groups = defaultdict(list)
        for parameter, owner in owners.items():
            if getattr(owner, "is_layer_mix", False):
                rate = recipe.mix_rate()
            elif parameter is self._table and recipe.embedding_learning_rate is not None:
                rate = recipe.embedding_learning_rate
            elif parameter in blocks_above or recipe.head_learning_rate is None:
                rate = recipe.learning_rate * recipe.layer_decay ** blocks_above.get(parameter, 0)
            else:
                rate = recipe.head_learning_rate
            decays = parameter.ndim > 1 and not isinstance(owner, nn.Embedding)
            is_head = parameter not in blocks_above and recipe.head_weight_decay is not None
            decay = recipe.head_weight_decay if is_head else recipe.weight_decay
            groups[float(rate), float(decay or 0) * decays].append(self._in_optimizer(parameter))
        return [
            {"params": parameters, "lr": rate, "peak_lr": rate, "weight_decay": decay}
            for (rate, decay), parameters in groups.items()
        ]
