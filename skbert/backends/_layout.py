"""Where a batch's tokens lie in the padded table that attention needs.

Positions come from the host's own lengths. Indexing by a mask would make the host wait for the
device, to learn the size of the result.
"""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from skbert.utils.ragged import ranges
from skbert.utils.tensors import to_device


class Layout(NamedTuple):
    """``real`` flags the tokens in a table of (sequences, length), and ``places`` lists them."""

    real: Tensor
    places: Tensor

    @classmethod
    def of(cls, lengths: np.ndarray, device: Any) -> "Layout":
        length = lengths.max()
        places = ranges(np.arange(len(lengths)) * length, lengths)
        real = np.arange(length) < lengths[:, None]
        return cls(to_device(real, device), to_device(places, device))

    def pad(self, rows: Tensor) -> Tensor:
        return rows.new_zeros(self.real.numel(), rows.shape[1]).index_copy_(0, self.places, rows)

    def unpad(self, rows: Tensor) -> Tensor:
        return rows.index_select(0, self.places)
