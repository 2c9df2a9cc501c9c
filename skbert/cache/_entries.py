"""The keys of finished results in the cache. docs/caching.md gives the format."""

# Entries that hold no vectors have one of these in place of a layer.
FINISHED_FOLD, TRAINING_ROWS, ADDRESSES = 0xFFFF, 0xFFFE, 0xFFFD
# The key of every entry of vectors sorts before this.
END_OF_VECTORS = b"\xff"
_BLOCK_KEY_BYTES = 12


def entry_key(layer: int, digest: bytes) -> bytes:
    # The layer comes first, so that reading one layer from disk touches few index pages.
    return layer.to_bytes(2, "big") + digest


def block_key(layer: int, name: int, n_texts: int) -> bytes:
    return entry_key(layer, name.to_bytes(8, "big") + n_texts.to_bytes(2, "big"))


def texts_in(key: bytes) -> int:
    """Count the texts whose vectors an entry holds. In format 1, every entry holds one."""
    if key >= END_OF_VECTORS:
        return 0
    return int.from_bytes(key[-2:], "big") if len(key) == _BLOCK_KEY_BYTES else 1
