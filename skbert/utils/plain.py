"""Convert results to the plain data that JSON can hold."""

import math
from typing import Any

import numpy as np


def to_plain(value: Any) -> Any:
    """NaN, and what is masked, become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
