"""Choose the device that a model runs on."""

from typing import Any

from skbert.exceptions import InputError


def resolve_device(device: Any) -> str:
    import torch

    if device == "auto":
        if torch.cuda.is_available():
            return "cuda"
        return "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        chosen = torch.device(device)
        torch.zeros(1, device=chosen).cpu()
    except Exception as error:  # torch raises four unrelated types for a missing backend
        message = "{option:{device!r}} cannot be used here: {cause}. Use 'auto' or 'cpu'."
        raise InputError(
            message, option="device", device=device, cause=str(error).splitlines()[0]
        ) from error
    return str(chosen)
