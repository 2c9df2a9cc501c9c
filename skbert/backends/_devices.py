"""Choose the device that a model runs on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skbert.exceptions import InputError, SkbertWarning
from skbert.utils.process import PROCESS
from skbert.utils.warnings import warn

# "auto" takes this device only after a batch has given the same numbers as on the CPU.
_UNTESTED = "mps"
_TOLERANCE = 1e-3


def resolve_device(device: Any) -> str:
    if device == "cpu":
        return device
    import torch

    if device == "auto":
        if torch.cuda.is_available():
            return "cuda"
        return _UNTESTED if torch.backends.mps.is_available() else "cpu"
    try:
        chosen = torch.device(device)
        torch.zeros(1, device=chosen).cpu()
    except Exception as error:  # torch raises four unrelated types for a missing backend
        message = "{option:{device!r}} cannot be used here: {cause}. Use 'auto' or 'cpu'."
        raise InputError(
            message, option="device", device=device, cause=str(error).splitlines()[0]
        ) from error
    return str(chosen)


def usable_device(device: str) -> str:
    """Return the device of a model that is being unpickled, or the CPU if this machine lacks it."""
    try:
        return resolve_device(device)
    except InputError:
        message = f"device={device!r} cannot be used here, so this model runs on the CPU."
        warn(SkbertWarning(message))
        return "cpu"


def needs_check(device: Any) -> bool:
    return device == "auto" and resolve_device(device) == _UNTESTED


def checked_device(run: Callable[[str], np.ndarray], key: Any = None) -> str:
    """Return "mps" if ``run`` gives the same numbers there as on the CPU, or else "cpu".

    With a ``key``, the result is remembered for the rest of the process.
    """
    if key in PROCESS.checked_devices:
        return PROCESS.checked_devices[key]
    expected, problem = run("cpu"), None
    try:
        gap = np.abs(run(_UNTESTED) - expected).max()
        if not gap <= _TOLERANCE * np.abs(expected).max():
            problem = f"differs from the CPU's by {gap:.2g}"
    except Exception as error:  # a missing operator raises any of several types
        problem = f"failed ({error!s:.100})"
    if problem:
        message = (
            "The first batch on {name} {problem}, so the CPU is used. "
            "Set {option:'cpu'} to skip this check."
        )
        warn(SkbertWarning(message, name=_UNTESTED, problem=problem, option="device"))
    device = "cpu" if problem else _UNTESTED
    if key is not None:
        PROCESS.checked_devices[key] = device
    return device
