"""One encoder under a mix and a head for each task, and the tasks' losses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skbert.neural._mix import Mix
from skbert.neural._tuned_nets import EncoderModule
from skbert.training import Loss
from skbert.utils.tensors import like, to_device


class TaskHead(nn.Module):
    def __init__(
        self, width: int, mix: Mix | None, dropout: float, kind: str, n_texts: int, n_outputs: int
    ) -> None:
        super().__init__()
        self.mix, self.kind, self.n_texts = mix, kind, n_texts
        self.dropout = nn.Dropout(dropout)
        n_blocks = 1 if n_texts == 1 else 2 if kind == "paraphrase" else 4
        if kind != "similarity":
            self.linear = nn.Linear(n_blocks * width, n_outputs, dtype=torch.float32)

    def forward(self, vectors: Tensor) -> Tensor:
        """``vectors`` has a row for each text. The two texts of a pair are adjacent."""
        if self.n_texts == 2:
            u, v = vectors[::2], vectors[1::2]
            if self.kind == "similarity":
                return F.cosine_similarity(u, v)[:, None]
            # A paraphrase has no direction, so its head is not told which text came first.
            ordered = [] if self.kind == "paraphrase" else [u, v]
            vectors = torch.cat([*ordered, (u - v).abs(), u * v], dim=1)
        return self.linear(self.dropout(vectors)).float()


class MultitaskModule(EncoderModule):
    def __init__(
        self, mix: str | None, dropout: float, heads: list[dict[str, Any]], **encoder: Any
    ) -> None:
        super().__init__(**encoder)
        self.every_layer = mix is not None
        self.n_outputs = max(head["n_outputs"] for head in heads)
        width, n_layers = self.width, self.encoder.n_blocks + 1
        self.heads: Any = nn.ModuleList(
            TaskHead(width, Mix(n_layers, mix) if mix else None, dropout, **head) for head in heads
        )

    def forward(self, rows: Sequence[tuple[Any, ...]], embed: bool = False) -> Tensor:
        """Encode the texts of all tasks in one pass. Unused columns of the result are zero."""
        order = np.argsort([row[0] for row in rows], kind="stable")
        texts = [text for position in order for text in rows[position][1:]]
        task_of_text = np.array(
            [rows[position][0] for position in order for _ in rows[position][1:]]
        )
        layers, counts = self.encode(texts, every_layer=self.every_layer)
        tasks = np.unique(task_of_text)
        pieces = [
            layer.split([counts[task_of_text == task].sum() for task in tasks]) for layer in layers
        ]
        outputs = []
        for task, own in zip(tasks, zip(*pieces, strict=True), strict=True):
            head = self.heads[task]
            found = self.pool(own, counts[task_of_text == task], head.mix)
            if not embed:
                found = head(found)
                found = F.pad(found, (0, self.n_outputs - found.shape[1]))
            outputs.append(found)
        return torch.cat(outputs).index_select(0, to_device(np.argsort(order), layers[0].device))


class MultitaskLoss(Loss):
    """``units`` is the standard deviation of each task's targets, as the net sees them."""

    def __init__(self, heads: list[dict[str, Any]], units: list[float]) -> None:
        super().__init__()
        self.heads, self.units = heads, units

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        losses = outputs.new_zeros(len(outputs))
        for task, (head, unit) in enumerate(zip(self.heads, self.units, strict=True)):
            own = np.flatnonzero(targets[:, 0].numpy() == task)
            if not len(own):  # a task that is absent gets no gradient, and so no step
                continue
            rows, wanted = to_device(own, outputs.device), like(targets[own, 1], outputs)
            found = outputs.index_select(0, rows)[:, : head["n_outputs"]]
            if head["kind"] == "classification":
                loss = F.cross_entropy(found, wanted.long(), reduction="none")
            elif head["kind"] == "paraphrase":
                loss = F.binary_cross_entropy_with_logits(found[:, 0], wanted, reduction="none")
            else:
                loss = ((found[:, 0] - wanted) / unit).square()
            losses = losses.index_copy(0, rows, loss)
        return losses
