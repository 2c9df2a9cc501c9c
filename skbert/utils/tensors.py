"""Put the host's arrays on a device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from skbert.exceptions import InputError

if TYPE_CHECKING:
    from torch import Tensor


def to_device(values: np.ndarray | Tensor, device: Any) -> Tensor:
    import torch

    return torch.as_tensor(values).to(device)


def like(values: np.ndarray | Tensor, other: Tensor) -> Tensor:
    """Return the values with the other tensor's type, on its device."""
    import torch

    return to_device(torch.as_tensor(values, dtype=other.dtype), other.device)


def out_of_memory(device: str) -> InputError:
    return InputError(
        "The device {device!r} has too little free memory for this model, even for one text at a "
        "time. Free some of it, use a lower layer or a shorter length, or set {option:'cpu'}.",
        device=device,
        option="device",
    )
