"""Each kind of target's loss, row by row, and how a net's outputs are read for it."""

from torch import Tensor, nn
from torch.nn import functional as F


class Loss(nn.Module):
    def link(self, outputs: Tensor) -> Tensor:
        return outputs

    def decide(self, linked: Tensor) -> Tensor:
        return linked


class ClassLoss(Loss):
    def forward(self, outputs: Tensor, codes: Tensor) -> Tensor:
        return F.cross_entropy(outputs, codes.long(), reduction="none")

    def link(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=1)

    def decide(self, linked: Tensor) -> Tensor:
        return linked.argmax(dim=1)


class LabelsLoss(Loss):
    def forward(self, outputs: Tensor, flags: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, flags, reduction="none")

    def link(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def decide(self, linked: Tensor) -> Tensor:
        return (linked > 0.5).long()


class NumbersLoss(Loss):
    def forward(self, outputs: Tensor, numbers: Tensor) -> Tensor:
        return (outputs - numbers).square()


LOSSES = {"classes": ClassLoss, "multilabel": LabelsLoss, "regression": NumbersLoss}
