"""Buffer the writes to a store, so that they take a small share of the total time."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial

from skbert.cache._memory_store import ENTRY_OVERHEAD, Store
from skbert.utils import threads

_WORK_TO_WRITE_RATIO = 20
_MAX_BYTES = 2**25
_MAX_SECONDS = 30


class WriteBuffer:
    """Waits longer after a slower write. In a large file, each write touches the whole index.

    If the buffer fills up before then, the disk would hold up the model. A thread then writes those
    entries while the buffer fills again.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries: dict[bytes, bytes] = {}
        self._size = 0
        self._due = 0.0
        self._writing: Future[None] | None = None

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        self._entries.update(entries)
        self._size += sum(len(value) + ENTRY_OVERHEAD for value in entries.values())
        if time.monotonic() >= self._due:
            self.flush()
        elif self._size >= _MAX_BYTES:
            self._writing = threads.start(partial(self._write, self._take()))

    def flush(self) -> None:
        """Return once everything is in the store."""
        self._write(self._take())

    def _take(self) -> dict[bytes, bytes]:
        """Wait for the last write first: a text's later entry must replace its earlier one."""
        if self._writing is not None:
            self._writing.result()
        entries, self._entries, self._size, self._writing = self._entries, {}, 0, None
        return entries

    def _write(self, entries: dict[bytes, bytes]) -> None:
        start = time.monotonic()
        self._store.put(entries)
        end = time.monotonic()
        self._due = end + min(_WORK_TO_WRITE_RATIO * (end - start), _MAX_SECONDS)
