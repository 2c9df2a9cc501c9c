"""The attention kernels that the fast passes use."""

from importlib.util import find_spec

import torch
from torch import Tensor
from torch.nn import functional as F

attend = F.scaled_dot_product_attention


def has_flash_attention(states: Tensor, n_heads: int) -> bool:
    """Tell whether ``attend_to_all`` can run on states of this device, type and width."""
    head_width = states.shape[1] // n_heads
    return (
        states.is_cuda
        and states.dtype != torch.float32
        and head_width % 8 == 0
        and head_width <= 256
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(states.device) >= (8, 0)
        and find_spec("torch.nn.attention.varlen") is not None  # it came with torch 2.10
    )


def attend_to_all(qkv: Tensor, n_heads: int, bounds: Tensor, longest: int) -> Tensor:
    """Attend within sequences of any lengths, which lie end to end, in one kernel."""
    from torch.nn.attention.varlen import varlen_attn

    queries, keys, values = qkv.view(len(qkv), 3, n_heads, -1).unbind(1)
    mixed = varlen_attn(queries, keys, values, bounds, bounds, longest, longest)
    assert isinstance(mixed, Tensor)
    return mixed.flatten(1)
