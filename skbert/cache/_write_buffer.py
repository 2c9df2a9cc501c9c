"""Buffer the writes to a store, so that they take a small share of the total time."""

import time
from collections.abc import Mapping

from skbert.cache._memory_store import ENTRY_OVERHEAD, Store

_WORK_TO_WRITE_RATIO = 20
_MAX_BYTES = 2**26
_MAX_SECONDS = 30


class WriteBuffer:
    """Waits longer after a slower write. In a large file, each write touches the whole index."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries: dict[bytes, bytes] = {}
        self._size = 0
        self._due = 0.0

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        self._entries.update(entries)
        self._size += sum(len(value) + ENTRY_OVERHEAD for value in entries.values())
        if self._size >= _MAX_BYTES or time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        start = time.monotonic()
        self._store.put(self._entries)
        self._entries, self._size = {}, 0
        end = time.monotonic()
        self._due = end + min(_WORK_TO_WRITE_RATIO * (end - start), _MAX_SECONDS)
