"""Copy arrays to a device and back, so that the host does not wait for the device's queue.

A plain copy to or from a GPU first waits for all the work that was queued before it. A copy through
pinned memory is only added to that queue.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from skbert.exceptions import InputError

if TYPE_CHECKING:
    from torch import Tensor


def to_device(values: np.ndarray | Tensor, device: Any) -> Tensor:
    import torch

    tensor = torch.as_tensor(values)
    if tensor.is_cpu and torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def like(values: np.ndarray | Tensor, other: Tensor) -> Tensor:
    """Return the values with the other tensor's type, on its device."""
    import torch

    return to_device(torch.as_tensor(values, dtype=other.dtype), other.device)


class HostCopy:
    """A tensor's values on their way to the host."""

    def __init__(self, tensor: Tensor) -> None:
        import torch

        self._copy, self._event = tensor.to("cpu", non_blocking=tensor.is_cuda), None
        if tensor.is_cuda:
            self._event = torch.cuda.current_stream(tensor.device).record_event()

    @property
    def has_arrived(self) -> bool:
        return self._event is None or self._event.query()

    def wait(self) -> np.ndarray:
        if self._event is not None:
            self._event.synchronize()
        return self._copy.numpy()


def out_of_memory(device: str) -> InputError:
    return InputError(
        "The device {device!r} has too little free memory for this model, even for one text at a "
        "time. Free some of it, use a lower layer or a shorter length, or set {option:'cpu'}.",
        device=device,
        option="device",
    )
