"""Read the ``layer`` parameter."""

from numbers import Integral
from typing import Any

import numpy as np


def resolve_layers(layer: Any, n_blocks: int, *, name: str = "layer") -> list[int]:
    """Return the layers that an int, a list or "all" names, counted from 0."""
    if isinstance(layer, str) and layer == "all":
        return list(range(n_blocks + 1))
    is_list = isinstance(layer, list | tuple | range) or np.ndim(layer) == 1
    layers = list(layer) if is_list else [layer]
    if not layers or not all(is_whole(item) for item in layers):
        raise ValueError(f"{name} must be an int, a list of ints or 'all'; got {layer!r}.")
    for item in layers:
        if not -n_blocks - 1 <= item <= n_blocks:
            raise ValueError(
                f"Layer {item} is out of range: there are layers 0 to {n_blocks}, "
                f"or {-n_blocks - 1} to -1 from the end."
            )
    return [int(item) % (n_blocks + 1) for item in layers]


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
