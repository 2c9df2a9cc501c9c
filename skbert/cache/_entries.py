"""The keys and values of finished results in the cache. docs/caching.md gives the format."""

import numpy as np

_FITS, _TOO_LONG = b"\0\0\0\0", b"\1\0\0\0"
# What a search keeps beside the vectors has one of these in place of a layer.
FINISHED_FOLD, TRAINING_ROWS = 0xFFFF, 0xFFFE
# The key of every vector sorts before this.
END_OF_VECTORS = b"\xff"


def entry_key(layer: int, digest: bytes) -> bytes:
    # The layer comes first, so that reading one layer from disk touches few index pages.
    return layer.to_bytes(2, "big") + digest


def make_entry(values: np.ndarray, *, too_long: bool = False) -> bytes:
    return (_TOO_LONG if too_long else _FITS) + values.tobytes()


def values_of(entry: bytes) -> np.ndarray:
    return np.frombuffer(entry, "<f4", offset=len(_FITS))


def was_too_long(entry: bytes) -> bool:
    return entry.startswith(_TOO_LONG)
