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
    """``real`` flags the tokens in a table of (sequences, length), and ``places`` lists them.

    Without ``places``, the states are those of the whole table, padding included.
    """

    real: Tensor
    places: Tensor | None

    @classmethod
    def of(cls, lengths: np.ndarray, device: Any, shape: tuple[int, int] | None = None) -> "Layout":
        """Spare rows of a larger ``shape`` get one token, since attention to nothing is NaN."""
        n_rows, length = shape or (len(lengths), lengths.max())
        filled = np.concatenate([lengths, np.ones(n_rows - len(lengths), dtype=int)])
        places = ranges(np.arange(len(lengths)) * length, lengths)
        real = np.arange(length) < filled[:, None]
        return cls(to_device(real, device), to_device(places, device))

    def pad(self, rows: Tensor) -> Tensor:
        if self.places is None:
            return rows
        return rows.new_zeros(self.real.numel(), rows.shape[1]).index_copy_(0, self.places, rows)

    def unpad(self, rows: Tensor) -> Tensor:
        return rows if self.places is None else rows.index_select(0, self.places)
