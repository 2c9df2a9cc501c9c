from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Mix(nn.Module):
    """A learned sum of layers that starts as their mean. ``kind`` is "softmax" or "free"."""

    is_layer_mix = True  # the optimiser gives it a rate of its own

    def __init__(self, n_layers: int, kind: str) -> None:
        super().__init__()
        self.kind = kind
        self.scores = nn.Parameter(torch.zeros(n_layers))
        self.gamma = nn.Parameter(torch.ones(()))

    def weights(self) -> Tensor:
        if self.kind == "softmax":
            return self.scores.softmax(dim=0)
        # The softmax's tangent at the start, so that one learning rate suits both kinds.
        return (1 + self.scores) / len(self.scores)

    def forward(self, layers: Sequence[Tensor]) -> Tensor:
        weights = self.gamma * self.weights()
        mixed = weights[0] * layers[0]
        for weight, layer in zip(weights[1:], layers[1:], strict=True):
            mixed = torch.addcmul(mixed, weight, layer)
        return mixed

    def describe(self) -> tuple[list[float], float]:
        """Return weights whose sizes sum to 1, and the scale that goes with them."""
        weights = self.weights().cpu().double()
        total = weights.abs().sum()
        return (weights / total).tolist(), self.gamma.item() * total.item()
