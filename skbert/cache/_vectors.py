"""Keep texts' vectors in a store, many texts to an entry. docs/caching.md gives the format.

One layer's vectors of texts that were encoded together form a block. A text has a single entry of
its own, with its address in a block of each layer. So one lookup finds all the layers of a text,
and reading one layer reads no other.
"""

import secrets
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from skbert.cache._entries import ADDRESSES, block_key, entry_key
from skbert.cache._memory_store import Store
from skbert.cache._write_buffer import WriteBuffer
from skbert.utils.ragged import bounds_of, ranges, runs_within
from skbert.utils.threads import map_ahead

# A block has at most this size, unless one text is larger, because a lookup reads it whole.
_BLOCK_BYTES = 2**18
_MAX_TEXTS_IN_BLOCK = 2**16 - 1
_BLOCKS_PER_READ = 32
_LARGE_LAYER_BYTES = 2**20
_TEXTS_PER_READ = 1000
# A layer that is not stored has an address of zeros.
_ADDRESS = np.dtype([("block", "<u8"), ("n_texts", "<u2"), ("first", "<u4")])
_HEADER_BYTES = 4


class CachedVectors:
    """The cache's view of one request, which has a key for each text.

    A text has ``counts`` vectors at each layer. ``read`` puts them into ``values``, of shape
    (vectors, layers, d), from its place in ``starts`` on. The model has ``n_layers`` layers.
    """

    def __init__(
        self,
        store: Store,
        keys: list[bytes],
        starts: np.ndarray,
        counts: np.ndarray,
        values: np.ndarray,
        layers: Sequence[int],
        n_layers: int,
    ) -> None:
        self._store, self._writes = store, WriteBuffer(store)
        self._keys, self._starts, self._counts = keys, starts, counts
        self._values, self._layers = values, layers
        entry = np.dtype([("too_long", f"<u{_HEADER_BYTES}"), ("addresses", _ADDRESS, (n_layers,))])
        self._entries = np.zeros(len(keys), entry)

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which layers were found, as (rows, layers), and which texts were too long."""
        size = self._entries.itemsize
        stored = self._store.get([entry_key(ADDRESSES, self._keys[row]) for row in rows.tolist()])
        whole = [entry if entry and len(entry) == size else bytes(size) for entry in stored]
        self._entries[rows] = np.frombuffer(b"".join(whole), self._entries.dtype)
        found = np.zeros((len(rows), len(self._layers)), dtype=bool)
        if any(stored):
            # While one thread reads a layer from the file, the other checks and copies another.
            n_threads = 2 if self._values[:, 0].nbytes > _LARGE_LAYER_BYTES else 0
            columns = range(len(self._layers))
            found.T[:] = list(map_ahead(partial(self._read_blocks, rows), columns, n_threads))
        if self._store.is_format_1:
            self._read_format_1(rows, found)
        return found, self._entries["too_long"][rows] > 0

    def write(
        self, rows: np.ndarray, layers: Sequence[int], values: np.ndarray, too_long: np.ndarray
    ) -> None:
        """``values`` is (layers, vectors, d). A layer that a text already has is left as it is."""
        addresses, counts = self._entries["addresses"], self._counts[rows]
        per_block, entries = min(_BLOCK_BYTES // (4 * values.shape[2]), _MAX_TEXTS_IN_BLOCK), {}
        for layer, vectors in zip(layers, values, strict=True):
            is_new = addresses["n_texts"][rows, layer] == 0
            vectors = vectors if is_new.all() else vectors[np.repeat(is_new, counts)]
            new, bounds = rows[is_new], bounds_of(counts[is_new])
            for run in runs_within(np.maximum(counts[is_new], 1), per_block):
                block = np.empty(run.stop - run.start, _ADDRESS)
                name = secrets.randbits(64)
                block["block"], block["n_texts"] = name, len(block)
                block["first"] = bounds[run] - bounds[run.start]
                addresses[new[run], layer] = block
                content = vectors[bounds[run.start] : bounds[run.stop]].tobytes()
                entries[block_key(layer, name, len(block))] = content
        self._entries["too_long"][rows] = too_long
        contents = self._entries[rows].view(f"V{self._entries.itemsize}").tolist()
        keys = (entry_key(ADDRESSES, self._keys[row]) for row in rows.tolist())
        self._writes.put(entries | dict(zip(keys, contents, strict=True)))

    def flush(self) -> None:
        self._writes.flush()

    def _read_blocks(self, rows: np.ndarray, column: int) -> np.ndarray:
        """Fill in one layer. The address of a block that was evicted or damaged is erased."""
        layer = self._layers[column]
        addresses, target = self._entries["addresses"][:, layer], self._values[:, column]
        known = rows[addresses["n_texts"][rows] > 0]
        known = known[np.lexsort((addresses["first"][known], addresses["block"][known]))]
        names, firsts = np.unique(addresses["block"][known], return_index=True)
        sizes = addresses["n_texts"][known[firsts]].tolist()
        keys = [block_key(layer, *block) for block in zip(names.tolist(), sizes, strict=True)]
        counts, cuts = self._counts[known], [*firsts.tolist(), len(known)]
        sources = ranges(addresses["first"][known].astype(np.int64), counts)
        places, bounds = ranges(self._starts[known], counts), bounds_of(counts)
        contents = (
            content
            for start in range(0, len(keys), _BLOCKS_PER_READ)
            for content in self._store.get(keys[start : start + _BLOCKS_PER_READ])
        )
        for content, (start, stop) in zip(contents, pairwise(cuts), strict=True):
            if content is None:
                addresses[known[start:stop]] = 0
                continue
            block = np.frombuffer(content, "<f4").reshape(-1, target.shape[1])
            some = slice(bounds[start], bounds[stop])
            target[places[some]] = (
                block if len(block) == len(places[some]) else block[sources[some]]
            )
        return addresses["n_texts"][rows] > 0

    def _read_format_1(self, rows: np.ndarray, found: np.ndarray) -> None:
        """Such a folder has an entry for each text and layer: a header, and then the vectors."""
        lacking = np.argwhere(~found)
        for start in range(0, len(lacking), _TEXTS_PER_READ):
            cells = lacking[start : start + _TEXTS_PER_READ].tolist()
            keys = [entry_key(self._layers[column], self._keys[rows[at]]) for at, column in cells]
            for (at, column), entry in zip(cells, self._store.get(keys), strict=True):
                if entry is not None:
                    row = rows[at]
                    target = self._values[self._starts[row] :, column][: self._counts[row]]
                    target[:] = np.frombuffer(entry[_HEADER_BYTES:], "<f4").reshape(target.shape)
                    found[at, column], self._entries["too_long"][row] = True, entry[0]
