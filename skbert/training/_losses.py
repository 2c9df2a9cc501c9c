"""The loss for each kind of target, row by row."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skbert.utils.target import Task
from skbert.utils.tensors import like, to_device


class Loss(nn.Module):
    """It takes the outputs on the net's device, and the truth on the host."""

    task = Task.REGRESSION  # how the net reads its outputs for scoring callbacks


class ClassLoss(Loss):
    task = Task.CLASSES

    def forward(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """``truth`` has each row's class, or a probability for each class."""
        truth = like(truth, outputs) if truth.ndim == 2 else to_device(truth.long(), outputs.device)
        return F.cross_entropy(outputs, truth, reduction="none")


class LabelsLoss(Loss):
    task = Task.MULTILABEL

    def forward(self, outputs: Tensor, flags: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, like(flags, outputs), reduction="none")


class NumbersLoss(Loss):
    def forward(self, outputs: Tensor, numbers: Tensor) -> Tensor:
        return (outputs - like(numbers, outputs)).square()


def contrastive_loss(vectors: Tensor, codes: Tensor) -> Tensor:
    """SetFit's loss on all pairs of a batch: a cosine of 1 within a class, and 0 between two.

    A row's positive pairs weigh as much as its negative pairs. ``vectors`` is (n, d), or
    (n, n_heads, d).
    """
    units = F.normalize(vectors.reshape(len(vectors), -1, vectors.shape[-1]), dim=2)
    codes = to_device(codes, vectors.device)
    is_same = codes[:, None] == codes
    errors = (torch.einsum("ahd,bhd->hab", units, units) - is_same.float()).square().mean(dim=0)
    partners = is_same & ~torch.eye(len(codes), dtype=torch.bool, device=codes.device)
    inside, outside = ((errors * m).sum(1) / m.sum(1).clamp(min=1) for m in (partners, ~is_same))
    return inside + outside


class EveryHeadLoss(Loss):
    """The mean of a loss over outputs of shape (n, n_heads, k)."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.loss = LOSSES[task]()

    def forward(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return torch.stack([self.loss(one, truth) for one in outputs.unbind(1)]).mean(dim=0)


LOSSES = {loss.task: loss for loss in (ClassLoss, LabelsLoss, NumbersLoss)}
