"""A stand-in for an NVIDIA card, which computes on the CPU and enforces the card's rules.

A tensor that is sent to "cuda" gets a mark on its storage, and so do the results of operations on
it. As on a card, it cannot be mixed with the host's tensors or read by NumPy, and a pickle of it
needs a card to load. This finds tensors that are in the wrong place. It says nothing of the card's
kernels, rounding, memory or speed, and it holds only in the thread that starts it.
"""

from contextlib import contextmanager
from functools import partial

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CARD = torch.device("cuda", 0)
# These take tensors from both sides, and their result lies where their first argument does.
_MAY_MIX = {"copy_", "_foreach_copy_", "view_as", "expand_as", "_has_compatible_shallow_copy_type"}
# These take the lengths of packed sequences from the host, as this argument.
_LENGTHS_AT = {"_pack_padded_sequence": 1, "_pad_packed_sequence": 1, "lstm": 1}
_STATISTICS = {"allocation.all.allocated": 0}


def _storage(tensor):
    return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def _is_on_card(item):
    return hasattr(_storage(item) if isinstance(item, Tensor) else item, "is_on_card")


def _tensors(tree):
    if isinstance(tree, list | tuple):
        return [tensor for item in tree for tensor in _tensors(item)]
    return [tree] if isinstance(tree, Tensor) else []


def _marked(tree):
    for tensor in _tensors(tree):
        _storage(tensor).is_on_card = True
        _STATISTICS["allocation.all.allocated"] += 1
    return tree


def _moved(tensor, source, device):
    """``tensor`` was made from ``source``, and may still share its memory."""
    is_for_card = device.type == "cuda"
    if source is not None and _is_on_card(tensor) == is_for_card:
        return tensor
    tensor = tensor if source is None else tensor.clone()
    return _marked(tensor) if is_for_card else tensor


class _Card(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name in ("__get__", "__set__"):
            return self._attribute(function, *args)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._transfer(name, *args, **kwargs)
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            device, kwargs["device"] = torch.device(kwargs["device"]), "cpu"
            if name != "_parse_to":
                source = args[0] if name in ("as_tensor", "asarray") else None
                return _moved(function(*args, **kwargs), source, device)
            kwargs["device"] = device
        tensors = _tensors([*args, *kwargs.values()])
        if not any(map(_is_on_card, tensors)):
            return function(*args, **kwargs)
        self._check(name, args, kwargs, tensors)
        result = function(*args, **kwargs)
        if name in ("_pack_padded_sequence", "_pad_packed_sequence"):
            _marked(result[0])
        elif name not in _MAY_MIX or _is_on_card(args[0]):
            _marked(result)
        return result

    def _attribute(self, function, tensor, *value):
        name, result = function.__self__.__name__, function(tensor, *value)
        if value or not _is_on_card(tensor):
            return result
        return {"device": CARD, "is_cuda": True, "is_cpu": False}.get(name, _marked(result))

    def _transfer(self, name, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (CARD if _is_on_card(args[0]) else args[0].device, args[0].dtype)
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        if name in ("cpu", "cuda"):
            device = torch.device(name)
        device = device or (CARD if _is_on_card(tensor) else tensor.device)
        host = "cpu" if device.type == "cuda" else device
        return _moved(tensor.to(host, dtype, copy=copy), tensor, device)

    def _check(self, name, args, kwargs, tensors):
        if name in ("numpy", "__array__", "__dlpack__"):
            raise TypeError("A tensor on the card cannot be converted to numpy.")
        if kwargs.get("generator") is not None:
            raise RuntimeError("A tensor on the card needs a generator on the card.")
        if name in ("__getitem__", "__setitem__") and _is_on_card(args[0]):
            tensors = _tensors(args[2:])  # an index may come from the host
        elif name in _LENGTHS_AT and isinstance(lengths := args[_LENGTHS_AT[name]], Tensor):
            if _is_on_card(lengths):
                raise RuntimeError(f"{name} takes its lengths from the host.")
            tensors = [tensor for tensor in tensors if tensor is not lengths]
        if name not in _MAY_MIX and any(t.ndim and not _is_on_card(t) for t in tensors):
            raise RuntimeError(f"{name} needs all its tensors on the same device.")


def _location(storage):
    return str(CARD) if _is_on_card(storage) else None


def _restored(storage, location):
    if location != str(CARD):
        return None
    storage.is_on_card = True
    return storage


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)


@contextmanager
def simulated_cuda():
    """The card shares the CPU's random numbers and its automatic mixed precision."""
    on_cpu = partial(torch.autocast, "cpu")
    with pytest.MonkeyPatch.context() as patch, _Card():
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "get_rng_state", lambda *_: torch.get_rng_state())
        patch.setattr(torch.cuda, "set_rng_state", lambda state, *_: torch.set_rng_state(state))
        patch.setattr(torch.cuda, "memory_stats", _STATISTICS.copy)
        patch.setattr(torch.backends.cudnn, "is_acceptable", lambda tensor: False)
        patch.setattr(torch, "Generator", _Generator)
        patch.setattr(torch, "autocast", lambda device_type, *args, **kw: on_cpu(*args, **kw))
        handlers = [(0, _location, _restored), *torch.serialization._package_registry]
        patch.setattr(torch.serialization, "_package_registry", handlers)
        yield
